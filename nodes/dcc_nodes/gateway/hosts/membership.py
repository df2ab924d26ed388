"""Hosts joining, losing their link, coming back and dying, and what each means for their calls."""

from __future__ import annotations

import asyncio
import logging
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import compress

import msgspec

from dcc_bus.errors import UNKNOWN, BusError
from dcc_bus.home import machine_id
from dcc_nodes import limits, masking
from dcc_nodes.gateway.access.policy import Policy
from dcc_nodes.gateway.calls import planning
from dcc_nodes.gateway.calls.dispatch import Dispatcher
from dcc_nodes.gateway.calls.queue import Call
from dcc_nodes.gateway.hosts import remote
from dcc_nodes.gateway.hosts.instance import (
    Heartbeat,
    Held,
    Hello,
    Instance,
    Remembered,
    Remote,
    offline,
    process_start,
)
from dcc_nodes.gateway.hosts.registry import Registry
from dcc_nodes.gateway.record import Origin, Record, Step
from dcc_nodes.gateway.requests import Json
from dcc_nodes.gateway.skills.catalog import Announced, Catalog, Toolset
from dcc_nodes.gateway.store import Store
from dcc_skills.model import Skill

log = logging.getLogger(__name__)

PROBE_TIMEOUT_SECS = 2
SOURCE_TURN_SECS = 2  # How long one host has to send a skill's files, before another that has them is asked too.
MAX_SOURCE_WAIT_SECS = 10  # So that no host can keep others waiting by taking turn after turn.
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
        self._behind: set[Instance] = set()  # Hosts with something to tell or acknowledge at the next tick.
        self._departed_keys: dict[str, str] = {}  # By short id. A slug that callers still hold stays its machine's.
        self._reading: dict[str, tuple[asyncio.Future[None], float]] = {}  # By digest, each with the end of its turn.

    def restore(self) -> None:
        """Expect the last daemon's hosts back. Until they are, each still makes a vague target ambiguous."""
        known = [Instance(msgspec.msgpack.decode(stored, type=Remembered)) for stored in self._store.instances()]
        by_id = {host.id: host for host in known}
        for host in known:
            if host.left:
                self._registry.note_departure(host, host.left[0])
                self._departed_keys[host.short] = host.key
            else:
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
        key = far.key if far else ""
        if key != (host.key if host else self._departed_keys.get(name[:8], key)):
            raise BusError("policy-denied", "A host with another key has this name.")
        if host is None:
            host = Instance(Remembered(name, hello, remote=far))
            self._registry.add(host)
        elif hello.attempt < host.hello.attempt:  # Its list of calls is out of date, and would mislead.
            raise BusError("link-lost", "This hello was overtaken by a later one.")
        if (hello.skills, hello.tools) != (host.hello.skills, host.hello.tools):
            host.toolset = None
        host.hello, host.remote, host.linked, host.heard_at = hello, far, True, time.monotonic()
        if hello.pid and hello.machine == self._machine:
            host.process_started = process_start(hello.pid) or 0.0  # It may have died since it spoke.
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
            self.catalogue(host)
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
        now = time.monotonic()
        for host in list(self._registry.hosts.values()):
            # A child process can hold a dead host's socket open, so silence is a reason to look too.
            if not host.linked or now - host.heard_at > (0.5 if host.queue.held else limits.SILENT_AFTER_SECS):
                self._check(host)
            if host.unacknowledged or host.loaded_quietly:
                self._behind.add(host)
        if self._behind:
            self._loop.call_soon(self._catch_up, list(self._behind))
            self._behind.clear()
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
        if host.published_scene != host.scene_version():
            self._behind.add(host)
        if has_moved:  # A successor is known by its scene.
            self.remember(host)
        if heartbeat.skills is not None:
            host.hello.skills, host.hello.tools = heartbeat.skills, heartbeat.tools or []
            self.catalogue(host)

    def catalogue(self, host: Instance) -> asyncio.Task[None]:
        if host.cataloguing is not None:
            host.cataloguing.cancel()
        host.cataloguing = self._loop.create_task(self._catalogue(host))
        return host.cataloguing

    async def rescan(self, host: Instance) -> None:
        await self._take_announcement(host, limits.CALL_TIMEOUT_SECS)
        self.catalogue(host)
        while host.cataloguing is not None and not host.cataloguing.done():  # A later one may take its place.
            await asyncio.wait([host.cataloguing])

    async def probe(self, host: Instance, skills: Iterable[Skill], timeout: float = PROBE_TIMEOUT_SECS) -> None:
        """Learn which of the skills' requirements the host lacks. If it does not say, its last answer stands."""
        toolset, wanted = host.toolset, list({each for skill in skills for each in skill.requirements})
        if toolset is not None and wanted:
            with suppress(BusError, msgspec.ValidationError):
                params = {"requirements": [(each.kind, each.name) for each in wanted]}
                answers = msgspec.convert((await self._ask(host, "lacks", params, timeout)).get("lacks"), list[bool])
                toolset.lacking[host] = toolset.lacking.get(host, set()).difference(wanted) | {
                    *compress(wanted, answers)
                }

    async def _take_announcement(self, host: Instance, timeout: float) -> None:
        try:
            found = msgspec.convert(await self._ask(host, "rescan", {}, timeout), Heartbeat)
        except msgspec.ValidationError as error:
            raise BusError("backend-error", f"The host's list of skills cannot be read: {error}") from None
        host.hello.skills = found.skills or []
        if found.tools is not None:
            host.hello.tools = found.tools

    async def _catalogue(self, host: Instance) -> None:
        try:
            if any(not skill.digest for skill in host.hello.skills):
                await self._take_announcement(host, limits.JOB_TIMEOUT_SECS)
            skills, toolset, patient_until = host.hello.skills, None, time.monotonic() + MAX_SOURCE_WAIT_SECS
            while toolset is None:
                skills, toolset = await self._read_skills(host, skills, patient_until)
        except BusError as error:
            log.warning("Cannot get the skills of %s: %s", host.target.display_id, error.message)
            if not host.linked:
                host.toolset = None  # Or its next hello would take the old one for current.
            return
        known = set(host.toolset.problems if host.toolset else ())
        paths = {skill.digest: skill.path for skill in reversed(skills)}
        host.toolset, host.folders = toolset, {name: paths.get(digest, "") for name, digest in toolset.digests.items()}
        host.loaded = {name: groups for name, groups in host.loaded.items() if name in toolset.skills}
        for problem, text in zip(toolset.problems, host.skill_problems(), strict=True):
            if problem not in known:
                log.warning("A skill has a problem: %s", text)
        self._registry.changed("instance.ready", host)
        self._resume_jobs(host)
        await self.probe(host, toolset.skills.values(), limits.JOB_TIMEOUT_SECS)

    async def _read_skills(
        self, host: Instance, skills: list[Announced], patient_until: float
    ) -> tuple[list[Announced], Toolset | None]:
        """After a restart, hundreds of hosts announce the same files at once. One of them sends them."""
        missing, now = self._catalog.missing(skills), time.monotonic()
        for done, until in filter(None, map(self._reading.get, missing)):
            if now < min(until, patient_until):
                await asyncio.wait([done], timeout=until - now)
                return skills, None
        turn = self._loop.create_future(), now + SOURCE_TURN_SECS
        self._reading |= dict.fromkeys(missing, turn)
        try:
            sources = await self._ask(host, "sources", {"digests": missing}) if missing else {}
            if host.remote is None:
                sources = dict.fromkeys(missing) | sources
            else:
                sources = remote.proven(sources, missing)
                if unproven := set(missing) - sources.keys():
                    log.warning("%s did not send the files of %s skills", host.target.display_id, len(unproven))
                    skills = [skill for skill in skills if skill.digest not in unproven]
            running = {host.folders[name]: skill for name, skill in host.toolset.skills.items()} if host.toolset else {}
            return skills, await self._catalog.toolset(host.dcc, skills, sources, host.hello.tools, running)
        finally:
            turn[0].set_result(None)
            self._reading = {digest: other for digest, other in self._reading.items() if other is not turn}

    async def _ask(self, host: Instance, method: str, params: Json, timeout: float = limits.JOB_TIMEOUT_SECS) -> Json:
        """Out of turn, or a long job would hide its host's tools, and apart from the main thread, as a disk is slow."""
        return await self._dispatcher.ask(host, method, params | {"affinity": "any"}, timeout, out_of_turn=True)

    def _catch_up(self, hosts: list[Instance]) -> None:
        """What calls change is told once a tick, and for one host in a turn of the loop, so that no call waits."""
        host = hosts.pop()
        if hosts:
            self._loop.call_soon(self._catch_up, hosts)
        if host.left:
            return
        self._dispatcher.acknowledge(host)
        if host.loaded_quietly:
            host.loaded_quietly = False
            self.remember(host)
            self._registry.changed("instance.skills", host)
        if host.published_scene != host.scene_version():
            host.published_scene = host.scene_version()
            self._registry.publish("scene.changed", host.candidate())

    def _check(self, host: Instance) -> None:
        if self._registry.get(host.id) is not host:
            return
        away = time.monotonic() - host.heard_at
        if host.has_died():
            self.depart(host, "host-died")
        elif not host.linked and host.process_started is None and away > limits.FORGET_REMOTE_SECS:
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
        self._departed_keys[host.short] = host.key
        if len(self._departed_keys) > limits.MAX_DEPARTED:
            del self._departed_keys[next(iter(self._departed_keys))]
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
        doubtful = record.started_at is not None or (call.params is None and host.process_started is None)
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
