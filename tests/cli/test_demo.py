import importlib.util
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from PIL import Image

from dcc_bridges.setup.blender_libraries import SYSTEM_LIBRARIES
from harness import is_gone

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="These libraries are Linux's")


@pytest.fixture
def temporary(stack):
    folder = stack.folder / "t"
    folder.mkdir()
    stack.env["TMPDIR"] = str(folder)
    yield folder
    assert not list(folder.iterdir())
    assert not [each for each in psutil.process_iter(["cwd"]) if (each.info["cwd"] or "").startswith(str(folder))]


def test_the_demo_renders_a_picture_apart_from_the_users_own_stack(stack, temporary, mute_port):
    (stack.folder / "dcc-mcp-demo.png").write_text("the artist's")
    report = stack.answer("demo", timeout=110, DCC_MCP_GATEWAY_READ_ONLY="1", DCC_MCP_BASE_URL=stack.url)
    assert (stack.folder / "dcc-mcp-demo.png").read_text() == "the artist's" and not stack.home.exists()
    assert report["picture"] == str(stack.folder / "dcc-mcp-demo-2.png")
    with Image.open(report["picture"]) as picture:
        red, green, blue = picture.convert("RGB").getpixel((picture.width * 2 // 5, picture.height // 2))
    assert red > 1.5 * max(green, blue), "The coral ball is not where it was put"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_demo_leaves_nothing(stack, temporary, number):
    process = stack.begin("demo", "--output", "human")
    assert any("Rendering" in line for line in process.stdout)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    assert (process.communicate()[1], process.returncode) == ("error: Interrupted.\n", 130)
    assert len(children) >= 2 and all(is_gone(child.pid) for child in children)
    assert not list(stack.folder.glob("*.png"))


def test_without_bpy_the_demo_says_how_to_get_it(stack, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['bpy'] = None")
    message = stack.error("demo", PYTHONPATH=str(tmp_path))["message"]
    assert "--python 3.11 --extra blender" in message and "none for 3.12" in message


@linux_only
def test_every_library_that_fails_to_load_is_named_at_once(stack, temporary, tmp_path):
    for name in ("libXi.so.6", "libSM.so.6"):
        (tmp_path / name).touch()
    error = stack.error("demo", LD_LIBRARY_PATH=str(tmp_path))
    assert "ImportError" in error["output"]
    assert "apt-get install libsm6 libxi6\n" in error["message"] and error["message"].endswith("install libSM libXi")


@linux_only
def test_the_listed_libraries_cover_what_the_wheel_needs():
    def needs(path):
        listing = subprocess.run(["ldd", path], capture_output=True, text=True, check=True).stdout
        return dict(re.findall(r"(?m)(\S+) => (.+?)(?: \(0x\w+\))?$", listing))

    wheel = Path(importlib.util.find_spec("bpy").origin)
    outside = {name: path for name, path in needs(wheel).items() if not path.startswith(str(wheel.parent))}
    covered = set(SYSTEM_LIBRARIES).union(*(needs(outside[name]) for name in SYSTEM_LIBRARIES))
    runtime = re.compile(r"lib(c|m|dl|rt|util|pthread|gcc_s|stdc\+\+)\.so")  # Python and pyzmq need these too.
    assert [name for name in outside if name not in covered and not runtime.match(name)] == []
