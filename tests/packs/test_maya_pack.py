"""The published Maya pack, on Python 3.7 where there is one. A mock or the double stands in for `maya`."""

import json
import os
import sys

import pytest

from harness import ROOT, wait_for
from remote.support import Guest

SHA256 = "781b2165531b733d5ed3a18b800e8bd959479813106e42beab208a0e29576d22"
HOST = """
import sys, unittest.mock, dcc_mcp_core, dcc_nodes.host.application
maya = sys.modules["maya"] = unittest.mock.MagicMock()
sys.modules.update({"maya." + name: getattr(maya, name) for name in ("cmds", "mel", "utils")})
maya.mel.eval = lambda code: print("ran", code)
dcc_mcp_core.attach(dcc_nodes.host.application.Application("maya", "2022")).serve_forever()
"""


@pytest.fixture(scope="module")
def maya(shared):
    """The pack is there before the host starts."""
    pack = shared.market("add-pack", "dcc-mcp-maya==0.9.16", "--dcc", "maya", "--sha256", SHA256)
    path = os.pathsep.join(str(ROOT / folder) for folder in ("bus", "skills", "nodes", "bridges"))
    host = shared.start_script(HOST, os.environ.get("DCC_TEST_PYTHON37", sys.executable), PYTHONPATH=path)
    host.pack = pack
    return host


def test_every_skill_loads(maya):
    assert (len(maya.pack["skills"]), maya.stack.load_all(maya.pack)) == (28, 212)


def test_every_script_imports(maya):
    errors = maya.call("referee__import_scripts", pack=maya.pack["path"])["context"]["errors"]
    failed = {script: error for script, error in errors.items() if error}
    assert len(errors) == 211
    assert failed == {}


def test_no_exporter_counts_as_read_only(maya, tmp_path):
    guest = Guest(maya.stack, "reader", read_only=True)
    shots = [f"maya_shot_export__export_{what}" for what in ("camera", "shot_alembic", "shot_fbx")]
    for tool in ("maya_animation__export_animation_curves", *shots):
        ask = {"tool_slug": maya.slug(tool), "arguments": {"file_path": str(tmp_path / "new")}}
        assert guest.request("POST", "/v1/call", ask)[0] == 403, tool


def test_execute_mel_checks_its_code_and_captures_what_is_printed(maya):
    assert maya.call("maya_scripting__execute_mel", code="ls")["context"]["stdout"] == "ran ls\n"
    assert maya.call("maya_scripting__execute_mel")["message"] == "No MEL code provided"


def test_the_artists_preference_decides_whether_a_files_script_nodes_run(maya, tmp_path):
    folders = ("tests/maya/double", "bus", "skills", "nodes", "bridges")
    code = "import maya.cmds, dcc_mcp_core; dcc_mcp_core.attach().serve_forever()"
    double = maya.stack.start_script(code, PYTHONPATH=os.pathsep.join(str(ROOT / folder) for folder in folders))

    def evaluate(line):
        output = double.call("referee__evaluate", code=f"from maya import cmds, _state; result = {line}")
        assert output["success"], output
        return output["context"]["result"]

    file = tmp_path / "rig.ma"
    evaluate("cmds.playbackOptions(minTime=3, maxTime=9)")
    evaluate(f"cmds.file(rename={json.dumps(str(file))}), cmds.file(save=True, type='mayaAscii')")
    for preference in (None, 0, 1):
        if preference is not None:
            evaluate(f"cmds.optionVar(intValue=('fileExecuteSN', {preference}))")
        job = double.call("maya_scene__open_scene", file_path=str(file))["job_id"]
        opened = wait_for(lambda job=job: double.stack.get(f"/v1/jobs/{job}").get("result"))
        assert opened["success"], opened
        assert evaluate("_state.session.ran_script_nodes, _state.scene['range']") == [preference == 1, [3, 9]]
