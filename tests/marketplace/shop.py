"""A catalog on disk with its packages, and a web server for them."""

import hashlib
import json
import os
import ssl
import subprocess
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from dcc_skills import discovery


def skill(name="rig-tools", version="1.0.0", under=""):
    """Its tool `which` answers with the version."""
    about = f"name: {name}\ndescription: Tells its version.\nmetadata:\n  dcc-mcp:\n    version: {version}"
    return {
        f"{under}SKILL.md": f"---\n{about}\n---\n",
        f"{under}scripts/which.py": f"def main():\n    return {{'success': True, 'message': {version!r}}}\n",
    }


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def install_as_dcc_mcp_core(root, name, skills, **row):
    """A bundle as dcc-mcp-cli 0.20.49 leaves it."""
    record = root / "installed.json"
    rows = json.loads(record.read_text())["packages"] if record.exists() else []
    for each in skills:
        write(root / "maya" / each, skill(each))
    listed = write(root / "maya" / ".packages" / name, {"installed-skills.json": json.dumps({"skills": skills})})
    row |= {"name": name, "dcc": "maya", "version": "1.0.0", "path": str(listed), "install_ref": None}
    record.write_text(json.dumps({"packages": [*rows, row]}))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def seen(dcc="maya"):
    """What a host finds: the version that each skill's script answers, by the skill's folder."""
    found = {}
    for folder in discovery.scan(discovery.search_paths(dcc, include_bundled=False)):
        version = folder.source["files"]["scripts/which.py"].decode().split("'")[-2]
        assert f"version: {version}" in folder.source["files"]["SKILL.md"].decode()
        assert not folder.source["refused"]
        found.setdefault(Path(folder.path).name, version)
    return found


def git(folder, *arguments):
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
    return subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, files):
    git(write(folder, files), "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Change")
    return git(folder, "rev-parse", "HEAD")


class Shop:
    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.catalog, self.entries, self.requests = folder, folder / "marketplace.json", {}, []
        self.admits = lambda authorization: True
        self.moved_to = None  # The address to which the server redirects what lies under /moved.

    def list(self, name="rig-tools", version="1.0.0", **fields):
        self.entries[name] = {"name": name, "description": "Rigs.", "version": version, "dcc": ["maya"], **fields}
        self.catalog.write_text(json.dumps({"schemaVersion": "1", "skills": list(self.entries.values())}))

    def zip(self, files):
        path = self.folder / f"{len(list(self.folder.iterdir()))}.zip"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in files.items():
                archive.writestr(name, text)
        return {"type": "zip", "url": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}

    def offer(self, name="rig-tools", version="1.0.0", files=None, how=(), **fields):
        self.list(name, version, source=self.zip(files or skill(name, version)) | dict(how), **fields)

    @contextmanager
    def served(self, authority=None):
        """With an `authority`, over HTTPS."""
        shop, requests = self, self.requests

        class Handler(SimpleHTTPRequestHandler):
            def send_head(self):
                if not shop.admits(self.headers["Authorization"]):
                    self.send_response(401)
                    self.send_header("WWW-Authenticate", 'Basic realm="shop"')
                    self.send_header("Content-Length", "0")
                    return self.end_headers()
                if not self.path.startswith("/moved/"):
                    return super().send_head()
                self.send_response(302)
                self.send_header("Location", shop.moved_to + self.path.removeprefix("/moved"))
                self.send_header("Content-Length", "0")
                return self.end_headers()

            def log_request(self, *_):
                requests.append((self.path, self.headers["Authorization"]))

            def log_error(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=self.folder)) as server:
            if authority:
                tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                authority.issue_cert("127.0.0.1").configure_cert(tls)
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield f"{'https' if authority else 'http'}://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()
