"""Real Blender under Xvfb, with no window manager. Its window is low, because software draws it."""

import base64
import hashlib
import io
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psutil
import pytest
from PIL import Image

from capture.screens import MAGENTA, compositor, count, covered, picture, press_escape, start_blender
from dcc_bus.client import Client
from dcc_capture.pictures import scaled_size
from dcc_mcp_core import Capturer
from harness import display, is_gone, wait_for
from hosts.support import new_stack
from mcp_edge import support as mcp

NOTICE = (255, 176, 0)


@pytest.fixture(scope="module")
def blender():
    if not all(map(shutil.which, ["blender", "Xvfb"])):
        pytest.skip("Blender or Xvfb is not installed")
    with display("1920x480") as name, new_stack() as stack:
        stack.start_daemon()
        driver = start_blender(stack, name, "1920x480", DCC_MCP_COMPUTER_USE_ALLOW_RAW_INPUT="true")
        driver.screen = name
        wait_for(lambda: nodes(stack), "the node, which nobody has asked for")
        wait_for(lambda: driver.output("screenshot")["success"] and is_drawn(shot(driver)), "Blender to draw")
        yield driver


def nodes(stack):
    return [child for child in psutil.Process(stack.endpoint()["pid"]).children() if not is_gone(child.pid)]


def shot(blender):
    return picture(blender.call("screenshot", format="png"))


def is_drawn(image):
    return len(image.getcolors(1 << 24)) > 500


@contextmanager
def frozen(blender):
    gate, began = blender.stack.folder / "gate", blender.stack.folder / "began"
    code = (
        f"import os, time\nopen({str(began)!r}, 'w').close()\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.01)"
    )
    with ThreadPoolExecutor() as pool:
        held = pool.submit(blender.script, code)
        try:
            wait_for(began.exists, "the script")
            yield
        finally:
            gate.touch()
            held.result()
            gate.unlink(), began.unlink()


@pytest.mark.parametrize(
    ("source", "scaled"),
    [((1280, 720), (1280, 720)), ((1920, 1080), (1600, 900)), ((1500, 1500), (1224, 1224)), ((9000, 2), (1600, 1))],
)
def test_scaling(source, scaled):
    assert scaled_size(*source) == scaled


def test_an_mcp_client_gets_a_scaled_jpeg_with_its_provenance(blender):
    asked = {"tool_slug": "screenshot"}
    result = mcp.with_sdk(blender.stack, "http", mcp.MODERN, lambda client: client.call_tool("call", asked))
    [block] = [each for each in result.content if each.type == "image"]
    data = base64.b64decode(block.data)
    image = Image.open(io.BytesIO(data))
    assert (image.format, image.size) == ("JPEG", (1600, 400)) and is_drawn(image)
    assert hashlib.sha256(data).hexdigest() in result.content[0].text
    facts = blender.call("screenshot")["capture_provenance"]
    assert (facts["process_id"], facts["window_title"]) == (blender.host.process.pid, "Blender")
    assert (facts["capture_backend"], facts["source_width"], facts["scale"]) == ("x11", 1920, 0.833333)
    assert len(blender.stack.instances()) == 1
    assert not any("mss" in each.path or "libxcb.so" in each.path for each in daemon_maps(blender))


def daemon_maps(blender):
    return psutil.Process(blender.stack.daemon.pid).memory_maps()


def test_the_resource_and_the_command(blender):
    [content] = blender.stack.get(f"/v1/resources/{quote('capture://current_window', safe='')}")["contents"]
    assert Image.open(io.BytesIO(base64.b64decode(content["blob"]))).size == (1600, 400)
    (blender.stack.folder / "shot.png").write_text("the artist's")
    saved = Path(json.loads(blender.stack.cli("screenshot", "shot.png").stdout)["path"])
    assert (saved.name, Image.open(saved).format) == ("shot-2.png", "PNG")
    refused = blender.stack.cli("screenshot", "--full-screen")
    assert refused.returncode == 1 and "DCC_MCP_CAPTURE_ALLOW_FULL_SCREEN" in refused.stdout


def test_raw_frames_are_shared_here_and_sent_to_a_reader_elsewhere(blender, in_home):
    in_home(blender.stack)
    with Capturer() as capturer, Client() as client:
        frame = capturer.capture()
        assert isinstance(frame.data, memoryview) and len(frame.data) == 1920 * 480 * 4
        assert is_drawn(Image.frombytes("RGB", (frame.width, frame.height), frame.data, "raw", "BGRX"))
        far = client.call("screenshot", {"format": "raw", "machine": "elsewhere"})["output"]["context"]["frame"]
        assert "buffer" not in far and len(far["data"]) == len(frame.data)
        kept = bytes(frame.data)
        [node] = nodes(blender.stack)
        node.kill()
        wait_for(lambda: is_gone(node.pid), "the node's end")
        assert frame.data == kept
        assert capturer.capture().width == 1920


