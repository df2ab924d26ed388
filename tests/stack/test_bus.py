"""The script client, and nodes written from docs/protocol.md alone, over ipc and over tcp with CURVE."""

import asyncio
import os
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest
import zmq

from dcc_bus.client import AsyncClient, Client
from dcc_bus.errors import BusError
from harness import ROOT, Stack, wait_for
from raw_node import Frames


@pytest.fixture(scope="module", params=["auto", "tcp"])
def running(request):
    with Stack() as stack:
        stack.start_daemon("--bus-transport", request.param)
        stack.host = stack.start_host()
        assert stack.endpoint()["bus"]["address"].startswith("ipc" if request.param == "auto" else "tcp://127.0.0.1")
        yield stack


@pytest.fixture
def bus(running, in_home):
    in_home(running)
    return running


class RawNode(Frames):
    """Uses nothing of ours."""

    def __init__(self, stack, **keys):
        endpoint = stack.endpoint()["bus"] | keys
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.linger, self.socket.rcvtimeo = 0, 10_000
        if "server_key" in endpoint:
            self.socket.curve_serverkey = endpoint["server_key"].encode()
            self.socket.curve_publickey = endpoint["public_key"].encode()
            self.socket.curve_secretkey = endpoint["secret_key"].encode()
        self.monitor = self.socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH, f"inproc://{uuid.uuid4()}")
        self.socket.connect(endpoint["address"])

    def __exit__(self, *_):
        self.socket.disable_monitor()
        self.monitor.close()
        self.socket.close()


def test_the_blocking_client_lists_searches_and_calls(bus):
    with Client() as client:
        assert bus.host.id in [row["instance_id"] for row in client.instances()["instances"]]
        slug = client.search("count with progress", dcc_type="python")["hits"][0]["tool_slug"]
        assert client.describe(slug)["tool"]["name"] == "probe__count_up"
        progress = []
        assert client.call(slug, {"steps": 3}, progress.append)["output"]["success"]
        assert progress[-1] == {"current": 3, "total": 3, "message": "Step 3"}
        assert client.call("execute_python", {"code": "result = b'\\x00'"})["output"] == b"\x00"
        with pytest.raises(BusError, match="It takes text") as refusal:
            client.call("echo", {"text": 5})
        assert (refusal.value.kind, refusal.value.started) == ("invalid-params", False)
    assert "bus" in [row["via"] for row in bus.get("/v1/debug/calls")["calls"]]


def test_a_progress_callback_that_raises_ends_only_its_own_call(bus):
    async def both():
        async with AsyncClient() as client:
            calls = [client.call("count_apart", {"steps": 20}, report) for report in (lambda _: 1 / 0, len)]
            return await asyncio.gather(*calls, return_exceptions=True)

    broken, sound = asyncio.run(both())
    assert (type(broken), sound["output"]["success"]) == (ZeroDivisionError, True)


def test_a_client_hears_heartbeats_and_events(bus):
    with Client() as listener, Client() as speaker:
        listener.subscribe("heartbeat")
        assert listener.next_event(10).sender == bus.host.id
        listener.subscribe("job.", "studio.")
        job_id = speaker.call("count_async", {"steps": 1})["output"]["job_id"]
        events = iter(lambda: listener.next_event(10), None)
        assert next(each for each in events if each.data.get("status") == "completed").data["job_id"] == job_id
        assert speaker.publish("studio.saved", {"shot": 7})
        assert next(each for each in events if each.topic == "studio.saved").data == {"shot": 7}


class LoopWithoutReaders(asyncio.SelectorEventLoop):
    """Like the default loop on Windows."""

    def add_reader(self, *_):
        raise NotImplementedError

    remove_reader = add_reader


@pytest.mark.parametrize("loop", [asyncio.SelectorEventLoop, LoopWithoutReaders])
def test_the_asyncio_client_carries_many_calls_and_cancels(bus, loop):
    async def script():
        async with AsyncClient() as client:
            answers = await asyncio.gather(*(client.call("echo", {"text": str(n)}) for n in range(100)))
            assert [each["output"]["context"]["text"] for each in answers] == [str(n) for n in range(100)]
            begun = asyncio.Event()
            endless = asyncio.ensure_future(client.call("count_up", {"steps": 10**6}, lambda _: begun.set()))
            await begun.wait()
            endless.cancel()
            assert (await client.call("echo", {"text": "free"}, timeout_secs=10))["output"]["success"]
            await client.subscribe("heartbeat")
            assert (await client.next_event()).topic == "heartbeat"

    with asyncio.Runner(loop_factory=loop) as runner:
        runner.run(script())


def test_a_node_written_from_the_protocol_document_serves_a_tool(bus):
    name = str(uuid.uuid4())
    tool = {"name": "shout", "description": "Upper-case a text.", "input_schema": {"required": ["text"]}}
    with RawNode(bus) as node, ThreadPoolExecutor() as pool:
        node.send("hello", {"role": "host", "dcc": "toy", "tools": [tool]}, peer=name)
        assert node.receive("hello")[1]["epoch"] == bus.endpoint()["epoch"]
        request = {"tool_slug": f"toy.{name[:8]}.shout", "arguments": {"text": "hi"}}
        answer = pool.submit(bus.post, "/v1/call", request)
        call_id, call = node.receive("call")
        node.send("progress", {}, call_id)
        node.send("reply", {"result": {"output": call["params"]["arguments"]["text"].upper()}}, call_id)
        assert answer.result()[1]["output"] == "HI"
        assert node.receive("ack")[1] == {"ids": [call_id]}

        node.send("heartbeat", {"scene": "toy.scene"})
        answer = pool.submit(bus.post, "/v1/call", request)
        node.send("reply", {"result": "not a map"}, node.receive("call")[0])
        assert answer.result()[1]["error"]["kind"] == "backend-error"
        node.send("goodbye", {"exited": True})
        wait_for(lambda: len(bus.instances()) == 1)


