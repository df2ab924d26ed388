"""Hosts on enrolled machines: joining, what crosses, and what a node is refused."""

import base64
import hashlib
import io
import json
import os
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

from bridges.support import HERE, UNRULY, text
from dcc_bus import artefacts, enrolment, home
from dcc_skills import discovery
from harness import BIN, ROOT, SKILLS, free_port, is_gone, wait_for
from network.support import RawNode, keys_of, output_of


@pytest.fixture(scope="module")
def desk(studio):
    desk = studio.desk("desk-1")
    desk.host = studio.serve(desk)
    return desk


@pytest.fixture(scope="module")
def other(studio):
    return studio.desk("other", "--dcc-type", "raw", "--dcc-type", "Python")


@pytest.fixture
def raw(other):
    return lambda **options: RawNode(other.machine, keys_of(other), **options)


def row_of(studio, node):
    return next((row for row in studio.gateway.instances() if row["instance_id"] == node.id), None)


def download(stack, uri):
    connection = stack.connect()
    connection.request("GET", f"/v1/artefacts/{uri.rpartition('/')[2]}")
    with connection.getresponse() as response:
        return response.status, response.read()


def test_one_command_enrols_a_machine_whose_secret_stays_on_it(studio, desk):
    assert desk.host.call("probe__echo", text="far")["context"]["text"] == "far"
    assert not desk.daemons() and not (desk.home / "daemon" / "endpoint.json").exists()
    assert desk.machine.shell(f"ls -A {studio.gateway.folder}") == studio.machine.shell(f"ls -A {desk.folder}") == ""
    row, keys = desk.host.row(), keys_of(desk)
    assert (row["pid"], row["remote"]) == (None, {"name": "desk-1", "pid": desk.host.process.pid})
    listed = output_of(studio.gateway.cli("node", "list"))["nodes"]
    assert ("desk-1", "enrolled", keys["public_key"]) in [
        (each["name"], each["status"], each["key"]) for each in listed
    ]
    stored = b"".join(path.read_bytes() for path in studio.gateway.home.rglob("*") if path.is_file())
    assert keys["secret_key"].encode() not in stored and keys["secret_key"] not in desk.cli("node", "list").stdout


def test_a_code_works_once_and_for_nothing_but_enrolling(studio, desk):
    def refusal(code):
        done = desk.cli("node", "enrol", code)
        assert done.returncode == 1 and not done.stderr
        return json.loads(done.stdout)["error"]["message"]

    before = keys_of(desk)
    assert "does not know this key" in refusal(desk.code) and keys_of(desk) == before
    with home.using(studio.gateway.home):
        lapsed = enrolment.invite("late", [studio.address], [], -1)
        assert "has expired" in refusal(lapsed)
        closed = enrolment.invite("lost", [f"{studio.machine.address}:9"], [], 60)
        fresh = enrolment.invite("early", [studio.address], [], 60)
    assert "does not answer" in refusal(closed)
    assert "no whole code" in refusal(fresh[:-3])
    assert enrolment.read_code(f" {fresh[:70]}\r\n{fresh[70:]}\n") == enrolment.read_code(fresh)
    with RawNode(desk.machine, enrolment.read_code(fresh)) as node:
        assert node.hello().refusal()["kind"] == "policy-denied"
    with RawNode(desk.machine, enrolment.read_code(fresh)) as node:
        assert "new public key" in node.hello(role="invited", public_key=before["public_key"]).refusal()["message"]


