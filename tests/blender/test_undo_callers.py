"""Callers that give no id never undo each other's edits."""

import asyncio
import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
from mcp import Client

from harness import BIN
from mcp_edge.support import ERAS, MODERN, Http, call_of, payload

pytestmark = pytest.mark.module_only
needs_bash = pytest.mark.skipif(sys.platform == "win32" or not shutil.which("bash"), reason="It runs bash")

CLI = shlex.quote(str(BIN / "dcc-mcp-cli"))
HARNESS = """import subprocess, sys
for line in sys.stdin:
    done = subprocess.run(["bash", "-c", line + "exit $?"], start_new_session=True, stdout=subprocess.DEVNULL)
    print(done.returncode, flush=True)
"""
BUS_CLIENTS = """from dcc_bus.client import Client
with Client() as one, Client() as other:
    one.call("create_sphere")
    print(*(each.call("undo")["output"]["success"] for each in (other, one)))
"""


def nameless(blender, tool, headers=(), meta=None, **arguments):
    return blender.host.post(tool, arguments, {"x-dcc-mcp-caller": "", **dict(headers)}, **(meta or {}))[1]


@needs_bash
@pytest.mark.parametrize("kind", ["shell", "harness with a new shell for each command"])
def test_the_commands_of_one_program_share_their_steps_and_no_other_programs_do(blender, kind):
    command, ending = (
        (["bash"], " >/dev/null; echo $?\n") if kind == "shell" else ([sys.executable, "-c", HARNESS], "\n")
    )
    options = {"env": blender.stack.env, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def succeeds(program, line):
        os.write(program.stdin.fileno(), (line + ending).encode())
        return program.stdout.readline() == "0\n"

    with subprocess.Popen(command, **options) as one, subprocess.Popen(command, **options) as other:
        assert succeeds(one, f"{CLI} call create_sphere")
        assert not succeeds(other, f"{CLI} call undo")
        assert succeeds(other, f"{CLI} call create_cone")
        assert not succeeds(one, f"{CLI} call undo")
        assert blender.added() == {"Sphere", "Cone"}
        assert succeeds(other, f"answer=$({CLI} call undo && true)")
        wrapper = f"{shlex.quote(sys.executable)} -c 'import subprocess, sys; exit(subprocess.call(sys.argv[1:]))'"
        assert succeeds(one, f"{wrapper} {CLI} call undo")
    assert blender.added() == set()


@needs_bash
@pytest.mark.parametrize(("name", "status"), [("bash", "0"), ("/sbin/init", "1")])
def test_a_containers_first_process_is_a_caller_unless_it_only_adopts_orphans(blender, name, status):
    contain = ["unshare", "--user", "--map-current-user", "--pid", "--fork", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*contain, "true"], check=False).returncode:
        pytest.skip("No process namespace can be made here")
    lines = f"{CLI} call create_sphere >&2; {CLI} call undo >&2; echo $?"
    command = [*contain, "bash", "-c", f"exec -a {name} bash"]
    assert subprocess.check_output(command, input=lines, env=blender.stack.env, text=True).strip() == status


def test_the_official_sdk_is_told_what_to_send_and_succeeds_with_it(blender):
    async def session():
        async with Client(f"http://127.0.0.1:{blender.stack.port}/mcp") as client:

            async def call(tool, **arguments):
                result = await client.call_tool("call", {"tool_slug": tool, "arguments": arguments})
                return json.loads(result.content[0].text)

            made = await call("create_sphere")
            assert '{"request_id": "ID"}' in (await call("undo"))["error"]["message"]
            await call("undo", request_id=made["request_id"])

    asyncio.run(session())
    assert blender.added() == set()


def test_each_bus_client_has_its_own_steps(blender):
    assert blender.stack.run(sys.executable, "-c", BUS_CLIENTS).stdout.split() == ["False", "True"]


@pytest.mark.parametrize("meta", [{}, {"request_id": "chosen"}])
def test_a_caller_that_nothing_identifies_names_the_edit(blender, meta):
    mine = nameless(blender, "create_sphere", meta=meta)["request_id"]
    theirs = nameless(blender, "create_cone")["request_id"]
    assert "`request_id`" in nameless(blender, "undo")["error"]["message"]
    assert "A later step" in nameless(blender, "undo", request_id=mine)["output"]["message"]
    assert nameless(blender, "undo", request_id=theirs, steps=2)["error"]["kind"] == "bad-request"
    stranger = nameless(blender, "undo", {"x-dcc-mcp-agent-id": "stranger"}, request_id=theirs)
    assert "No edit of yours" in stranger["output"]["message"]
    assert blender.added() == {"Sphere", "Cone"}
    for each in (theirs, mine):
        assert nameless(blender, "undo", request_id=each)["output"]["success"]
    assert not nameless(blender, "undo", request_id=mine)["output"]["success"]
    assert blender.added() == set()


@pytest.mark.parametrize("version", ERAS)
def test_an_mcp_client_cannot_undo_its_namesakes_edit_but_names_its_own_after_a_reconnect(blender, version):
    made = payload(Http(blender.stack, version).ask("tools/call", call_of("create_sphere")))
    assert Http(blender.stack, version).ask("tools/call", call_of("undo"))["isError"]
    assert blender.added() == {"Sphere"}
    Http(blender.stack, version).ask("tools/call", call_of("undo", request_id=made["request_id"]))
    assert blender.added() == set()


def test_a_tool_called_by_its_own_name_gives_the_id_that_undo_needs(blender):
    client = Http(blender.stack, MODERN, f"/mcp/{blender.host.id}")
    made = payload(client.ask("tools/call", {"name": "blender_primitives__create_sphere", "arguments": {}}))
    client.ask("tools/call", {"name": "undo", "arguments": {"request_id": made["request_id"]}})
    assert blender.added() == set(), json.dumps(made)