def test_diagnostics_answer_while_blender_is_frozen(blender):
    with frozen(blender):
        assert is_drawn(shot(blender))
        wait_for(lambda: blender.call("process_status")["status"] == "busy", "the status")
        assert blender.call("process_status")["process"]["memory_bytes"] > 1 << 20
        [latest] = blender.call("audit_log", tool="screenshot", limit=1)["calls"]
        assert (latest["arguments"], latest["status"]) == ({"format": "png"}, "success")
        assert blender.call("tool_metrics", tool="process_status")["total_calls"] >= 2


def test_a_covering_window_is_never_in_the_picture(blender):
    with covered(blender.screen):
        found = blender.call("screenshot", format="png")
    assert found["capture_provenance"]["capture_backend"] == "host_viewport"
    assert is_drawn(picture(found)) and not count(picture(found), MAGENTA)


@pytest.mark.parametrize("is_seen", [True, False])
def test_nor_is_what_it_left_on_a_blender_that_cannot_repaint(blender, is_seen):
    shot(blender)
    with frozen(blender):
        if not is_seen:
            [node] = nodes(blender.stack)  # The next one meets Blender for the first time.
            node.kill()
            wait_for(lambda: is_gone(node.pid), "the node's end")
        with covered(blender.screen):
            pass
        assert "once covered" in blender.refusal("screenshot")

    def once_repainted():
        with suppress(AssertionError):  # On a busy machine it is refused a little longer.
            return shot(blender)

    assert not count(wait_for(once_repainted, "a repaint"), MAGENTA)


def test_a_blender_that_froze_beside_another_application_before_any_screenshot_is_read(blender):
    with covered(blender.screen, (-50, -50, 40, 40)):  # On the display, and over nothing.
        [node] = nodes(blender.stack)
        blender.stack.kill_daemon()  # Blender starts another, and joins it.
        wait_for(lambda: is_gone(node.pid) and blender.stack.instances(), "Blender to rejoin")

        def is_read():
            with frozen(blender):
                return blender.output("screenshot")["success"]

        wait_for(lambda: time.sleep(1) or is_read(), "the new node to have seen it draw")


def test_a_clip_is_hashed_frames_and_a_stopped_one_leaves_nothing(blender):
    found = blender.call("record_clip", duration_ms=500, frames_per_second=10)
    manifest = Path(found["manifest_path"])
    frames = json.loads(manifest.read_text())["frames"]
    assert [frame["index"] for frame in frames] == list(range(5))
    for frame in frames:
        file = manifest.with_name(frame["file"])
        assert hashlib.sha256(file.read_bytes()).hexdigest() == frame["sha256"]
        assert file.stat().st_mtime_ns <= manifest.stat().st_mtime_ns
    clips = manifest.parent.parent
    with ThreadPoolExecutor() as pool:
        long = [pool.submit(blender.output, "record_clip", duration_ms=60000, frames_per_second=1) for _ in range(4)]
        wait_for(lambda: len({file.parent for file in clips.glob("*/*.jpg")}) == 5, "four more clips")
        assert blender.host.post("record_clip", {"duration_ms": 100})[1]["error"]["kind"] == "throttled"
        blender.call("stop_computer_use")
        assert {each.result()["error"] for each in long} == {"session_stopped"}
    assert list(clips.iterdir()) == [manifest.parent]


def test_raw_input_reaches_blender_and_escape_stops_it(blender):
    seen = blender.call("snapshot", format="png")
    assert count(picture(seen), NOTICE) > 1000
    outside = blender.output("act", action="click", x=1600, y=5, snapshot_id=seen["snapshot_id"])
    assert outside["error"] == "outside_window"
    blender.call("act", action="keypress", keys=["Delete"], x=600, y=150, snapshot_id=seen["snapshot_id"])
    wait_for(lambda: not blender.script("result = 'Cube' in bpy.data.objects"), "the cube to go")
    press_escape(blender.screen)
    assert blender.output("snapshot")["error"] == "stopped_by_user"
    assert not count(shot(blender), NOTICE)
    blender.call("snapshot", resume_computer_use=True)
    blender.call("stop_computer_use")


def test_escape_and_its_resuming_both_outlast_the_daemon(blender):
    def restart():
        blender.stack.kill_daemon()
        wait_for(lambda: blender.output("screenshot")["success"], "Blender to rejoin")

    blender.call("find")
    press_escape(blender.screen)
    assert blender.output("find")["error"] == "stopped_by_user"
    restart()
    assert blender.output("find")["error"] == "stopped_by_user"
    blender.call("snapshot", resume_computer_use=True)
    restart()
    blender.call("find")
    blender.call("stop_computer_use")


def test_a_compositor_lets_a_covered_and_frozen_window_be_read(blender):
    wait_for(lambda: not count(shot(blender), NOTICE), "the notice to go")
    with compositor(blender.screen), frozen(blender), covered(blender.screen):
        found = blender.call("screenshot", format="png")
    assert found["capture_provenance"]["capture_backend"] == "x11"
    assert is_drawn(picture(found)) and not count(picture(found), MAGENTA)


def test_the_node_ends_with_its_application(blender):
    [node] = nodes(blender.stack)
    blender.host.process.kill()
    wait_for(lambda: not node.is_running(), "the node's end")