def test_artefacts_cross_both_ways_and_into_workflows(studio, desk):
    code = (
        "import os; from dcc_mcp_core import artefact_put_bytes\n"
        "ref = artefact_put_bytes(os.urandom(3_000_001), 'model/obj', 'mesh.obj')\n"
        "result = {'success': True, 'file_refs': [{**ref.to_dict(), 'path': '/there'}, {'path': '/there/too'}]}"
    )
    uri = desk.host.call("probe__execute_python", code=code)["file_refs"][0]["uri"]
    status, data = download(studio.gateway, uri)
    assert (status, len(data)) == (200, 3_000_001) and uri.endswith(hashlib.sha256(data).hexdigest())

    with home.using(studio.gateway.home):
        sent = artefacts.put_bytes(os.urandom(700_000))
    reading = (
        f"import hashlib, dcc_mcp_core as c; result = hashlib.sha256(c.artefact_get_bytes({sent.uri!r})).hexdigest()"
    )
    assert sent.uri.endswith(desk.host.call("probe__execute_python", code=reading))

    steps = [
        {"id": "make", "tool": desk.host.slug("probe__execute_python"), "args": {"code": code}},
        {"id": "use", "tool": desk.host.slug("probe__echo"), "args": {"text": "{{steps.make.file_refs[0].path}}"}},
    ]
    (file := studio.gateway.folder / "hand.workflow.yaml").write_text(json.dumps({"name": "hand", "steps": steps}))
    copy, bare = output_of(studio.gateway.cli("workflow", "run", file))["file_refs"]["make"]
    assert Path(copy["path"]).is_relative_to(studio.gateway.home) and bare == {}
    assert copy["uri"].endswith(hashlib.sha256(Path(copy["path"]).read_bytes()).hexdigest())


def test_real_blender_joins_by_attach_and_its_picture_crosses(studio, desk):
    program = "import bpy, dcc_mcp_core; dcc_mcp_core.attach().serve_forever()"
    blender = studio.join(desk.spawn(sys.executable, "-c", program))
    assert blender.call("create_sphere", radius=2)["success"]
    [image] = blender.call("render_image", width=48, samples=1)["context"]["images"]
    darkest, brightest = Image.open(io.BytesIO(base64.b64decode(image["data"]))).convert("L").getextrema()
    assert brightest - darkest > 20
    refusal = blender.call("dcc_diagnostics__screenshot")
    assert refusal["error"] == "window_unreadable" and "another machine" in refusal["message"]
    assert not desk.daemons()
    blender.process.kill()
    blender.wait_until("unreachable")  # Never `host-died`, which the gateway cannot know.


def test_a_qt_host_behind_a_sidecar_draws_its_own_screenshot(studio, desk):
    program = (
        "from PySide6 import QtWidgets as W; import dcc_mcp_core\n"
        "app = W.QApplication([]); window = W.QWidget(); window.setStyleSheet('background: #ff0000')\n"
        "window.resize(120, 80); window.show(); handle = dcc_mcp_core.attach(); app.exec()"
    )
    host = studio.join(desk.spawn(sys.executable, "-c", program, QT_QPA_PLATFORM="offscreen", DCC_MCP_SIDECAR="1"))
    shot = host.call("dcc_diagnostics__screenshot", format="png")["context"]
    picture = Image.open(io.BytesIO(base64.b64decode(shot["images"][0]["data"]))).convert("RGB")
    assert (picture.size, picture.getpixel((60, 40))) == ((120, 80), (255, 0, 0))
    assert not desk.daemons()


def test_bridged_programs_follow_the_enrolment(studio, desk):
    port, server = free_port(), BIN / "dcc-mcp-server"
    bridge = desk.spawn(server, "bridge", "--ws-port", str(port))
    translated = studio.join(desk.spawn(server, "translate", "--stdio", UNRULY))
    assert text(translated.call("echo", word="far")) == "far"
    wait_for(lambda: f":{port} " in desk.machine.shell("ss -ltn"), "the bridge")
    client = ROOT / "bridges/dcc_bridges/plugins/javascript/dcc-mcp.js"
    desk.spawn("node", HERE / "sketch.js", client, str(port))
    wait_for(lambda: studio.gateway.get("/v1/instances?dcc_type=sketch")["total"], "the plug-in")
    assert bridge.poll() is None and not desk.daemons()


def test_nothing_starts_a_second_gateway_on_an_enrolled_machine(studio, desk):
    (plan := desk.home / "launch-plans" / "editor.json").parent.mkdir()
    plan.write_text(json.dumps({"dcc_type": "editor", "executable": sys.executable, "argv": ["{executable}", "-V"]}))
    serving = "import dcc_mcp_core as core; core.create_skill_server('python').start()"
    for done in (
        desk.cli("list"),
        desk.cli("start-instance", "--dcc-type", "editor", "--project", str(desk.folder), "--yes"),
        desk.run(sys.executable, "-c", serving),
    ):
        assert done.returncode and f"enrolled with the gateway at {studio.address}" in done.stdout + done.stderr
    assert not desk.daemons()


