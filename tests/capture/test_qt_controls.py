"""UI control of a real Qt program, offscreen. DCC_TEST_QT names another binding than PySide6."""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from capture.screens import picture
from harness import ROOT, is_gone, wait_for
from hosts.support import Driver, new_stack
from stack.test_secrets import files_with, job_of, over_mcp

PROGRAM = f"""
from {os.environ.get("DCC_TEST_QT", "PySide6")} import QtCore, QtGui, QtWidgets as W
from dcc_mcp_core import attach
app = W.QApplication([])
window, seen = W.QMainWindow(), []
window.setCentralWidget(W.QWidget())
form = W.QFormLayout(window.centralWidget())
name, secret, size, unit = W.QLineEdit(), W.QLineEdit("hunter2"), W.QSpinBox(), W.QComboBox()
tick = W.QCheckBox("&Tick")
secret.setEchoMode(W.QLineEdit.EchoMode.Password)
unit.addItems(["mm", "inch"])
unit.activated.connect(lambda index: seen.append(index))
slider, rows, opener = W.QSlider(QtCore.Qt.Orientation.Horizontal), W.QListWidget(), W.QPushButton("Ask...")
rows.addItems(["first", "second"])
for label, widget in dict(Name=name, PIN=secret, Size=size, Unit=unit, Gain=slider, Rows=rows).items():
    form.addRow(label + ":", widget)
form.addRow(tick)
form.addRow(opener)

def ask(*_):
    seen.append(W.QInputDialog.getText(window, "Question", "Answer")[0])
    return seen[-1]

opener.clicked.connect(ask)
menu = window.menuBar().addMenu("&Tools")
more = menu.addMenu("More")
more.addAction("Note it").triggered.connect(lambda *_: seen.append("noted"))
window.resize(400, 400)
window.show()
handle = attach()
(getattr(app, "exec", None) or app.exec_)()
"""


@pytest.fixture(scope="module")
def stack():
    with new_stack() as stack:
        stack.env["QT_QPA_PLATFORM"] = "offscreen"
        stack.env.pop("DISPLAY", None)
        stack.start_daemon()
        yield stack


def start(stack, before="", **env):
    return Driver(stack.start_script(before + PROGRAM, os.environ.get("DCC_TEST_QT_PYTHON", sys.executable), **env))


@pytest.fixture(scope="module")
def running(stack):
    return start(stack, DCC_MCP_COMPUTER_USE_ALLOW_RAW_INPUT="1")


@pytest.fixture
def qt(running):
    running.by_hand("seen.clear(); name.clear()")
    yield running
    running.call("stop_computer_use")


def cite(qt, label, role=None, **session):
    found = qt.call("find", label=label, **({"role": role} if role else {}), **session)
    control = next(each for each in found["matches"] if each["role"] != "label")
    return {"control_id": control["id"], "snapshot_id": found["snapshot_id"], **session}


def point_at(qt, label, across=0.5):
    seen = qt.call("snapshot")
    x, y, width, height = next(c["rect"] for c in seen["controls"] if c["label"] == label and c["role"] != "label")
    return {"x": x + width * across, "y": y + height / 2, "snapshot_id": seen["snapshot_id"]}


def test_each_kind_of_control_is_worked_with_its_signals(qt):
    for label, text in [("Name", "球体 <b>"), ("Size", "42"), ("Gain", "7")]:
        assert qt.call("act", action="set_text", text=text, **cite(qt, label))["control"]["holds_text"]
    qt.call("act", action="select_option", text="inch", **cite(qt, "Unit"))
    qt.call("act", action="select_option", text="second", **cite(qt, "Rows"))
    for _ in range(2):
        done = qt.call("act", action="set_checked", checked=True, **cite(qt, "Tick"))
    for _ in range(2):
        done = qt.call(
            "act", action="invoke_menu", menu_path=["Tools", "More", "Note it"], snapshot_id=done["snapshot_id"]
        )
    state = "[name.text(), size.value(), slider.value(), rows.currentRow(), tick.isChecked(), seen]"
    assert qt.by_hand(state) == ["球体 <b>", 42, 7, 1, True, [1, "noted", "noted"]]
    assert "mm, inch" in qt.refusal("act", action="select_option", text="ell", **cite(qt, "Unit"))
    qt.call("wait_for", condition={"kind": "value_equals", "label": "Size", "value": 42})
    unmet = {"kind": "checked_equals", "label": "Tick", "checked": False, "timeout_ms": 50}
    assert qt.output("wait_for", condition=unmet)["error"] == "timeout"


