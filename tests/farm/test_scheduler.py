"""`--scheduler`, with Dask's own scheduler and worker commands, whose workers are killed."""

import signal
from pathlib import Path

import pytest

from farm.support import PATIENCE, hold, runs, script, statuses
from harness import BIN, free_port, wait_for

pytestmark = pytest.mark.timeout(4 * PATIENCE)

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@pytest.fixture(scope="module")
def address(farm):
    port = free_port()
    farm.spawn(BIN / "dask", "scheduler", "--port", str(port), *LOOPBACK)
    return f"tcp://127.0.0.1:{port}"


def start_worker(farm, address):
    preload = Path(__file__).with_name("dying_worker.py")
    return farm.spawn(BIN / "dask", "worker", address, "--no-nanny", "--nthreads", "1", "--preload", preload, *LOOPBACK)


def test_a_lost_worker_never_has_an_edit_applied_twice(farm, address):
    files = in_save, before, after = farm.scenes("in_save", "before", "after")
    more = """
def stall(*_):
    open(f"{file}.saving", "w").close()
    time.sleep(600)
if file.stem == "in_save": bpy.app.handlers.save_post.append(stall)
"""
    Path(f"{before}.before-rename").touch()
    Path(f"{after}.after-rename").touch()
    worker = start_worker(farm, address)
    batch = farm.begin(*script(more), "--save", "--scheduler", address, "--workers", "1", *files)
    wait_for(Path(f"{in_save}.saving").exists, seconds=PATIENCE)
    worker.kill()
    for _ in files:
        assert worker.wait(PATIENCE) == -signal.SIGKILL
        worker = start_worker(farm, address)
    assert statuses(farm.end(batch, 1)) == ["unknown", "done", "done"]
    assert list(map(runs, files)) == [1] * 3
    assert farm.edits(*files) == [0, 1, 1]
    wait_for(lambda: not farm.leftovers())

    hold(before)
    batch = farm.begin(*script(), "--scheduler", address, before)
    wait_for(lambda: runs(before) == 2, seconds=PATIENCE)
    batch.send_signal(signal.SIGINT)
    assert statuses(farm.end(batch, 130)) == ["unfinished"]
    wait_for(lambda: not farm.leftovers())
    assert worker.poll() is None
