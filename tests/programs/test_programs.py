"""Scripts that run as subprocesses, in every language that can run here, and MEL and MaxScript on doubles."""

import base64
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dcc_bus.errors import BusError
from dcc_nodes.host.programs import batch_line
from harness import ROOT, SKILLS, Stack, is_gone, wait_for

PATHS = os.pathsep.join([str(SKILLS), str(Path(__file__).parent / "skills")])
AWKWARD = "球体🎬 $(touch ran) `touch ran`; touch ran & \"a\" 'b' \\ %PATH% $env:PATH\nnext"
RUNS_TYPESCRIPT = "process.exit(process.features.typescript ? 0 : 1)"
# A child, and a grandchild that has left its session. Both say who they are and then wait.
FAMILY = """
import os, subprocess, time
child = subprocess.Popen(["sleep", "300"], start_new_session=True)
orphan = subprocess.check_output("sleep 300 >/dev/null & echo $!", shell=True, text=True)
with open({path!r} + ".part", "w") as file:
    print(os.getpid(), child.pid, orphan, file=file)
os.rename({path!r} + ".part", {path!r})
time.sleep(300)
"""
# It knows only what a MEL string literal is, and that the script copies its second argument.
MAYA = r"""
import json, re, sys, types
class Mel:
    words = []
    def eval(self, code):
        if found := re.fullmatch(r'\$dccMcpArgs\[\d+\] = ("(?:[^"\\\n]|\\.)*");', code):
            self.words.append(json.loads(found[1]))
        elif found := re.fullmatch(r'source (".*");', code):
            assert open(json.loads(found[1])).read().startswith("$dccMcpResult")
            self.result = self.words[1]
        elif code.startswith("global"):
            self.words, self.result = [], ""
        else:
            assert code == "$dccMcpResult = $dccMcpResult;"
            return self.result
sys.modules.update({"maya": types.ModuleType("maya"), "maya.mel": Mel()})
"""
MAX = """
import sys, types
runtime = types.SimpleNamespace(execute=len, Array=lambda *words: words, fileIn=lambda _: runtime.dccMcpArgs[1])
sys.modules["pymxs"] = types.SimpleNamespace(runtime=runtime)
"""


@pytest.fixture(scope="module")
def host():
    with Stack(DCC_MCP_SKILL_PATHS=PATHS) as stack:
        yield stack.start_host()


def start_family(host, tmp_path, **meta):
    path = tmp_path / "pids"
    job_id = host.post("obey", {"code": FAMILY.format(path=str(path))}, dcc={"async": True}, **meta)[1]["output"][
        "job_id"
    ]
    pids = [int(pid) for pid in wait_for(path.read_text).split()]
    assert len(pids) == 3
    assert not any(map(is_gone, pids))
    return job_id, pids


@pytest.mark.parametrize(
    ("tool", "program"),
    [
        ("in_python", sys.executable),
        ("in_bash", "bash"),
        ("in_javascript", "node"),
        ("in_typescript", "node"),
        ("in_powershell", "pwsh"),
    ],
)
def test_arguments_arrive_on_standard_input_and_as_flags_and_stay_text(host, tool, program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    if tool == "in_typescript" and not shutil.which("tsx") and subprocess.call(["node", "-e", RUNS_TYPESCRIPT]):
        pytest.skip("This node is older than 22.18, and tsx is not installed")
    given = {"the_text": AWKWARD, "count": 3, "dry": True, "ids": [1], "long": "a" * 9000, "a b": "no flag"}
    output = host.call(tool, **given, _private=1)
    assert (output["given"], output["words"]) == (given, 6), output
    assert base64.b64decode(output["second"]).decode() == AWKWARD
    assert not (ROOT / "ran").exists()


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("print('plain words')", {"success": True, "message": "plain words"}),
        ('print(\'noise\'); print(\'{"success": false, "message": "no"}\')', {"success": False, "message": "no"}),
        (
            'print(\'{"success": false, "error": "locked"}\'); sys.exit(3)',
            {"success": False, "error": "locked", "exit_code": 3},
        ),
        ("print('{\"success\": true}'); sys.exit(1)", {"success": False, "exit_code": 1}),
        ("sys.exit('Out of paint')", {"success": False, "message": "The script exited with 1. Out of paint"}),
        ("import os; os.abort()", {"success": False, "exit_code": -6}),
        ("while True: print('a' * 2**20)", {"success": False, "error": "OverflowError"}),
        (
            "from dcc_mcp_core.skill import *; print(json.dumps(skill_success('ours')))",
            {"success": True, "message": "ours"},
        ),
    ],
)
def test_what_a_program_prints_and_how_it_exits_make_its_result(host, code, expected):
    assert host.call("obey", code=code).items() >= expected.items()


def test_other_printed_text_comes_back_beside_the_result(host):
    body = host.post("obey", {"code": "print('before'); print('warning', file=sys.stderr); print('{}')"})[1]
    assert (body["output"], body["stdout"].split()) == ({}, ["warning", "before"])


