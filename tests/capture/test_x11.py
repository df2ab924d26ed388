"""An application that never draws again, with native child windows such as a 3D view has."""

import shutil
import subprocess
import sys

import pytest

from capture.screens import covered
from dcc_bus.errors import BusError
from dcc_capture.x11 import X11
from harness import display

APPLICATION = """
from Xlib import X, display
connection = display.Display()
window = connection.screen().root
while True:
    window = window.create_window(20, 20, 600, 400, 0, X.CopyFromParent)
    window.map()
    window.fill_rectangle(window.create_gc(foreground=0x00FF00), 0, 0, 600, 400)
    connection.sync()
    print(flush=True)
    input()
"""


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="Xvfb is not installed")
@pytest.mark.parametrize("is_late", [False, True])
def test_what_another_application_left_on_a_child_window_is_not_read(monkeypatch, is_late):
    def add_child():
        print(file=application.stdin, flush=True)
        application.stdout.readline()

    with display() as name:
        monkeypatch.setenv("DISPLAY", name)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([sys.executable, "-c", APPLICATION], text=True, **pipes) as application:
            application.stdout.readline()
            desktop = X11(application.pid)
            if is_late:
                desktop.grab(True)
            add_child(), add_child()
            desktop.grab(True), desktop.grab(False)  # It was seen to draw, and has frozen.
            with covered(name):  # Over the innermost window alone.
                pass
            with pytest.raises(BusError, match="once covered"):
                assert b"\xff\x00\xff" not in desktop.grab(False)[1]
            desktop.screens.close()
