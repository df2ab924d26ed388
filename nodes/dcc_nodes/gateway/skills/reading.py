"""Gets the skills that a host has announced into the catalog, asking it for the files that nobody has sent yet."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import compress

import msgspec

from dcc_bus.errors import BusError
from dcc_nodes import limits
from dcc_nodes.gateway.calls.dispatch import Dispatcher
from dcc_nodes.gateway.hosts import remote
from dcc_nodes.gateway.hosts.instance import Heartbeat, Instance
from dcc_nodes.gateway.hosts.registry import Registry
from dcc_nodes.gateway.requests import Json
from dcc_nodes.gateway.skills import first_skills
from dcc_nodes.gateway.skills.catalog import Announced, Catalog, Toolset
from dcc_skills.model import Skill

log = logging.getLogger(__name__)

PROBE_TIMEOUT_SECS = 2
SOURCE_TURN_SECS = 2  # How long one host has to send a skill's files, before another that has them is asked too.
MAX_SOURCE_WAIT_SECS = 10  # So that no host can keep others waiting by taking turn after turn.


class SkillReader:
    def __init__(
        self, registry: Registry, catalog: Catalog, dispatcher: Dispatcher, on_ready: Callable[[Instance], None]
    ) -> None:
        self._registry = registry
        self._catalog = catalog
        self._dispatcher = dispatcher
        self._on_ready = on_ready
        self._loop = asyncio.get_running_loop()
        self._reading: dict[str, tuple[asyncio.Future[None], float]] = {}  # By digest, each with the end of its turn.

    def catalogue(self, host: Instance) -> None:
        if host.cataloguing is not None:
            host.cataloguing.cancel()
        host.cataloguing = self._loop.create_task(self._catalogue(host))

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
        first_skills.load(host, toolset)
        self._registry.changed("instance.ready", host)
        self._on_ready(host)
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
