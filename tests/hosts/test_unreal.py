"""When tools run in Unreal. It is a double, whose dialogs tick Slate and nothing else, as the editor's do."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_for
from hosts.support import HERE, Driver, new_stack

PROGRAM = "import unreal; from dcc_mcp_core import attach; {}; seen = []; attach(); unreal.tick_until_unwanted()"


@pytest.mark.parametrize("version", ["pass", "del unreal.register_ticker_callback"], ids=["5.7", "5.6"])
def test_tools_wait_for_a_dialog_and_cancels_are_heard(version):
    with new_stack() as stack, ThreadPoolExecutor() as pool:
        stack.start_daemon()
        host = stack.start_script(PROGRAM.format(version), PYTHONPATH=str(HERE / "doubles"), DOUBLE_WINDOW="1")
        editor, dialog = Driver(host), stack.folder / "dialog"
        editor.by_hand(f"unreal.clicks.append(lambda: (unreal.show_dialog({str(dialog)!r}), seen.append('closed')))")
        wait_for(dialog.exists, "the dialog")
        try:
            status, body = host.post("artist__by_hand", {"code": "seen.append('expired')"}, timeout_secs=0.5)
            assert (status, body.get("error", {}).get("started")) == (504, False)
            waiting = pool.submit(editor.by_hand, "seen.append('waited')")
        finally:
            dialog.unlink()
        waiting.result()
        assert editor.by_hand("seen") == ["closed", "waited"]
