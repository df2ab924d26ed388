"""Real wheels of this source under other versions, an installation of the oldest, and a server that offers the rest."""

import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sysconfig
import threading
import venv
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from harness import ROOT, Stack


def build(source, into):
    return Path(next(WheelBuilder(str(source)).build(directory=str(into), versions=["standard"])))


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Shop:
    """Builds wheels, and serves them with a manifest."""

    def __init__(self, folder):
        self.folder, self.source, self.asked = folder / "served", folder / "source", []
        for name in ("bus", "skills", "capture", "nodes", "bridges"):
            shutil.copytree(ROOT / name, self.source / name, ignore=shutil.ignore_patterns("__pycache__", "library"))
        shutil.copy(ROOT / "README.md", self.source)
        for name in ("studio_glue", "studio_paint"):
            (folder / name / name).mkdir(parents=True)
            (folder / name / name / "__init__.py").write_text("")
            (folder / name / "pyproject.toml").write_text(f'[project]\nname = "{name}"\nversion = "1.0"\n')
            build(folder / name, self.folder)

    @functools.cache  # noqa: B019
    def wheel(self, version, needs="", broken=""):
        """`needs` is a new dependency, which the commands import. `broken` is a module that cannot be imported."""
        extras = 'paint = ["studio-paint>=1"]\nabsent = ["studio-absent"]\nold = ["rich; python_version < \'3\'"]\n'
        project = (ROOT / "pyproject.toml").read_text()
        project = re.sub(r"(?s)(\[project.optional-dependencies\]\n).*?\n\n", rf"\g<1>{extras}\n", project)
        project = project.replace("dependencies = [", f'dependencies = ["{needs}",' if needs else "dependencies = [", 1)
        (self.source / "pyproject.toml").write_text(project)
        (self.source / "bus/dcc_bus/__init__.py").write_text(f'__version__ = "{version}"\n')
        (self.source / "bridges/dcc_bridges/cli/__init__.py").write_text(f"import {needs}" if needs else "")
        (self.source / "nodes/dcc_nodes/gateway/__init__.py").write_text(f"import {broken}" if broken else "")
        return build(self.source, self.folder)

    def offer(self, wheel, **changes):
        entry = {"version": wheel.name.split("-")[1], "url": wheel.name, "sha256": digest(wheel)}
        entry["dependencies"] = {"Studio_Glue==1.0": ["1" * 64, digest(*self.folder.glob("studio_glue-*"))]}
        self.publish({"dcc-mcp-bus": entry | changes})

    def publish(self, manifest):
        content = manifest if isinstance(manifest, bytes) else json.dumps(manifest).encode()
        (self.folder / "manifest.json").write_bytes(content)


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("shop"))

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            shop.asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=shop.folder)) as server:
        shop.url = f"http://127.0.0.1:{server.server_port}/manifest.json"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield shop
        server.shutdown()


class Installation:
    """An environment with our wheel. It borrows the libraries of the one that runs the tests."""

    def __init__(self, folder, wheel):
        venv.create(folder, symlinks=True)
        self.bin = folder / "bin"
        self.packages = next(folder.glob("lib/*/site-packages"))
        (self.packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
        options = ["-qq", "--no-deps", "--no-index", "--no-compile"]
        subprocess.run([self.bin / "python", "-m", "pip", "install", *options, wheel], check=True)


class Workstation(Stack):
    def __init__(self, installation, shop):
        offline = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(shop.folder)}
        super().__init__(DCC_MCP_UPDATE_MANIFEST_URL=shop.url, PIP_COMPILE="0", **offline)
        self.bin = installation.bin
        for name in ("PYTHONDONTWRITEBYTECODE", "PIP_CONSTRAINT"):
            self.env.pop(name, None)

    def cli(self, *arguments, **options):
        return self.run(self.bin / "dcc-mcp-cli", *arguments, **options)

    def version(self, command="dcc-mcp-cli"):
        return self.run(self.bin / command, "--version").stdout.split()[-1]

    def releases(self):
        return sorted(self.home.glob("updates/*/release-*"))


@pytest.fixture(scope="session")
def installation(shop, tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("installed"), shop.wheel("90.0.0"))


@pytest.fixture(scope="session")
def workstations(installation, shop):
    return functools.partial(Workstation, installation, shop)


@pytest.fixture
def station(workstations):
    with workstations() as station:
        yield station