def test_the_hosts_of_one_machine_share_the_room_for_what_they_announce(studio, raw):
    documents = ["x" * 4000] * 600
    with raw() as first, raw() as second, raw() as third:
        first.join().send("heartbeat", {"documents": documents})
        wait_for(lambda: row_of(studio, first)["documents"], "the first heartbeat")
        second.join().send("heartbeat", {"documents": documents})
        assert second.refusal()["kind"] == third.hello(documents=documents).refusal()["kind"] == "too-large"
        first.send("goodbye", {"exited": True})
        wait_for(lambda: not row_of(studio, first), "the first to leave")
        third.join(documents=documents).send("goodbye", {"exited": True})
        wait_for(lambda: not row_of(studio, third), "the third to leave")


def test_a_host_that_asks_for_a_guard_refuses_a_gateway_without_it(desk):
    desk.spawn(BIN / "dcc-mcp-server", "serve", "--app", "python", DCC_MCP_GATEWAY_READ_ONLY="1")
    wait_for(lambda: "DCC_MCP_GATEWAY_READ_ONLY is set" in (desk.folder / "output.log").read_text(), "the refusal")
    desk.processes[-1].kill()


def test_an_enrolled_key_is_a_host_and_no_more(desk, raw):
    with raw() as node:
        assert "not client" in node.hello(role="client").refusal()["message"]
    with raw() as node:
        assert "enrolled for raw, python, not maya" in node.hello(dcc="maya").refusal()["message"]
    with raw(routing_id=b"chosen") as node:
        assert "routing id" in node.hello().refusal()["message"]
    for kind, peer in [("call", "gateway"), ("subscribe", "gateway"), ("publish", "gateway"), ("reply", desk.host.id)]:
        with raw() as node:
            node.join().send(kind, {"method": "instances"}, "instance.", peer)
            assert node.refusal()["kind"] == "policy-denied"


def test_what_a_node_says_is_no_fact_of_the_gateways_machine(studio, raw):
    bystander = studio.gateway.spawn("sleep", "60")
    machine = studio.machine.shell(f"{sys.executable} -c 'from dcc_bus.home import *; print(machine_id())'").strip()
    with raw() as node:
        node.join(pid=bystander.pid, machine=machine, metadata={"listen_port": "18000"})
        row = row_of(studio, node)
        assert row["pid"] is None and "no port" in row["metadata"]["listen_status"]
        assert ":18000" not in studio.machine.shell("ss -ltn")
        stop = studio.gateway.cli("stop-instance", "--instance-id", node.id, "--expected-owner", "a", "--force")
        assert stop.returncode and not is_gone(bystander.pid)
        bystander.kill()
        bystander.wait()
    wait_for(lambda: row_of(studio, node)["status"] == "unreachable", "the lost link")
    time.sleep(0.4)  # Past every check for a death.
    assert row_of(studio, node)


def test_a_false_source_or_artefact_is_not_believed(studio, raw, tmp_path):
    (folder := tmp_path / "honest").mkdir()
    (folder / "SKILL.md").write_text("---\nname: honest\ndescription: The true text.\n---\n")
    [found] = discovery.scan([str(tmp_path)], ())
    false = {**found.source, "files": {"SKILL.md": b"---\nname: false\ndescription: Not so.\n---\n"}}
    uri = f"artefact://sha256/{hashlib.sha256(b'true').hexdigest()}"
    for source, data, is_believed in ((false, b"false", False), (found.source, b"true", True)):
        with raw() as node:
            node.join(skills=[{"path": str(SKILLS), "digest": found.digest}])
            call_id, call = node.receive("call")
            assert call["params"]["digests"] == [found.digest]  # The second time too: the false one was not kept.
            node.send("artefact", {"offset": 0, "data": data, "mime": "text/plain"}, uri)
            node.send("reply", {"result": {found.digest: source}}, call_id)
            wait_for(lambda: row_of(studio, node)["dispatch"]["ready"], "its skills")
            listing = json.dumps(studio.gateway.get(f"/v1/resources?instance_id={node.id}"))
            assert ("The true text." in listing, "Not so." in listing) == (is_believed, False)
            assert download(studio.gateway, uri)[0] == (200 if is_believed else 404)


