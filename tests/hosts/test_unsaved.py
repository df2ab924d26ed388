"""Work that is outside a scene's own flag: text in editors, and FreeCAD's colours. FreeCAD and Qt are real."""

import os
import shutil

import pytest

from harness import ATTACH, display
from hosts.support import HERE, Driver
from supervisor.support import Studio

WIDGETS = "from PySide6 import QtCore, QtWidgets; app = QtWidgets.QApplication([])"
IN_QT = f"import stage, {{}}; {WIDGETS}; from dcc_mcp_core import attach; handle = attach(); app.exec()"
PANEL = """
panel = app.panel = QtWidgets.QTabWidget(windowTitle="Script Editor")
editor, log, restored = QtWidgets.{0}(), QtWidgets.{0}(readOnly=True), QtWidgets.{0}(plainText="from last time")
console = QtWidgets.{0}(undoRedoEnabled=False)
for each in (log, restored, editor, console):
    panel.addTab(each, "")
log.insertPlainText("output")
console.insertPlainText(">>> ")
editor.insertPlainText("print('an hour of work')")
"""


@pytest.fixture
def studio():
    with Studio(DCC_MCP_SKILL_PATHS=str(HERE / "skills")) as studio:
        studio.start_daemon()
        yield studio


def launch_double(studio, dcc, module):
    studio.install_plan(dcc, IN_QT.format(module))
    report, host = studio.launch(
        dcc=dcc, PYTHONPATH=str(HERE / "doubles"), QT_QPA_PLATFORM="offscreen", DOUBLE_WINDOW="1"
    )
    return report, Driver(host)


def refusal(studio, report):
    status, answer = studio.post(f"/v1/operations/{report['operation_id']}/stop", {})
    assert (status, answer.get("error", {}).get("reason")) == (409, "unsaved-work")
    return answer["error"]["message"]


@pytest.mark.parametrize(
    ("dcc", "module", "kind"), [("houdini", "hou", "QTextEdit"), ("nuke", "nuke", "QPlainTextEdit")]
)
def test_text_in_a_hidden_editor_keeps_a_host_open_but_not_its_scene(studio, dcc, module, kind):
    report, artist = launch_double(studio, dcc, module)
    artist.by_hand(PANEL.format(kind))
    assert "Script Editor" in refusal(studio, report)
    assert artist.by_hand("handle._application.has_unsaved_work()") is False  # Another scene may be opened.
    artist.by_hand("app.panel.widget(2).document().setModified(False)")
    assert studio.stop(report)[0] == 200


def test_the_editor_of_3ds_max_is_no_qt_widget_and_counts_too(studio):
    report, artist = launch_double(studio, "3dsmax", "pymxs")
    for tabs in ([True], [False, False]):  # Only the one in front can be asked.
        artist.by_hand(f"pymxs.editors[pymxs.MAIN_WINDOW] = {tabs}")
        assert "MAXScript" in refusal(studio, report)
    artist.by_hand("pymxs.editors.update({pymxs.MAIN_WINDOW: [False], pymxs.MAIN_WINDOW + 100: [True]})")
    assert studio.stop(report)[0] == 200


def test_freecad_stays_open_for_a_macro_or_a_colour(studio):
    if not all(map(shutil.which, ["freecad", "Xvfb"])):
        pytest.skip("FreeCAD or Xvfb is not installed")
    start, macro = studio.folder / "start.FCMacro", studio.folder / "mine.FCMacro"
    start.write_text(ATTACH)
    macro.write_text("# Mine.\n")
    studio.install_plan("freecad", executable=shutil.which("freecad"), argv=["{executable}", str(start)])
    with display() as screen:
        settings = {"DISPLAY": screen, "QT_QPA_PLATFORM": "xcb", "QTWEBENGINE_DISABLE_SANDBOX": "1"}
        report, host = studio.launch(dcc="freecad", PATH=os.defpath, TMPDIR=str(studio.folder), **settings)
        cad = Driver(host)
        cad.call("create_primitive", shape="box")
        cad.call("save_document", path=str(studio.folder / "box.FCStd"))
        reopen = f"App.closeDocument('Unnamed'); App.openDocument({str(studio.folder / 'box.FCStd')!r})"
        cad.by_hand(reopen)
        for change in ("Transparency = 40", "ShapeColor = (1.0, 0.0, 0.0)", "DiffuseColor = [(0.0, 1.0, 0.0)] * 6"):
            cad.by_hand(f"App.ActiveDocument.Box.ViewObject.{change}")
            refusal(studio, report)
            cad.call("save_document", overwrite=True)

        cad.by_hand(f"""
from PySide import QtGui
Gui.open({str(macro)!r})
App.Console.PrintWarning("For the report view")
for each in Gui.getMainWindow().findChildren(QtGui.QPlainTextEdit):
    if each.inherits("Gui::PythonEditor") or each.inherits("Gui::PythonConsole"):
        each.insertPlainText("typed = 1")
""")
        assert "mine.FCMacro" in refusal(studio, report)
        cad.by_hand("Gui.SendMsgToActiveView('Save')")
        assert "typed" in macro.read_text()
        cad.by_hand("Gui.Selection.addSelection(App.getDocument('box').Box)")
        assert studio.stop(report)[0] == 200