def test_a_hello_that_was_overtaken_is_not_believed(bus):
    name = str(uuid.uuid4())
    with RawNode(bus) as later, RawNode(bus) as earlier, RawNode(bus) as last:
        later.send("hello", {"role": "host", "dcc": "toy", "attempt": 2}, peer=name)
        later.receive("hello")
        earlier.send("hello", {"role": "host", "dcc": "toy", "attempt": 1}, peer=name)
        assert "overtaken" in earlier.receive("goodbye")[1]["error"]["message"]
        last.send("hello", {"role": "host", "dcc": "toy", "attempt": 3}, peer=name)
        last.receive("hello")
        last.send("goodbye", {"exited": True})
        wait_for(lambda: len(bus.instances()) == 1)


@pytest.mark.parametrize(
    ("frames", "named"),
    [
        ([b"junk"], "2 frames"),
        ([b"junk", b""], "msgpack array"),
        ([msgpack.packb([1, "call", "gateway", "1"]), b"\x80"], "Say hello first"),
        ([msgpack.packb([1, "hello", "someone", ""]), b"\xc1"], "cannot be read"),
        ([msgpack.packb([1, "hello", "someone", ""]), msgpack.packb({"role": "host"})], "`dcc`"),
        ([msgpack.packb([0, "hello", "old-host", ""]), b"\x80"], "protocol 0 and the daemon speaks 1. Run `pip"),
    ],
)
def test_malformed_frames_get_a_clear_goodbye_and_the_rest_carry_on(bus, frames, named):
    with RawNode(bus) as node:
        node.socket.send_multipart(frames)
        assert named in node.receive("goodbye")[1]["error"]["message"]
    assert bus.host.call("echo", text="a")["success"]


def test_a_host_with_an_older_protocol_logs_both_versions_and_the_cure(bus):
    code = "import dcc_bus.wire, dcc_mcp_core; dcc_bus.wire.VERSION = 0; dcc_mcp_core.attach().serve_forever()"
    process = bus.spawn(sys.executable, "-c", code)
    expected = "speaks bus protocol 0 and the daemon speaks 1. Run `pip install --upgrade`"
    wait_for(lambda: f"Cannot join the bus. This node {expected}" in (bus.folder / "output.log").read_text())
    process.kill()


def test_tcp_refuses_a_key_that_it_does_not_know(stack):
    stack.start_daemon("--bus-transport", "tcp")
    public, secret = zmq.curve_keypair()
    with RawNode(stack, public_key=public.decode(), secret_key=secret.decode()) as node:
        assert node.monitor.poll(10_000)


def test_a_home_too_long_for_a_socket_uses_tcp(stack):
    stack.home = stack.folder / ("long" * 30)
    stack.env["DCC_MCP_HOME"] = str(stack.home)
    assert stack.start_host().call("echo", text="a")["success"]
    assert stack.endpoint()["bus"]["address"].startswith("tcp")


def test_plain_python_is_served_by_a_thread_until_it_shuts_down(stack):
    code = "import time, dcc_mcp_core as core; assert core.attach('tool') is core.attach(); time.sleep(100)"
    host = stack.start_script(code)
    assert host.call("count_up", steps=1)["context"]["on_main_thread"] is False
    host.call("execute_python", code="import dcc_mcp_core; dcc_mcp_core.attach().shutdown()")
    wait_for(lambda: not stack.instances())
    assert host.post("echo", {"text": "a"})[1]["error"]["previous_status"] == "exited"


@pytest.mark.skipif("DCC_TEST_PYTHON37" not in os.environ, reason="Set DCC_TEST_PYTHON37, as .ci/run does")
@pytest.mark.parametrize("transport", ["auto", "tcp"])
def test_a_host_and_a_client_on_python_37_need_only_pyzmq_and_msgpack(stack, transport):
    python = os.environ["DCC_TEST_PYTHON37"]
    path = os.pathsep.join(str(ROOT / folder) for folder in ("bus", "skills", "nodes", "bridges"))
    stack.start_daemon("--bus-transport", transport)
    host = stack.start_script("import dcc_mcp_core; dcc_mcp_core.attach().serve_forever()", python, PYTHONPATH=path)
    assert host.row()["version"].startswith("3.7.")
    for tool in ("count_up", "count_apart", "count_in_steps"):
        assert host.call(tool, steps=2)["message"] == "Counted to 2"
    assert host.call("execute_python", code="1 / 0")["error"] == "ZeroDivisionError"

    stack.kill_daemon()  # This interpreter cannot run a daemon, so it must start the recorded one.
    host.wait_until("available")
    script = f"""if True:
        import asyncio, pathlib
        from dcc_bus.client import AsyncClient, Client
        async def main():
            async with AsyncClient() as client:
                return await client.call("echo", {{"text": "b"}})
        with Client() as client:
            answers = client.call("echo", {{"text": "a"}}), asyncio.run(main())
        print(*(answer["output"]["context"]["text"] for answer in answers))
        for folder in ("nodes/dcc_nodes/host", "skills/dcc_skills/library", "bridges/dcc_mcp_core"):
            for file in pathlib.Path({str(ROOT)!r}, folder).rglob("*.py"):
                compile(file.read_bytes(), str(file), "exec")
    """
    process = stack.run(python, "-c", script, PYTHONPATH=path)
    assert (process.stdout, process.stderr) == ("a b\n", "")
