"""The real broker, gateway, state file and host node, on a simulated network and clock that a seed drives.

Each link keeps its order, as ZeroMQ's do. Everything else is up to the seed: which link moves next, when a write
reaches the disk or fails, when a link breaks and which end notices first, and when the daemon or a host dies.
"""

import asyncio
import gc
import random
import threading
import time
from collections import Counter, deque
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from dcc_bus import wire
from dcc_bus.broker import LOCAL, Broker
from dcc_bus.errors import BusError
from dcc_nodes import limits
from dcc_nodes.gateway.access.policy import Policy
from dcc_nodes.gateway.gateway import Gateway
from dcc_nodes.gateway.hosts import membership
from dcc_nodes.gateway.node import GatewayNode
from dcc_nodes.gateway.requests import Caller
from dcc_nodes.gateway.store import Store
from dcc_nodes.host import node
from dcc_nodes.host.application import Application
from dcc_nodes.host.node import HostNode
from dcc_nodes.supervisor.processes import Identity

STEPS = 2500
TOOLS = [
    {"name": "edit", "description": "Edit."},
    {"name": "read", "description": "Read.", "read_only": True},
    {"name": "work", "description": "Work on a thread of its own.", "affinity": "any"},
]


class SteppedThread(ThreadPoolExecutor):
    def __init__(self):
        super().__init__(1)
        self.pending = deque()

    def submit(self, function, *arguments):
        self.pending.append((Future(), function, arguments))
        return self.pending[-1][0]

    def step(self):
        if self.pending:
            future, function, arguments = self.pending.popleft()
            if future.set_running_or_notify_cancel():
                future.set_result(function(*arguments))


class Connection:
    def __init__(self, daemon, number):
        self.daemon, self.id = daemon, b"link%d" % number
        self.up, self.down = deque(), deque()
        self.broken = False
        self.speed = daemon.world.random.choice([1, 1, 1, 0.05])


class SimulatedLink:
    def __init__(self, world, name, introduce):
        self.world, self.name, self.introduce = world, name, introduce
        self.joined, self.problem, self.connection, self.attempt = False, None, None, 0
        self.down_until = 0

    def wake_on(self, _):
        pass

    def send(self, kind, message_id="", body=wire.EMPTY):
        if self.joined and not self.connection.broken:
            self.connection.up.append(wire.Message(kind, wire.GATEWAY, message_id, body))

    def receive(self):
        world, connection = self.world, self.connection
        if connection is None and world.now < self.down_until:
            return []
        if connection is None:
            self.connection = Connection(world.daemon, len(world.connections))
            world.connections.append(self.connection)
            self.attempt += 1
            hello = wire.pack(self.introduce() | {"attempt": self.attempt})
            self.connection.up.append(wire.Message(wire.HELLO, self.name, "", hello))
            return []
        messages = [connection.down.popleft() for _ in range(world.random.randint(0, len(connection.down)))]
        self.joined |= any(message.kind == wire.HELLO for message in messages)
        sent_away = any(message.kind == wire.GOODBYE for message in messages)
        if sent_away or (connection.broken and world.random.random() < 0.5):
            connection.broken, self.joined, self.connection = True, False, None
            messages.append(wire.Message(wire.GOODBYE, wire.GATEWAY, "", wire.EMPTY))
        return messages


class SimulatedHost:
    paused = False

    def __init__(self, world):
        self.world, self.pid = world, 1000 + len(world.hosts)
        self.alive, self.in_dialog = True, False
        facts = {"pid": self.pid, "tools": TOOLS, "undo": True, "job_recovery": "requeue"}
        self.node = HostNode(Application(), self, facts, lambda *arguments: SimulatedLink(world, *arguments))
        self.node.has_window = self.pid % 2 == 0
        self.workers = []

    def announcement(self):
        return {}

    changes = announcement

    def settle(self):
        pass

    def perform(self, work):
        if work.method == "batch":
            return {"results": [(yield from self.run(work.params["calls"][0]))]}
        return (yield from self.run(work.params))

    def run(self, call):
        arguments = call["arguments"]
        if call["tool"] != "read":
            self.world.applied[arguments["name"]] += 1
        for _ in range(arguments["steps"]):
            if call["tool"] != "work" and self.world.random.random() < 0.5:  # As `check_cancelled` does, mid-step.
                self.node.read()
            yield
        return {"output": {"name": arguments["name"]}}


