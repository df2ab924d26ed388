"""Machines for tests: Linux network namespaces on a bridge that has a namespace of its own, and no route out.

with Network() as network:                 # Skips the test, unless it runs as root on Linux.
    server, desk = network.machine(), network.machine(delay_ms=20)
    stack = server.stack()                 # A harness Stack whose processes and requests are on that machine.
    desk.stack().cli("list", "--base-url", f"http://{server.address}:{stack.port}")
    subprocess.run(desk.command("ip", "address"))
    with desk.inside():                    # Sockets that this thread opens meanwhile are that machine's.
        ...
    desk.lose(5)                           # Percent of packets, each way.
    desk.throttle(2000)                    # Kilobits a second, each way.
    with desk.partitioned():
        ...
    desk.hide(stack.folder)                # That machine sees an empty folder of its own there.

A namespace is known by the process that holds it, which ends when its input closes. So parallel tests share no name,
and even a test run that is killed leaves no interface or mount behind.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from harness import Stack, wait_for

SUBNET = "10.77.0"
CLONE_NEWNET = 0x40000000


class Namespace:
    """Its own interfaces, mounts and host name."""

    def __init__(self, name):
        self.name = name
        script = f"hostname {name} && ip link set lo up && echo ready && exec cat"
        command = ["unshare", "--net", "--mount", "--uts", "sh", "-c", script]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline() == b"ready\n", "No namespace could be made"
        self.pid = self._holder.pid

    def command(self, *command, cwd=None):
        """The command line that runs this one here. The process keeps its pid."""
        enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts"]
        return [*enter, "env", f"--chdir={cwd or os.getcwd()}", *map(str, command)]

    def shell(self, script):
        done = subprocess.run(self.command("sh", "-ec", script), capture_output=True, text=True, timeout=30)
        assert done.returncode == 0, (script, done.stderr)
        return done.stdout

    @contextmanager
    def inside(self):
        def enter(namespace):
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "setns failed")

        with open("/proc/thread-self/ns/net") as before, open(f"/proc/{self.pid}/ns/net") as here:
            enter(here)
            try:
                yield
            finally:
                enter(before)

    def close(self):
        """End whatever was started here, detached daemons included."""
        mine = os.readlink(f"/proc/{self.pid}/ns/net")
        for pid in set(psutil.pids()) - {os.getpid(), self.pid}:
            with suppress(OSError, psutil.Error):
                if os.readlink(f"/proc/{pid}/ns/net") == mine:
                    psutil.Process(pid).kill()
        self._holder.kill()
        self._holder.communicate()


class Machine(Namespace):
    def __init__(self, network, number):
        super().__init__(f"machine{number}")
        self.address, self.port = f"{SUBNET}.{number}", f"port{number}"
        self._network, self._switch = network, network.switch

    def stack(self, **env):
        return self._network.cleanup.enter_context(MachineStack(self, **env))

    def hide(self, folder):
        self.shell(f"mount -t tmpfs hidden '{folder}'")

    def lose(self, percent):
        """Drop this share of the packets, each way. The switch drops them, so the sender is not told."""
        table = f"netdev {self.port}"
        rules = f"add table {table}; delete table {table}; add table {table};"
        for hook in ("ingress", "egress") if percent else ():
            rules += f"add chain {table} on_{hook} {{ type filter hook {hook} device {self.port} priority 0; }};"
            rules += f"add rule {table} on_{hook} meta protocol ip numgen random mod 100 <= {percent - 1} drop;"
        self._switch.shell(f"nft '{rules}'")

    def throttle(self, kilobits):
        for namespace, device in ((self, "eth0"), (self._switch, self.port)):
            namespace.shell(f"tc qdisc replace dev {device} root tbf rate {kilobits}kbit burst 16k latency 200ms")

    def cut(self):
        """Drop every packet, silently, until `heal`."""
        self.lose(100)

    def heal(self):
        self.lose(0)

    @contextmanager
    def partitioned(self):
        self.cut()
        try:
            yield
        finally:
            self.heal()


class MachineStack(Stack):
    def __init__(self, machine, **env):
        super().__init__(**env)
        self.machine = machine

    def spawn(self, *command, **env):
        return super().spawn(*self.machine.command(*command), **env)

    def run(self, *command, **options):
        return super().run(*self.machine.command(*command, cwd=self.folder), **options)

    def connect(self, timeout=60):
        connection = super().connect(timeout)
        with self.machine.inside():
            connection.connect()
        return connection


class Network:
    def __enter__(self):
        if sys.platform != "linux" or os.geteuid() != 0:
            pytest.skip("Network namespaces need root on Linux")
        self.cleanup, self._count = ExitStack(), 0
        self.switch = Namespace("switch")
        self.cleanup.callback(self.switch.close)
        self.switch.shell("ip link add lan up type bridge mcast_snooping 0")
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def machine(self, delay_ms=0, jitter_ms=0):
        """Add a machine. Its packets are delayed each way, so a round trip takes twice as long."""
        self._count += 1
        machine = Machine(self, self._count)
        self.cleanup.callback(machine.close)
        bridge = self._delay_line(delay_ms, jitter_ms) if delay_ms else "lan"
        self.switch.shell(f"ip link add {machine.port} up master {bridge} type veth peer eth0 netns {machine.pid}")
        machine.shell(
            f"ip address add {machine.address}/24 dev eth0; ip link set eth0 up; ip route add 224.0.0.0/4 dev eth0"
        )
        return machine

    def _delay_line(self, delay_ms, jitter_ms):
        """Return a bridge that reaches the main one through wirefilter, since not every kernel has netem."""
        bridge, near, far = (f"{name}{self._count}" for name in ("slow", "near", "far"))
        hub = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="vde"))) / "hub"
        self.switch.shell(
            f"ip link add {bridge} up type bridge mcast_snooping 0;"
            f"ip tuntap add {near} mode tap; ip link set {near} up master {bridge};"
            f"ip tuntap add {far} mode tap; ip link set {far} up master lan"
        )
        self._keep("vde_switch", "--hub", "--tap", near, "--sock", hub)
        wait_for((hub / "ctl").exists, "the hub")
        self._keep("wirefilter", "-v", f"{hub}:tap://{far}", "-d", f"{delay_ms}+{jitter_ms}")
        wait_for(lambda: "LOWER_UP" in self.switch.shell(f"ip link show {far}"), "the delay line")
        return bridge

    def _keep(self, *command):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(self.switch.command(*command), stdin=subprocess.PIPE, **quiet)
        self.cleanup.callback(process.communicate)
        self.cleanup.callback(process.kill)