@pytest.mark.parametrize("opener", ["act", "artist", "tool"])
def test_a_modal_dialog_is_answered_whoever_opened_it(qt, opener):
    with ThreadPoolExecutor() as pool:
        if opener == "act":
            assert qt.call("act", action="click", **cite(qt, "Ask"))["windows"][0]["title"] == "Question"
        else:
            held = pool.submit(qt.by_hand, "ask()" if opener == "tool" else "QtCore.QTimer.singleShot(0, ask)")
        qt.call("wait_for", condition={"kind": "control_exists", "label": "Question"})
        behind = pool.submit(qt.by_hand, "list(seen)")
        assert not qt.call("find", label="Ask")["matches"]
        qt.call("act", action="set_text", text="yes", **cite(qt, "Answer"))
        assert not behind.done()
        qt.call("act", action="click", **cite(qt, "OK", "button"))
        assert behind.result() == ["yes"]
        assert opener != "tool" or held.result() == "yes"


@pytest.mark.parametrize("change", ["window.move(window.x() + 5, 0)", "tick.setText('Wipe')", None])
def test_a_stale_snapshot_is_refused(qt, change):
    cited = cite(qt, "Tick")
    qt.by_hand(change) if change else qt.call("act", action="toggle", **cited)
    before = qt.by_hand("tick.isChecked()")
    assert qt.output("act", action="toggle", **cited)["error"] == "stale_snapshot"
    assert qt.by_hand("tick.setText('Tick'); tick.isChecked()") == before


def test_a_repeated_request_id_acts_once(qt):
    before, cited = qt.by_hand("tick.isChecked()"), cite(qt, "Tick")
    first, again = (qt.host.post("act", {"action": "toggle", **cited}, request_id="once")[1] for _ in range(2))
    assert first["output"]["success"] and again["output"] == first["output"]
    assert qt.by_hand("tick.isChecked()") != before


def test_a_wait_runs_as_a_job_that_can_be_cancelled_and_a_batch_goes_one_by_one(qt):
    never = {"condition": {"kind": "control_exists", "label": "Nowhere", "timeout_ms": 60000}}
    job_id = qt.host.post("wait_for", never, **{"dcc.async": True})[1]["output"]["job_id"]
    assert qt.by_hand("1 + 1") == 2
    qt.host.call("jobs_cancel", job_id=job_id)
    assert '"cancelled"' in json.dumps(qt.host.call("jobs_get_status", job_id=job_id, wait_secs=10))
    calls = [{"tool_slug": qt.host.slug(tool)} for tool in ("ui_control__find", "screenshot")]
    assert qt.stack.post("/v1/call_batch", {"calls": calls})[1]["success"]
    assert qt.stack.post("/v1/call_batch", {"calls": calls, "atomic": True})[0] == 400


def test_a_password_is_neither_read_nor_written(qt):
    assert "hunter2" not in str(qt.call("snapshot")["controls"])
    assert qt.output("act", action="set_text", text="x", **cite(qt, "PIN"))["error"] == "control_denied"
    assert qt.output("act", action="click", **point_at(qt, "PIN:"))["error"] == "control_denied"
    qt.by_hand("secret.setFocus()")
    typed = qt.output("act", action="type", text="x", snapshot_id=qt.call("find")["snapshot_id"])
    assert (typed["error"], qt.by_hand("secret.text()")) == ("control_denied", "hunter2")


