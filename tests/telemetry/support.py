"""A receiver on loopback, and the integrations API."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from harness import wait_for

API = "/admin/api/integrations"


class Receiver(ThreadingHTTPServer):
    """Keeps each request. It answers with the `statuses` in turn and then 200, and not at all while `open` is clear."""

    def __init__(self, tls=None):
        self.requests, self.statuses, self.answer, self.headers = [], [], b'{"errcode": 0}', {}
        self.open = threading.Event()
        self.open.set()
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.open.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A daemon that has stopped does not wait for its answer."""

    def address(self, kind, key):
        return self.url.replace("//", f"//{key}@") + "/7" if kind == "sentry" else f"{self.url}/in?key={key}"

    def first(self, count=1):
        return wait_for(lambda: len(self.requests) >= count and self.requests[:count], f"{count} requests")

    def events(self):
        return [json.loads(request.body) for request in self.requests]

    def everything(self):
        return b"".join(request.body for request in self.requests)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        server.open.wait()
        # Some servers repeat the request in their refusal.
        self.send_response(server.statuses.pop(0) if server.statuses else 200, f"{self.path} {self.headers['X-Key']}")
        for name, value in {"Content-Length": len(server.answer), **server.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(server.answer)

    def log_message(self, *_):
        pass


def put(stack, kind, name=None, **config):
    status, body = stack.request("PUT", API, {"kind": kind, "name": name, "config": config or None})
    assert status == 200, body
    return body


def try_out(stack, kind, **config):
    status, body = stack.post(f"{API}/test", {"kind": kind, **({"config": config} if config else {})})
    assert status == 200, body
    return {name: value for name, value in body.items() if name != "request_id"}


def row(stack, name):
    return next(each for each in stack.get(API)["integrations"] if each["name"] == name)


def exposition(connection):
    connection.request("GET", "/metrics")
    response = connection.getresponse()
    assert response.status == 200
    text = response.read().decode()
    connection.close()
    return text


def samples(stack, name, **labels):
    found = [
        sample for family in text_string_to_metric_families(exposition(stack.connect())) for sample in family.samples
    ]
    return [each for each in found if each.name == f"dcc_mcp_{name}" and labels.items() <= each.labels.items()]


def metric(stack, name, **labels):
    return sum(sample.value for sample in samples(stack, name, **labels))


def logged(stack):
    paths = [stack.folder / "output.log", *(stack.home / "daemon" / "logs").iterdir()]
    return "".join(path.read_text() for path in paths if path.exists())
