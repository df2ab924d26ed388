"""The Qt pump in a real Qt program, offscreen. DCC_TEST_QT names another binding than PySide6."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_for
from hosts.support import Driver, new_stack

IMPORT = f"""
import threading, time
from {os.environ.get("DCC_TEST_QT", "PySide6")} import QtCore, QtWidgets
from dcc_mcp_core import attach
"""
# With a heartbeat timer this slow, only the notifiers can bring a call in.
PROGRAM = f"""{IMPORT}
import dcc_nodes.host.pump
dcc_nodes.host.pump.HEARTBEAT_SECS = 4000
app = QtWidgets.QApplication([])
app.setQuitOnLastWindowClosed(False)
handle = attach()
seen = []

def ask(shown, gate):
    dialog, timer = QtWidgets.QDialog(), QtCore.QTimer()
    def close():  # So that the pump is due in the same pass of the loop, just afterwards.
        timer.stop()
        QtCore.QTimer.singleShot(0, dialog.accept)
        time.sleep(0.05)
    timer.timeout.connect(lambda: close() if __import__("os").path.exists(gate) else open(shown, "a").close())
    timer.start(10)
    dialog.exec()
    seen.append("closed")

def count_ours():
    timers = app.findChildren(QtCore.QTimer)
    return [len(timers), sum(len(timer.findChildren(QtCore.QSocketNotifier)) for timer in timers)]

app.exec()
"""


@pytest.fixture(scope="module")
def stack():
    with new_stack() as stack:
        stack.env["QT_QPA_PLATFORM"] = "offscreen"
        stack.start_daemon()
        yield stack
        assert not any(word in (stack.folder / "output.log").read_text() for word in ("QSocketNotifier", "QObject::"))


@pytest.fixture(scope="module")
def qt(stack):
    return Driver(stack.start_script(PROGRAM))


def test_a_plain_qt_program_is_python_and_runs_tools_on_its_only_thread(qt):
    assert qt.host.row()["dcc_type"] == "python"
    assert qt.by_hand("[thread.name for thread in threading.enumerate()]") == ["MainThread"]


def test_a_worker_wakes_the_pump(qt):
    code = "time.sleep(0.1); threading.current_thread() is threading.main_thread()"
    assert qt.call("artist__apart", code=code)["result"] is False


def test_a_flood_is_answered_in_full_while_the_event_loop_turns(qt):
    qt.by_hand("seen.clear(); app.beat = QtCore.QTimer(); app.beat.timeout.connect(lambda: seen.append('ui'))")
    qt.by_hand("app.beat.start(0)")
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda n: qt.by_hand(f"time.sleep(0.002); seen.append('call'); {n}"), range(400)))
    assert answers == list(range(400))
    order = "".join(word[0] for word in qt.by_hand("app.beat.stop(); seen"))
    assert max(map(len, order.split("u"))) <= 4  # A turn has time for two, and a notifier and the timer may both fire.


@pytest.mark.parametrize("opener", ["tool", "artist"])
def test_while_a_modal_dialog_is_open_tools_wait_and_cancels_are_heard(qt, tmp_path, opener):
    shown, gate = tmp_path / "shown", tmp_path / "gate"
    ask = f"ask({str(shown)!r}, {str(gate)!r})"
    qt.by_hand("seen.clear()")
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(qt.by_hand, ask if opener == "tool" else f"QtCore.QTimer.singleShot(0, lambda: {ask})")
        try:
            wait_for(shown.exists, "the dialog")
            waiting = pool.submit(qt.by_hand, "seen.append('waited')")
            status, body = qt.host.post("artist__by_hand", {"code": "seen.append('expired')"}, timeout_secs=0.3)
            assert (status, body["error"]["started"]) == (504, False)
        finally:
            gate.touch()
        asking.result(), waiting.result()
    assert qt.by_hand("seen") == ["closed", "waited"]


def test_it_follows_the_daemon_through_restarts_without_leaking(qt):
    for _ in range(3):
        qt.stack.kill_daemon()
        qt.host.wait_until("available")
        assert qt.by_hand("handle.connected, handle.problem") == [True, None]
    assert qt.by_hand("count_ours()") == [1, 3]


def test_statistics_count_long_tools(qt):
    before = qt.by_hand("handle.pump_stats")
    qt.by_hand("time.sleep(0.05)")
    after = qt.by_hand("handle.pump_stats")
    assert after["overrun_cycles"] > before["overrun_cycles"]
    assert after["turns"] > before["turns"]
    assert after["longest_job_ms"] >= 50


@pytest.mark.parametrize("tool", ["by_hand", "apart"])
def test_shutdown_leaves_nothing_in_the_event_loop_and_attach_works_again(stack, tool):
    first = Driver(stack.start_script(PROGRAM))
    first.by_hand(
        "app.watch = QtCore.QTimer(); app.watch.start(10)\n"
        "app.watch.timeout.connect(lambda: count_ours() == [0, 0] and attach())"
    )
    first.host.post(f"artist__{tool}", {"code": "handle.shutdown()"})
    wait_for(lambda: first.host.row() is None, "its row to go")
    second = Driver(stack.join(first.host.process))
    assert second.by_hand("app.watch.stop(); count_ours()") == [1, 3]
    second.by_hand("QtCore.QTimer.singleShot(0, app.quit)")
    assert second.host.process.wait(30) == 0
    wait_for(lambda: second.host.row() is None, "its row to go")


@pytest.mark.parametrize(
    ("start", "on_main_thread"),
    [
        ("attach(); time.sleep(60)", False),
        ("app = QtCore.QCoreApplication([]); attach(); time.sleep(60)", False),
        ("app = QtWidgets.QApplication([]); attach().serve_forever()", True),
    ],
)
def test_a_program_with_no_event_loop_is_served_too(stack, start, on_main_thread):
    program = Driver(stack.start_script(IMPORT + start))
    assert program.by_hand("threading.current_thread() is threading.main_thread()") is on_main_thread


def test_attaching_from_another_thread_is_refused(stack):
    code = "app = QtWidgets.QApplication([]); thread = threading.Thread(target=attach); thread.start(); thread.join()"
    assert "on the thread that runs the QApplication" in stack.run(sys.executable, "-c", IMPORT + code).stderr