@pytest.mark.parametrize(
    ("made", "is_read"),
    [
        ("field.setAccessibleName('API key')", False),
        ("field.setAccessibleName('Mot de passe')", False),
        ("field.setAccessibleName('\\u5bc6\\u7801')", False),
        ("field.setObjectName('txtPwd')", False),
        ("field.setAccessibleName('Farm'); field.setPlaceholderText('Your access token')", False),
        ("field.setInputMethodHints(QtCore.Qt.InputMethodHint.ImhSensitiveData)", False),
        ("pile.insertWidget(0, W.QLabel('Password'))", False),
        (
            "box = W.QComboBox(); box.setLineEdit(field); field.setEchoMode(secret.echoMode()); pile.addWidget(box)",
            False,
        ),
        ("field.setAccessibleName('Pin weight')", True),
        ("field.setAccessibleName('Pass width')", True),
        ("field.setAccessibleName('File name tokens')", True),
    ],
)
def test_a_password_field_is_known_by_any_sign(qt, made, is_read):
    empty = "dialog = W.QDialog(window); pile = W.QVBoxLayout(dialog); field = W.QLineEdit(); pile.addWidget(field)"
    qt.by_hand(f"{empty}; {made}; field.setText('swordfish'); seen.append(dialog); dialog.show()")
    try:
        assert ("swordfish" in str(qt.call("find", limit=50))) is is_read
    finally:
        qt.by_hand("seen.pop().close()")


def test_a_password_that_has_been_revealed_is_still_not_read(qt):
    qt.by_hand("secret.setAccessibleName('Word')")
    qt.call("find")
    qt.by_hand("secret.setEchoMode(name.echoMode()); form.labelForField(secret).setText('Word')")
    try:
        assert "hunter2" not in str(qt.call("snapshot")["controls"])
    finally:
        qt.by_hand("secret.setEchoMode(secret.EchoMode.Password); secret.setAccessibleName('')")
        qt.by_hand("form.labelForField(secret).setText('PIN:')")


def test_what_is_typed_or_read_is_in_no_file(qt):
    host, text, name = qt.host, "Rosebud-1941", {"label": "Name:", "role": "text_field"}
    field = qt.call("find", **name)
    typing = {"action": "set_text", "text": text, "control_id": field["matches"][0]["id"]}
    assert host.post("act", typing | {"snapshot_id": field["snapshot_id"]}, request_id="type")[1]["output"]["success"]
    first = host.post("find", name, request_id="read")
    assert text in str(first) and text in str(job_of(host, "snapshot"))
    assert host.post("find", name, request_id="read") == first
    for params in (name, {"query": text}):
        chain = [{"action": "ui_control__find", "params": params}]
        assert text in str(job_of(host, "workflow__run_chain", steps=chain))
    passed_on = {"id": "b", "kind": "branch", "on": "$.steps.a.output.context.matches[?@.value > 'R']"}
    passed_on["then"] = [{"id": "c", "tool": "ui_control__find"}]
    spec = {"name": "read", "steps": [{"id": "a", "tool": "ui_control__find", "args": name}, passed_on]}
    state = job_of(host, "workflows_run", spec=spec, wait_secs=30)["result"]
    assert state["steps"]["c"]["status"] == "completed"
    assert files_with(qt.stack, text) == []


def test_nor_is_a_snapshot_that_is_too_long_for_mcp(qt):
    fields = "[pile.addWidget(W.QLineEdit('ROSEBUD-'.title() * 60)) for _ in range(120)]"
    qt.by_hand(
        f"dialog = W.QDialog(window); pile = W.QVBoxLayout(dialog); {fields}; seen.append(dialog); dialog.show()"
    )
    try:
        rest = over_mcp(qt.host, "snapshot")["truncated"]["next_step"]["arguments"]["arguments"]
        assert "Rosebud-" in str(over_mcp(qt.host, "artefact_read", **rest))
        assert files_with(qt.stack, "Rosebud-") == []
    finally:
        qt.by_hand("seen.pop().close()")