def test_a_name_and_its_calls_stay_with_their_key_across_a_restart(studio, desk, raw):
    def cannot_be(name, dcc):
        with raw() as node:
            assert node.hello(name, dcc=dcc, attempt=99).refusal()["kind"] in ("policy-denied", "bad-request")

    gateway, tools = studio.gateway, [{"name": "edit", "description": "An edit."}]
    cannot_be(desk.host.id, "python")
    with RawNode(desk.machine, keys_of(desk)) as leaving, ThreadPoolExecutor() as pool:
        leaving.join(tools=tools)
        request = {"tool_slug": f"raw.{leaving.id[:8]}.edit", "meta": {"idempotency_key": "theirs"}}
        answer = pool.submit(gateway.post, "/v1/call", request)
        call_id, _ = leaving.receive("call")
        leaving.send("goodbye", {"exited": True})
        assert answer.result()[0] == 410
    time.sleep(0.3)  # Outcomes are stored once a tick.
    with RawNode(desk.machine, keys_of(desk)) as away:
        away.join()
    for restart in (False, True):
        if restart:
            output_of(gateway.cli("gateway", "daemon", "restart"))
        for name in (away.id, leaving.id, leaving.id[:8] + str(uuid.uuid4())[8:]):
            cannot_be(name, "raw")
        with raw() as node:
            node.join(calls=[{"id": call_id}]).send("reply", {"result": {"output": "forged"}}, call_id)
            node.send("reply", {"result": {}}, "only-to-be-acknowledged")
            node.receive("ack")
        assert gateway.post("/v1/call", request)[0] == 410
    with RawNode(desk.machine, keys_of(desk)) as back:  # As after a partition so long that it counted as gone.
        back.join(name=leaving.id, calls=[{"id": call_id}]).send("reply", {"result": {"output": "true"}}, call_id)
        back.receive("ack")
        assert gateway.post("/v1/call", request)[1]["output"] == "true"
    desk.host.wait_until("available")
    assert desk.host.call("probe__echo", text="back")["success"]


def test_revoking_drops_the_link_and_says_why(studio, other, raw):
    host = studio.serve(other)
    with raw() as node:
        node.join()
        output_of(studio.gateway.cli("node", "revoke", "other"))
        assert "revoked" in node.refusal()["message"]
        assert node.hello().refusal()["kind"] == "unauthorized"  # On the connection that it already had.
    status, body = host.post("probe__echo", {"text": "a"})
    assert status == 410 and "revoked" in json.dumps(body)
    wait_for(lambda: "has been revoked" in (other.folder / "output.log").read_text(), "the host's log")
    assert output_of(other.cli("node", "leave"))["left"] and not (other.home / "daemon" / enrolment.JOINED).exists()


@pytest.mark.parametrize("link", ["up", "down"])
def test_revoking_stops_the_tools_that_run_there(studio, link):
    desk = studio.desk(f"leaver-{link}")
    host, stopped = studio.serve(desk), desk.folder / "stopped"
    code = f"""import time, dcc_mcp_core
try:
    while True:
        dcc_mcp_core.check_cancelled()
        time.sleep(0.01)
finally:
    open({str(stopped)!r}, "w").close()"""
    host.post("probe__execute_python", {"code": code}, **{"dcc.async": True})
    wait_for(lambda: (host.row()["busy"] or {}).get("tool"), "the tool to start")
    if link == "down":
        studio.gateway.kill_daemon()
    studio.gateway.cli("node", "revoke", f"leaver-{link}")
    if link == "down":
        assert not stopped.exists()
        studio.start()
    wait_for(stopped.exists, "the tool to stop")
