"""`machine` is an artist's computer: a scratch HOME, and a PATH that holds only what a test puts there."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import harness
from harness import Stack

# These would lead out of the scratch HOME.
ELSEWHERE = re.compile("(XDG|BLENDER|FREECAD|MAYA|HOUDINI|CLAUDE|CODEX|GEMINI)_.*|HFS|(LOCAL)?APPDATA|DISPLAY")


class Machine(Stack):
    def __init__(self, wheels):
        super().__init__()
        self.wheels = str(wheels)
        self.programs = self.folder / "programs"
        self.programs.mkdir()
        self.env = {name: value for name, value in self.env.items() if not ELSEWHERE.fullmatch(name)}
        self.env |= {"PATH": str(self.programs), "USERPROFILE": str(self.folder)}
        del self.env["DCC_MCP_HOME"]

    def cli(self, *arguments, **options):
        return super().cli(*map(str, arguments), **{"input": "", **options})

    def setup(self, *arguments, **options):
        return self.answer("setup", "--yes", "--find-links", self.wheels, *arguments, **options)

    def install(self, dcc, *arguments, **options):
        flags = ("--execute", "--yes", "--find-links", self.wheels)
        return self.answer("install", "--dcc-type", dcc, *flags, *arguments, **options)

    def findings(self, level, *arguments, status=0, **env):
        found = self.answer("doctor", *arguments, status=status, **env)["findings"]
        assert all(finding["cure"] for finding in found if finding["level"] != "ok")
        return [f"{each['subject']}: {each['message']}" for each in found if each["level"] == level]

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def files(self):
        paths = (path for path in self.folder.rglob("*") if path.is_file() and not path.is_symlink())
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in paths}

    def add_program(self, name):
        (self.programs / name).symlink_to(shutil.which(name) or pytest.skip(f"{name} is not installed"))

    def add_python(self, name, python):
        """Put a real Python where a DCC that cannot run here has its own."""
        path = self.write(name, f'#!/bin/sh\nexec "{python}" "$@"\n')
        path.chmod(0o755)
        return path

    def join_without_site(self, python, flags=("-I", "-S")):
        code = f"import sys; sys.path.append({str(self.home / 'hosts')!r}); import dcc_mcp_hook as hook"
        return self.join(self.spawn(python, *flags, "-c", f"{code}; hook.attach().serve_forever()"))


@pytest.fixture(scope="session")
def python37():
    return os.environ.get("DCC_TEST_PYTHON37") or pytest.skip("Set DCC_TEST_PYTHON37, as .ci/run does")


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """For Python 3.7, this one, and the system's, which a distribution's Blender and FreeCAD use."""
    folder = tmp_path_factory.getbasetemp() / "host-wheels"
    if not folder.exists():  # Each test folder that imports this fixture runs it again.
        download_wheels(tmp_path_factory.mktemp("wheels")).rename(folder)
    return folder


def download_wheels(folder):
    pythons = {sys.executable, shutil.which("python3", path=os.defpath) or sys.executable}
    code = "import sys; print('%d.%d' % sys.version_info[:2], end='')"
    for version in {"3.7", *(subprocess.check_output([python, "-c", code], text=True) for python in pythons)}:
        options = ["--no-cache-dir", "--only-binary=:all:", "--no-deps", "--python-version", version, "--dest", folder]
        subprocess.run([sys.executable, "-m", "pip", "download", "-q", *options, "pyzmq", "msgpack"], check=True)
    return folder


@pytest.fixture
def machine(wheels):
    with Machine(wheels) as machine:
        yield machine


@pytest.fixture
def display():
    if not shutil.which("Xvfb"):
        pytest.skip("Xvfb is not installed")
    with harness.display() as screen:
        yield {"DISPLAY": screen, "PATH": os.defpath}