def test_raw_input_clicks_types_drags_and_scrolls(qt):
    done = qt.call("act", action="raw_coordinate_click", **point_at(qt, "Name:"))
    for action in [
        {"action": "type", "text": "old"},
        {"action": "keypress", "keys": ["ctrl+a"]},
        {"action": "type", "text": "Né w"},
    ]:
        done = qt.call("act", snapshot_id=done["snapshot_id"], **action)
    assert qt.by_hand("slider.setValue(0); size.setValue(5); name.text()") == "Né w"
    start, end = point_at(qt, "Gain:", 0.02), point_at(qt, "Gain:", 0.99)
    qt.call("act", action="drag", path=[start, end], snapshot_id=end["snapshot_id"])
    assert qt.by_hand("slider.value()") > 90
    qt.call("act", action="scroll", scroll_y=5, **point_at(qt, "Gain:"))
    assert qt.by_hand("slider.value()") <= 90


def test_one_session_holds_the_input_until_it_stops(qt):
    qt.call("act", action="focus", **cite(qt, "Name", session_id="first"))
    assert qt.output("act", action="focus", **cite(qt, "Name"))["error"] == "input_owned"
    qt.call("stop_computer_use", session_id="first")
    assert qt.call("act", action="focus", **cite(qt, "Name"))["control"]["focused"]


def test_the_audit_has_every_action_and_nothing_that_was_typed(qt):
    typed = {"action": "set_text", "text": "blue-heron", **cite(qt, "Name")}
    assert qt.host.post("act", typed, request_id="kept")[1]["output"]["success"]
    typed |= cite(qt, "Name")
    job_id = qt.host.post("act", typed, **{"dcc.async": True})[1]["output"]["job_id"]
    assert "holds_text" in json.dumps(qt.host.call("jobs_get_status", job_id=job_id, wait_secs=10))
    assert qt.host.post("act", {"action": "set_text", "text": ["blue-heron"]})[0] == 400
    qt.call("wait_for", condition={"kind": "text_equals", "text": "blue-heron"})
    rows = qt.call("audit_log", tool="act", limit=2)["calls"]
    assert [(row["status"], row["arguments"]["action"]) for row in rows] == [
        ("failure", "set_text"),
        ("success", "set_text"),
    ]
    assert not any(b"blue-heron" in file.read_bytes() for file in qt.stack.home.rglob("*") if file.is_file())


def test_a_copy_of_the_skill_under_another_name_keeps_nothing_that_was_typed(tmp_path):
    name = "studio-" + "u" * 55  # So long that its tools' names end in a hash.
    copy = shutil.copytree(ROOT / "skills/dcc_skills/library/any/ui-control", tmp_path / name)
    (copy / "SKILL.md").write_text((copy / "SKILL.md").read_text().replace("name: ui-control", f"name: {name}"))
    with new_stack() as stack:
        recording = stack.folder / "traffic.jsonl"
        stack.start_daemon("--traffic-capture", f"jsonl:{recording}")
        qt = start(stack, QT_QPA_PLATFORM="offscreen", DCC_MCP_SKILL_PATHS=str(tmp_path))
        tools = stack.post("/v1/describe", {"skill_name": name})[1]["tools"]
        _, find, act, *_ = (tool["tool_slug"].rpartition(".")[2] for tool in tools)
        found = qt.call(find, label="Name", role="text_field")
        typed = {"action": "set_text", "control_id": found["matches"][0]["id"], "snapshot_id": found["snapshot_id"]}
        qt.call(act, text="grey-egret", **typed)
        assert "grey-egret" in json.dumps(qt.call(find))
        mistake = {"tool_slug": qt.host.slug(act), "arguments": typed | {"text": ["grey-egret"]}}
        assert stack.post("/v1/call", mistake)[0] == 400
        assert not stack.post("/v1/call_batch", {"calls": [mistake]})[1]["success"]
        assert stack.post("/v1/call", mistake | {"tool_slug": "maya.studio_ui__act"})[0] == 404
        assert stack.get("/v1/debug/calls")["total"] == 6
        wait_for(lambda: recording.read_text().count("v1/call") >= 12)
        kept = [recording, *(file for file in stack.home.rglob("*") if file.is_file())]
        assert [file.name for file in kept if b"grey-egret" in file.read_bytes()] == []