class SimulatedDaemon:
    def __init__(self, world):
        self.world, self.broker, self.inbox = world, Broker(), deque()
        self.loop = asyncio.new_event_loop()
        self.loop.set_exception_handler(lambda _, context: self.dead or world.crashes.append(context))
        self.readers, self.writer, self.dead = SteppedThread(), SteppedThread(), False
        self.loop.set_default_executor(self.readers)
        self.within(self.start)

    def start(self):
        self.store = Store(self.world.path)
        self.store._thread = self.writer
        self.gateway = Gateway(f"e{self.world.random.getrandbits(40)}", "http://x:1", self.store, Policy(), self.send)
        self.node = GatewayNode(self.gateway)

    def within(self, action=lambda: None):
        self.loop.call_soon(action)
        self.loop.call_soon(self.loop.stop)
        self.loop.run_forever()

    def send(self, message):
        if not self.dead:
            self.route(self.broker.route(LOCAL, message))

    def route(self, deliveries):
        for link, message in deliveries:
            if link == LOCAL:
                self.inbox.append(message)
                self.loop.call_soon(lambda: self.node.receive(self.inbox.popleft()))
            elif not (connection := self.world.connections[int(link[4:])]).broken:
                connection.down.append(message)

    def kill(self):
        self.dead = True
        self.store._writer.close()
        self.store._reader.close()
        for task in asyncio.all_tasks(self.loop):
            task._log_destroy_pending = False
        self.loop.close()


class World:
    def __init__(self, seed, path):
        self.random, self.path = random.Random(seed), path
        self.now = 1_000_000.0
        self.hosts, self.connections, self.crashes = [], [], []
        self.applied = Counter()
        self.requests, self.open = {}, {}
        self.heard = {}  # For each request, what each attempt at it was told.
        self.jobs = {}
        self.disk_fills = seed % 2 == 1

    def new_thread(self, target, args, **_):
        [host] = [host for host in self.hosts if host.node is target.__self__]
        return SimpleNamespace(start=lambda: host.workers.append(lambda: target(*args)))

    def ask(self, name, method, params):
        async def attempt():
            caller = Caller("rest", self.random.randrange(4), interrupts=self.random.random() < 0.5)
            caller.job_after_secs = self.random.choice([None, None, 0.4])
            try:
                outcomes[position] = await self.daemon.gateway.request(method, params, caller)
            except BusError as error:
                outcomes[position] = error
            else:
                if "job_id" in outcomes[position].get("output", ()):
                    self.jobs[outcomes[position]["output"]["job_id"]] = name

        outcomes = self.heard.setdefault(name, [])
        position = len(outcomes)
        outcomes.append(None)  # Stays None for a caller that left, or whose daemon died.
        self.open[self.daemon.loop.create_task(attempt())] = name

    def call(self):
        name, pick = f"request-{len(self.requests)}", self.random.choice
        meta = {"timeout_secs": pick([0.05, 0.5, 5, 5]), "dcc.async": self.random.random() < 0.25}
        meta |= {"request_id": name} if self.random.random() < 0.7 else {}
        slug = f"python.{pick(self.hosts[-3:]).node.instance_id[:8]}.{pick(['edit', 'edit', 'read', 'work'])}"
        call = {"tool_slug": slug, "arguments": {"name": name, "steps": pick([0, 0, 3])}}
        self.requests[name] = pick([call, call, call, {"calls": [call], "atomic": True}]) | {"meta": meta}
        self.send(name)

    def send(self, name):
        self.ask(name, "call_batch" if "calls" in self.requests[name] else "call", self.requests[name])

    def repeat(self):
        names = [name for name, request in self.requests.items() if "request_id" in request["meta"]]
        if names:
            self.send(self.random.choice(names[-8:]))

    def leave(self):
        waiting = [task for task in self.open if not task.done()]
        if waiting:
            self.random.choice(waiting).cancel()

    def cancel_job(self):
        if self.jobs:
            job_id = self.random.choice(list(self.jobs)[-3:])
            self.ask(f"cancel {job_id}", "cancel_job", {"job_id": job_id})

    def deliver(self):
        daemon = self.daemon
        ready = [each for each in self.connections if each.daemon is daemon and (each.up or each.broken)]
        if ready:
            (connection,) = self.random.choices(ready, [each.speed for each in ready])
            if self.random.random() > connection.speed:
                return
            if connection.up:
                message = connection.up.popleft()
                daemon.route(daemon.broker.receive(connection.id, [wire.header(message), message.body]))
            else:
                daemon.route(daemon.broker.drop(connection.id))
                connection.daemon = None

    def run_host(self):
        host = self.random.choice([host for host in self.hosts if host.alive])
        if self.random.random() < (0.05 if host.in_dialog else 0.01):
            host.in_dialog = not host.in_dialog
        if host.workers and self.random.random() < 0.1:
            host.workers.pop(self.random.randrange(len(host.workers)))()
        host.node.read() if host.in_dialog else host.node.turn()

    def run_threads(self):
        self.random.choice([self.daemon.writer, self.daemon.writer, self.daemon.readers]).step()

    def pass_time(self):
        self.now += self.random.choice([0.001] * 30 + [0.02] * 20 + [0.3] * 3 + [4] * (self.random.random() < 0.3))

    def break_link(self, connection=None):
        if connection := connection or self.random.choice(self.hosts).node.link.connection:
            connection.broken = True
            for queue in (connection.up, connection.down):
                for _ in range(self.random.randint(0, len(queue))):
                    queue.pop()

    def cut_off_worker(self):
        """Lose the news that a tool has started on its thread, and keep the link down until its caller is answered."""
        for host in self.hosts:
            link = host.node.link
            if host.alive and host.workers and link.connection and link.connection.up:
                link.connection.up.clear()
                link.connection.broken, link.down_until = True, self.now + limits.REJOIN_SECS + 1

    def fill_or_free_disk(self):
        is_full = self.random.random() < 0.3 and self.disk_fills
        self.daemon.store._writer.execute(f"PRAGMA query_only = {int(is_full)}")

    def kill_daemon(self):
        self.daemon.kill()
        for connection in self.connections:
            connection.broken = True
        self.open.clear()
        self.daemon = SimulatedDaemon(self)

    def kill_host(self):
        host = self.random.choice([host for host in self.hosts if host.alive])
        for begun in host.workers:  # Their replies never leave.
            begun()
        host.alive = False
        self.break_link(host.node.link.connection)
        self.hosts.append(SimulatedHost(self))

    def run(self, steps, faults):
        weights = {self.deliver: 220, self.run_host: 260, self.run_threads: 200, self.pass_time: 60}
        if faults:
            weights |= {self.call: 30, self.repeat: 15, self.leave: 3, self.cancel_job: 3}
            weights |= {self.break_link: 6, self.kill_daemon: 2, self.kill_host: 0.5, self.fill_or_free_disk: 6}
            weights |= {self.cut_off_worker: 100}
        for action in self.random.choices(list(weights), list(weights.values()), k=steps):
            action()
            self.daemon.within()

    def settle(self):
        self.daemon.store._writer.execute("PRAGMA query_only = 0")
        for _ in range(40):
            self.run(200, faults=False)
            kept = any(host.node._kept for host in self.hosts if host.alive)
            if all(task.done() for task in self.open) and not self.daemon.gateway.dispatcher.calls and not kept:
                return
        callers = [name for task, name in self.open.items() if not task.done()]
        calls = [(call.record, call.host.linked) for call in self.daemon.gateway.dispatcher.calls.values()]
        pytest.fail(f"Callers that hang: {callers}. Calls that never end: {calls}. Results never dropped: {kept}.")


