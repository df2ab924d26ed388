"""Hosts joining, losing their link, coming back and dying, and what each means for their calls."""

from __future__ import annotations

import asyncio
import logging
import re
import time

import msgspec

from dcc_bus.errors import UNKNOWN, BusError
from dcc_bus.home import machine_id
from dcc_nodes import limits, masking
from dcc_nodes.gateway.access.policy import Policy
from dcc_nodes.gateway.calls import planning
from dcc_nodes.gateway.calls.dispatch import Dispatcher
from dcc_nodes.gateway.calls.queue import Call
from dcc_nodes.gateway.hosts.instance import (
    Heartbeat,
    Held,
    Hello,
    Instance,
    Remembered,
    Remote,
    offline,
)
from dcc_nodes.gateway.hosts.registry import Registry
from dcc_nodes.gateway.record import Origin, Record, Step
from dcc_nodes.gateway.skills.catalog import Catalog
from dcc_nodes.gateway.skills.reading import SkillReader
from dcc_nodes.gateway.store import Store
from dcc_nodes.supervisor.processes import Identity, identify

log = logging.getLogger(__name__)

CATCH_UP_SECS = 0.24  # Just under a tick.
DEATH_CHECKS_SECS = (0, 0.02, 0.1)  # A process closes its sockets a moment before it ends.
_INSTANCE_ID = re.compile(r"[a-z0-9]{8}[a-z0-9-]{0,56}")
_EARLIER_DAEMON = Origin("earlier-daemon", "owner")


