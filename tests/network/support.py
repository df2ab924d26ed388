"""A gateway on one machine, and desks that share no file with it."""

import json
import uuid

import zmq

from dcc_bus import enrolment
from harness import BIN, Host, wait_for
from raw_node import Frames

PORT = 9766


def output_of(done):
    assert done.returncode == 0, (done.stdout, done.stderr)
    return json.loads(done.stdout)


class Studio:
    def __init__(self, network):
        self.network, self.machine = network, network.machine()
        self.gateway = self.machine.stack()
        self.address = f"{self.machine.address}:{PORT}"
        self.start()

    def start(self):
        self.gateway.start_daemon("--bus-listen", self.address)

    def invite(self, name, *flags):
        return output_of(self.gateway.cli("node", "invite", name, *flags))["code"]

    def desk(self, name, *flags, **delay):
        """Return the stack of an enrolled machine."""
        machine = self.network.machine(**delay)
        desk = machine.stack()
        machine.hide(self.gateway.folder)
        self.machine.hide(desk.folder)
        desk.code = self.invite(name, *flags)
        assert output_of(desk.cli("node", "enrol", desk.code))["name"] == name
        return desk

    def serve(self, desk, **env):
        return self.join(desk.spawn(BIN / "dcc-mcp-server", "serve", "--app", "python", **env))

    def join(self, process):
        def ready():
            assert process.poll() is None, "The host exited"
            rows = [row for row in self.gateway.instances() if row["remote"] and row["dispatch"]["ready"]]
            return next((row for row in rows if row["remote"]["pid"] == process.pid), None)

        return Host(self.gateway, process, wait_for(ready, "the remote host", 60))


def keys_of(desk):
    return json.loads((desk.home / "daemon" / enrolment.JOINED).read_text())


class RawNode(Frames):
    """Written from docs/protocol.md, to say what our own node never would."""

    def __init__(self, machine, keys, routing_id=None):
        with machine.inside():  # The context's threads are born there, and make the connection.
            self.context = zmq.Context()
            self.socket = self.context.socket(zmq.DEALER)
        self.socket.linger, self.socket.rcvtimeo = 0, 20_000
        self.socket.curve_serverkey, self.socket.curve_publickey, self.socket.curve_secretkey = (
            bytes.fromhex(keys[name]) for name in ("server_key", "public_key", "secret_key")
        )
        if routing_id:
            self.socket.routing_id = routing_id
        self.socket.connect(f"tcp://{keys['addresses'][0]}")

    def hello(self, name=None, **facts):
        self.id = name or str(uuid.uuid4())
        self.send("hello", {"role": "host", "dcc": "raw", **facts}, peer=self.id)
        return self

    def join(self, **facts):
        self.hello(**facts).receive("hello")
        return self

    def refusal(self):
        return self.receive("goodbye")[1]["error"]

    def __exit__(self, *_):
        self.context.destroy(0)