def test_a_host_elsewhere_sends_its_own_picture_and_keeps_its_guards(stack, tmp_path):
    """It shares no temporary folder with the gateway, and its pid means nothing here."""
    far = start(stack, "import socket; socket.gethostname = lambda: 'elsewhere'", TMPDIR=str(tmp_path))
    keep = "type(it).draw = lambda self, draw=type(it).draw: seen.append(draw(self)) or seen[-1]"
    far.by_hand(f"import dcc_nodes.host.qt_surface as m; it = object.__new__(m.QtSurface); {keep}")
    found = far.call("screenshot", format="png")
    there = far.by_hand("import hashlib; hashlib.sha256(seen[-1]).hexdigest()")
    here = hashlib.sha256(base64.b64decode(found["images"][0]["data"])).hexdigest()
    assert here == there == found["capture_provenance"]["sha256"]
    assert picture(found).size == (400, 400) and "another machine" in found["capture_provenance"]["fallback_reason"]
    assert not any(path.is_file() for path in tmp_path.rglob("*"))

    status, body = far.host.post("act", {"action": "click", **point_at(far, "Tick")})
    assert status == 403 and "ALLOW_RAW_INPUT" in body["error"]["message"]
    cited = cite(far, "Tick")
    far.by_hand("handle.paused = True")
    assert [far.host.post(*call)[0] for call in [("act", {"action": "toggle", **cited}), ("snapshot",)]] == [403, 403]
    wait_for(lambda: far.host.post("screenshot")[0] == 403, "the pause")


def test_policy_holds_a_headless_host_says_why_and_the_node_dies_with_the_daemon():
    with new_stack() as stack:
        stack.env.pop("DISPLAY", None)
        stack.start_daemon("--read-only", "--allowed-skill-names", "dcc-diagnostics,ui-control")
        plain = Driver(stack.start_host())
        assert plain.host.post("act", {"action": "click"})[1]["error"]["policy"]["reason"] == "read-only"
        assert "no X11 display" in plain.refusal("screenshot")
        [node] = psutil.Process(stack.daemon.pid).children()
        stack.kill_daemon()
        wait_for(lambda: is_gone(node.pid), "the node's end")


def test_keys_and_text_cannot_get_round_a_ban_on_scripts(stack):
    strict = start(stack, DCC_MCP_COMPUTER_USE_ALLOW_RAW_INPUT="1", DCC_MCP_DISABLE_EXECUTE_PYTHON="1")
    status, body = strict.host.post("act", {"action": "click", **point_at(strict, "Tick")})
    assert (status, body["error"]["policy"]["reason"]) == (403, "scripts-disabled")
    status, body = strict.host.post("act", {"action": "set_text", "text": "import os", **cite(strict, "Name")})
    assert (status, body["error"]["policy"]["reason"]) == (403, "scripts-disabled")
    assert strict.call("act", action="toggle", **cite(strict, "Tick"))["control"]["checked"]


@pytest.mark.skipif("DCC_TEST_PYTHON37" not in os.environ, reason="DCC_TEST_PYTHON37 is not set")
def test_the_hosts_part_loads_on_python_37_without_mss_or_pillow():
    path = os.pathsep.join(str(ROOT / folder) for folder in ("bus", "skills", "capture", "nodes", "bridges"))
    code = "import dcc_nodes.host.qt_surface, dcc_mcp_core.capture, sys; assert not {'mss', 'PIL'} & set(sys.modules)"
    subprocess.run([os.environ["DCC_TEST_PYTHON37"], "-c", code], env={"PYTHONPATH": path}, check=True)