@pytest.fixture(scope="module", autouse=True)
def _collect_the_killed_daemons_tasks():
    """Here their complaints are filtered. In a later test they would not be."""
    yield
    gc.collect()


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(600 if metafunc.config.getoption("--long") else 60))


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_the_promises_hold_under_faults(seed, tmp_path, monkeypatch):
    world = World(seed, tmp_path / "state.db")
    for clock in ("monotonic", "time"):
        monkeypatch.setattr(time, clock, lambda: world.now)
    monkeypatch.setattr(membership, "identify", lambda pid: Identity(pid, "simulated"))
    monkeypatch.setattr(Identity, "lives", lambda process: world.hosts[process.pid - 1000].alive)
    monkeypatch.setattr(node, "threading", SimpleNamespace(Thread=world.new_thread, get_ident=threading.get_ident))
    world.daemon = SimulatedDaemon(world)
    for _ in range(2):
        world.hosts.append(SimulatedHost(world))

    world.run(STEPS, faults=True)
    world.settle()
    for job_id in world.jobs:
        world.ask(f"status {job_id}", "job", {"job_id": job_id})
    world.settle()

    assert not world.crashes
    assert not [task.exception() for task in world.open if not task.cancelled() and task.exception()]
    assert set(world.applied.values()) == {1}, "An edit ran twice"
    for name, request in world.requests.items():
        attempts = [truth for outcome in world.heard[name] for truth in final_word(world, outcome)]
        for outcome in attempts:
            if isinstance(outcome, dict):
                assert outcome == {"name": name}, "A reply reached the wrong caller"
        if not request.get("calls", [request])[0]["tool_slug"].endswith("read"):
            if any(isinstance(outcome, dict) or outcome is True for outcome in attempts):
                assert world.applied[name], f"{name} was reported to have run"
            if all(outcome is False for outcome in attempts):
                assert not world.applied[name], f"{name} ran after its caller was told that it had not"
    world.daemon.kill()


def output_of(result):
    return result["results"][0]["result"]["output"] if "results" in result else result


def final_word(world, outcome):
    """Return what one attempt came to know: the tool's output, or whether it started."""
    if isinstance(outcome, BusError):
        return [outcome.started]
    if outcome is None:
        return ["unknown"]
    if "job_id" not in outcome.get("output", ()):
        return [output_of(outcome.get("output", outcome))]
    job_id = outcome["output"]["job_id"]
    final = world.heard[f"status {job_id}"][0]
    if world.disk_fills and not isinstance(final, dict):  # What could not be stored died with its daemon.
        return ["unknown"]
    assert isinstance(final, dict), f"The job {job_id} was forgotten"
    assert final["completed_at"], f"The job {job_id} never ended"
    for answer in world.heard.get(f"cancel {job_id}", ()):
        if isinstance(answer, dict) and answer["status"] == "cancelled":
            assert final["status"] == "cancelled", "A cancelled job came back"
    return [output_of(final["result"]) if "result" in final else final["failure"]["started"]]