def test_a_program_can_edit_its_own_host_through_the_bus(host):
    code = """if True:
        import os
        from dcc_bus.client import Client
        with Client() as client:
            slug = "python.%s.mark" % os.environ["DCC_MCP_INSTANCE_ID"]
            print(json.dumps(client.call(slug, {"name": "from a subprocess"})["output"]))"""
    assert host.call("obey", code=code)["success"]
    assert host.call("marks")["context"]["marks"] == ["from a subprocess"]


@pytest.mark.parametrize(("ending", "status"), [("cancel", "cancelled"), ("timeout", "failed")])
def test_a_program_leaves_the_main_thread_free_and_dies_with_its_whole_tree(host, tmp_path, ending, status):
    job_id, pids = start_family(host, tmp_path, timeout_secs=4 if ending == "timeout" else 100)
    assert host.call("echo", text="meanwhile")["success"]
    if ending == "cancel":
        host.call("jobs_cancel", job_id=job_id)
    assert host.call("jobs_get_status", job_id=job_id, wait_secs=20)["structuredContent"]["status"] == status
    wait_for(lambda: all(map(is_gone, pids)), "the whole tree to end", 5)


def test_a_host_that_exits_takes_its_programs_along_even_without_ps(stack, tmp_path):
    (tmp_path / "sleep").symlink_to(shutil.which("sleep"))
    host = stack.start_host(DCC_MCP_SKILL_PATHS=PATHS, PATH=str(tmp_path))
    _, pids = start_family(host, tmp_path)
    host.process.terminate()
    wait_for(lambda: all(map(is_gone, pids)), "the whole tree to end", 5)


def test_a_host_that_crashes_takes_its_programs_group_along(stack, tmp_path):
    host = stack.start_host(DCC_MCP_SKILL_PATHS=PATHS)
    _, (program, outside_the_group, orphan) = start_family(host, tmp_path)
    os.kill(outside_the_group, signal.SIGKILL)
    host.process.kill()
    wait_for(lambda: is_gone(program) and is_gone(orphan), "the group to end", 5)


def test_a_missing_interpreter_is_named_and_nothing_starts(stack):
    host = stack.start_host(DCC_MCP_SKILL_PATHS=PATHS, PATH="", DCC_MCP_PYTHON_EXECUTABLE="/bin/sh")
    for tool, named in [
        ("in_powershell", "needs pwsh or powershell"),
        ("in_batch", "needs cmd"),
        ("in_python", "DCC_MCP_PYTHON_EXECUTABLE"),
        ("in_mel", "only in Maya"),
        ("in_maxscript", "only in 3ds Max"),
    ]:
        error = host.post(tool)[1]["error"]
        assert (named in error["message"], error["started"]) == (True, False), error


def test_a_chosen_python_runs_its_snippet_first_and_finds_our_helpers_in_any_locale(stack):
    python = os.environ.get("DCC_TEST_PYTHON37") or pytest.skip("DCC_TEST_PYTHON37 names no Python 3.7")
    chosen = {"DCC_MCP_PYTHON_EXECUTABLE": python, "DCC_MCP_PYTHON_INIT_SNIPPET": "import sys; sys.ready = 1"}
    host = stack.start_host(DCC_MCP_SKILL_PATHS=PATHS, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0", **chosen)
    code = "import dcc_mcp_core.skill; print(json.dumps([sys.ready, sys.version_info[1], sys.argv[2]]))"
    assert host.call("obey", name="球体🎬", code=code) == [1, 7, "球体🎬"]


def test_a_program_cannot_be_part_of_an_atomic_batch(host):
    status, body = host.stack.post("/v1/call_batch", {"calls": [{"tool_slug": "in_bash"}], "atomic": True})
    assert (status, "subprocess" in body["error"]["message"]) == (400, True)


def test_a_batch_file_gets_quoted_words_and_nothing_that_cmd_would_obey():
    line = batch_line([r"C:\Program Files (x86)\a.bat", "--name", "a b", "--empty", ""])
    assert line == r'""C:\Program Files (x86)\a.bat" --name "a b" --empty """'
    for character in '"%!^&|<>\r\n':
        with pytest.raises(BusError, match="cannot safely be given"):
            batch_line(["a.bat", f"a{character}b"])


@pytest.mark.parametrize(("double", "tool"), [(MAYA, "in_mel"), (MAX, "in_maxscript")])
def test_a_hosts_own_language_gets_the_flags_as_text(stack, double, tool):
    attach = "from dcc_nodes.host import attach, application; attach.attach(application.Application()).serve_forever()"
    host = stack.start_script(f"{double}\n{attach}", DCC_MCP_SKILL_PATHS=PATHS)
    assert host.call(tool, text=AWKWARD)["message"] == AWKWARD
