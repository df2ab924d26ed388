import os
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from harness import BIN, SKILLS, Stack, strict_json


class CliStack(Stack):
    def __init__(self):
        super().__init__(DCC_MCP_SKILL_PATHS=os.pathsep.join(map(str, (SKILLS, Path(__file__).parent / "skills"))))
        self.env.pop("NO_COLOR", None)

    def error(self, *arguments, status=1, **options):
        return self.answer(*arguments, status=status, **options)["error"]

    def begin(self, *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **env):
        options = {"env": self.env | env, "cwd": self.folder, "text": True, "stdin": subprocess.DEVNULL}
        process = subprocess.Popen([BIN / "dcc-mcp-cli", *arguments], stdout=stdout, stderr=stderr, **options)
        self.processes.append(process)
        return process


@pytest.fixture(scope="module")
def new_stack():
    return CliStack


@pytest.fixture
def mute_port(stack):
    with socket.create_server(("127.0.0.1", stack.port)):
        yield stack.port


@pytest.fixture
def other_server():
    """An HTTP server that answers with `reply(request body)`, and keeps the headers that it was sent."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            server.headers.append(self.headers)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            content = server.reply(strict_json(body or b"null"))
            self.send_response(200)
            self.send_header("Content-Type", server.content_type)
            self.end_headers()
            self.wfile.write(content.encode())

        do_GET = do_POST = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.headers = f"http://127.0.0.1:{server.server_port}", []
        server.reply, server.content_type = lambda _: '{"ok": true}', "application/json"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