class Membership:
    def __init__(
        self, registry: Registry, catalog: Catalog, dispatcher: Dispatcher, store: Store, policy: Policy
    ) -> None:
        self._registry = registry
        self._catalog = catalog
        self._dispatcher = dispatcher
        self._store = store
        self._policy = policy
        self._machine = machine_id()
        self._loop = asyncio.get_running_loop()
        self._homeless: list[Call] = []  # Jobs that wait for a successor to their dead host.
        self.skills = SkillReader(registry, catalog, dispatcher, self._resume_jobs)

    def restore(self) -> None:
        """Expect the last daemon's hosts back. Until they are, each still makes a vague target ambiguous."""
        known = [Instance(msgspec.msgpack.decode(stored, type=Remembered)) for stored in self._store.instances()]
        by_id = {host.id: host for host in known}
        for host in known:
            if host.left:
                self._registry.note_departure(host, host.left[0])
            else:
                host.process = host.process or self._process_of(host.hello)  # Older state files lack it.
                self._registry.add(host)
        for record in self._store.unfinished():
            target = record.target
            host = by_id.get(target.instance_id) or Instance(
                Remembered(target.instance_id, Hello(dcc=target.dcc_type), left=("host-died", time.time()))
            )
            self._adopt(record, host)
            if host.left:
                self._end_calls(host, host.left[0])
        self.check()

    def hello(self, name: str, hello: Hello, far: Remote | None = None) -> Instance:
        """Admit a host, or raise `BusError`. Follow it with `resume` once the host has been welcomed."""
        hello.metadata = {key: masking.mask_text(text, len(text)) for key, text in hello.metadata.items()}
        host = self._registry.hosts.get(name[:8])
        if not _INSTANCE_ID.fullmatch(name) or (host is not None and (host.id, host.dcc) != (name, hello.dcc)):
            raise BusError("bad-request", f"A host's name is a new lower-case UUID, not {name!r}.")
        if not self._registry.may_take(name, far.key if far else ""):
            raise BusError("policy-denied", "A host with another key has this name.")
        if host is None:
            host = Instance(Remembered(name, hello, remote=far))
            self._registry.add(host)
        elif hello.attempt < host.hello.attempt:  # Its list of calls is out of date, and would mislead.
            raise BusError("link-lost", "This hello was overtaken by a later one.")
        if (hello.skills, hello.tools) != (host.hello.skills, host.hello.tools):
            host.toolset = None
        host.hello, host.remote, host.linked, host.heard_at = hello, far, True, time.monotonic()
        host.process = self._process_of(hello)
        host.beat(hello)
        self.remember(host)
        return host

    def resume(self, host: Instance) -> None:
        """Settle the calls that were out when the link dropped. The host lists each that it ever started."""
        listed = {held.id: held for held in host.hello.calls}
        host.linked = False  # Nothing new is sent until the old is settled.
        for call in reversed(list(host.queue.held.values())):
            if listed.pop(call.record.id, None) is None:
                self._take_back(call)
                continue
            call.keep, call.record.started_at = True, call.record.started_at or time.time()
            if call.stop is not None:
                self._dispatcher.send_cancel(call)
        for held in listed.values():
            self._adopt_stray(held, host)
        host.linked = True
        where = f"on {host.remote.name}" if host.remote else f"pid {host.hello.pid}"
        log.info("%s joined (%s)", host.target.display_id, where)
        self._registry.changed("instance.joined", host)
        if host.toolset is None:
            self.skills.catalogue(host)
        else:
            self._resume_jobs(host)
        self._dispatcher.feed(host)

    def goodbye(self, host: Instance, exited: bool) -> None:
        host.linked, host.heard_at = False, time.monotonic()
        if exited:
            self.depart(host, "exited")
            return
        self._registry.changed("instance.unreachable", host)
        for delay in DEATH_CHECKS_SECS:
            self._loop.call_later(delay, self._check, host)

    def check(self) -> None:
        now, behind = time.monotonic(), []
        for host in list(self._registry.hosts.values()):
            # A child process can hold a dead host's socket open, so silence is a reason to look too.
            if not host.linked or now - host.heard_at > (0.5 if host.queue.held else limits.SILENT_AFTER_SECS):
                self._check(host)
            if host.unacknowledged or host.loaded_quietly or host.scene_has_changed:
                behind.append(host)
        # All at once, the hosts of a busy studio would hold up every call for tens of milliseconds.
        for place, host in enumerate(behind):
            self._loop.call_later(place * CATCH_UP_SECS / max(len(behind), 100), self._catch_up, host)
        for call in self._homeless:
            if not call.done and call.host.left and time.time() - call.host.left[1] > limits.REQUEUE_SECS:
                self._dispatcher.finish(call, error=offline(call.host.target, "host-died", UNKNOWN))
        self._homeless = [call for call in self._homeless if not call.done]

    def remember(self, host: Instance) -> None:
        row = host.id, host.left and host.left[1], msgspec.msgpack.encode(host.remembered())
        self._store.write("INSERT OR REPLACE INTO instances VALUES (?, ?, ?)", row)

    def heartbeat(self, host: Instance, heartbeat: Heartbeat) -> None:
        has_moved = heartbeat.scene != host.state.scene
        host.beat(heartbeat)
        host.scene_has_changed = host.published_scene != host.scene_version()
        if has_moved:  # A successor is known by its scene.
            self.remember(host)
        if heartbeat.skills is not None:
            host.hello.skills, host.hello.tools = heartbeat.skills, heartbeat.tools or []
            self.skills.catalogue(host)

    def _process_of(self, hello: Hello) -> Identity | None:
        return identify(hello.pid) if hello.pid and hello.machine == self._machine else None

    def _catch_up(self, host: Instance) -> None:
        """What calls change is told once a tick, so that no call waits for it."""
        if host.left:
            return
        self._dispatcher.acknowledge(host)
        if host.loaded_quietly:
            host.loaded_quietly = False
            self.remember(host)
            self._registry.changed("instance.skills", host)
        host.scene_has_changed = False
        if host.published_scene != host.scene_version():
            host.published_scene = host.scene_version()
            self._registry.publish("scene.changed", host.candidate())

    def _check(self, host: Instance) -> None:
        if self._registry.get(host.id) is not host:
            return
        away = time.monotonic() - host.heard_at
        if host.has_died():
            self.depart(host, "host-died")
        elif not host.linked and host.process is None and away > limits.FORGET_REMOTE_SECS:
            self.depart(host, "heartbeat-timeout")
        elif not host.linked and away > limits.REJOIN_SECS:
            for call in host.queue:
                if call.record.job:
                    continue
                if call.sent_at is None or not call.keep:
                    self._dispatcher.finish(call, error=offline(host.target, "unreachable", call.started))
                for waiter in call.waiters:  # The call itself stays, for the host to report on.
                    if not waiter.done():
                        waiter.set_exception(offline(host.target, "unreachable", call.started))

    def depart(self, host: Instance, reason: str) -> None:
        log.info("%s left: %s", host.target.display_id, reason)
        host.linked, host.left = False, (reason, time.time() - (time.monotonic() - host.heard_at))
        if host.cataloguing is not None:
            host.cataloguing.cancel()
        self._registry.remove(host, reason)
        self._end_calls(host, reason)
        self.remember(host)

    def _end_calls(self, host: Instance, reason: str) -> None:
        for call in [*host.queue, *(call for call in self._homeless if call.host is host and not call.done)]:
            record = call.record
            requeue = (
                reason == "host-died" and host.hello.job_recovery == "requeue" and record.job and call.stop is None
            )
            if requeue and record.idempotent and planning.can_plan_again(call):
                host.queue.remove(call)
                record.ran_before |= bool(call.started)
                record.started_at = record.progress = call.sent_at = None
                if call not in self._homeless:
                    self._homeless.append(call)
                self._dispatcher.notify(call)
            else:
                self._dispatcher.finish(call, error=offline(host.target, reason, call.started))

    def _adopt(self, record: Record, host: Instance) -> None:
        """Take over a call that an earlier daemon may have sent."""
        call = Call(record, host, None)
        call.keep, call.sent_at = True, time.monotonic()
        if record.expires_at is not None:
            call.deadline = time.monotonic() + record.expires_at - time.time()
        if record.cancel_asked:
            call.stop, call.interrupted = BusError("cancelled", "The job was cancelled."), True
        host.queue.held[record.id] = call
        self._dispatcher.track(call)

    def _adopt_stray(self, held: Held, host: Instance) -> None:
        """The host has a call that is not awaited. Its outcome still belongs in the audit and under its request id."""
        if held.id in self._dispatcher.calls:
            return
        record = self._store.by_id(held.id)
        if record is None:
            if held.id.startswith(self._dispatcher.epoch):
                return  # Audited already; only the acknowledgement was lost.
            record = Record(held.id, _EARLIER_DAEMON, time.time(), [Step(held.tool)], host.target)
            record.lane = "worker" if held.affinity == "any" else "edit"
            if host.hello.clock is not None and held.deadline - host.hello.clock < limits.MAX_TIMEOUT_SECS:
                record.expires_at = time.time() + held.deadline - host.hello.clock
        elif record.target.instance_id != host.id:
            return  # Another host's call is not this one's to answer.
        elif record.error is None or record.error["kind"] != "instance-offline":
            return
        record.completed_at = record.error = None
        record.started_at = record.started_at or time.time()
        self._adopt(record, host)

    def _take_back(self, call: Call) -> None:
        """The host does not list this call, so it never started, or only read something."""
        host, record = call.host, call.record
        # After a power cut here, a host elsewhere may have forgotten a result that never reached the disk.
        doubtful = record.started_at is not None or (call.params is None and host.process is None)
        if doubtful and record.lane != "read":
            self._dispatcher.finish(call, error=offline(host.target, "unreachable", call.started))
            return
        record.started_at = call.sent_at = None
        call.paused = False
        if call.stop is not None:
            self._dispatcher.cancel(call, call.stop)
        elif call.params is not None and (call.waiters or record.job):
            host.queue.remove(call)
            host.queue.add(call, first=True)
        elif record.job and planning.can_plan_again(call):
            host.queue.remove(call)
            self._homeless.insert(0, call)
        else:
            message = "The link to the host was lost before the tool started. Repeat the call."
            self._dispatcher.finish(call, error=BusError("instance-offline", message, previous_status="unreachable"))

    def _resume_jobs(self, host: Instance) -> None:
        """Queue the jobs that wait for this host, or for one like the host that died under them."""
        for call in list(self._homeless):
            if call.done or not (call.host.id == host.id or self._succeeds(host, call.host)):
                continue
            self._homeless.remove(call)
            try:
                planning.plan_again(call, host, self._policy)
            except BusError as error:
                self._dispatcher.finish(call, error=error)
            else:
                self._dispatcher.requeue(call)

    def _succeeds(self, host: Instance, dead: Instance) -> bool:
        """A host that was open beside the dead one is somebody else's, even with the same scene."""
        same_work = (host.dcc, host.state.scene, host.hello.display_name) == (
            dead.dcc,
            dead.state.scene,
            dead.hello.display_name,
        )
        began_later = dead.left is not None and host.joined_at > dead.left[1]
        return same_work and host.key == dead.key and began_later and host.hello.job_recovery == "requeue"
