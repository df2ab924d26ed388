"""The hosts that are known, and which of them a request means. It never guesses."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from dcc_bus.errors import BusError
from dcc_nodes import limits
from dcc_nodes.gateway.hosts.instance import Instance, offline
from dcc_nodes.gateway.record import Target
from dcc_nodes.gateway.requests import Caller, Json, Selector
from dcc_skills.model import Skill, Tool

MIN_ID_PREFIX = 4

Listener = Callable[[str, Json], None]


class Departed(NamedTuple):
    target: Target
    reason: str
    key: str


class Registry:
    def __init__(self, hidden: Callable[[Instance, Tool], object]) -> None:
        self.hosts: dict[str, Instance] = {}  # By short id.
        self.generation = 0  # Goes up whenever the tools on offer change.
        self.listeners: list[Listener] = []
        self._hidden = hidden
        self._departed: dict[str, Departed] = {}  # By short id.
        self._change = asyncio.Event()

    def get(self, instance_id: str) -> Instance | None:
        host = self.hosts.get(instance_id[:8])
        return host if host is not None and host.id == instance_id else None

    def may_take(self, instance_id: str, key: str) -> bool:
        """A slug that callers still hold stays its machine's, also after the host has gone."""
        holder = self.hosts.get(instance_id[:8]) or self._departed.get(instance_id[:8])
        return holder is None or holder.key == key

    def add(self, host: Instance) -> None:
        self.hosts[host.short] = host
        self._departed.pop(host.short, None)

    def remove(self, host: Instance, reason: str) -> None:
        del self.hosts[host.short]
        self.note_departure(host, reason)
        self.changed("instance.left", host, reason=reason)

    def note_departure(self, host: Instance, reason: str) -> None:
        self._departed[host.short] = Departed(host.target, reason, host.key)
        if len(self._departed) > limits.MAX_DEPARTED:
            del self._departed[next(iter(self._departed))]

    def changed(self, topic: str, host: Instance, **facts: object) -> None:
        self.generation += 1
        self._change.set()
        self._change = asyncio.Event()
        self.publish(topic, host.candidate() | facts)

    def publish(self, topic: str, data: Json) -> None:
        for listener in list(self.listeners):
            listener(topic, data)

    def reached_by(self, caller: Caller) -> list[Instance]:
        """To a token, the hosts of other applications do not exist."""
        types = caller.grant.dcc_types
        return [host for host in self.hosts.values() if host.dcc in types] if types else list(self.hosts.values())

    def select(
        self, selector: Selector, caller: Caller, dcc: str | None = None, prefix: str | None = None
    ) -> list[Instance]:
        """Return the hosts that fit all that was said. Naming one that is not there is an error."""
        types = {name.lower() for name in (dcc, selector.dcc_type, selector.dcc, caller.dcc) if name}
        prefixes = [name.lower() for name in (prefix, selector.instance_id, caller.instance_id) if name]
        hosts = reached = self.reached_by(caller)
        for wanted in prefixes:
            if len(wanted) < MIN_ID_PREFIX:
                raise BusError(
                    "bad-request", f"Give at least {MIN_ID_PREFIX} characters of an instance id, not {wanted!r}."
                )
            if not any(host.id.startswith(wanted) for host in reached):
                raise self._absent(wanted, caller)
            hosts = [host for host in hosts if host.id.startswith(wanted)]
        hosts = [host for host in (hosts if prefixes else _unreserved(hosts)) if types <= {host.dcc}]
        if prefixes and not hosts:
            said = ", ".join([*types, *prefixes])
            raise BusError("unknown-slug", f"No one host fits all of: {said}.", candidates=self._candidates(caller))
        return hosts

    def one(self, selector: Selector, caller: Caller) -> Instance:
        hosts = self.select(selector, caller)
        if len(hosts) != 1:
            kind, candidates = "ambiguous" if hosts else "not-found", [host.candidate() for host in hosts]
            raise BusError(kind, f"{len(hosts)} hosts fit. Give one's whole instance id.", candidates=candidates)
        return hosts[0]

    async def settled(
        self,
        selector: Selector,
        caller: Caller,
        dcc: str | None = None,
        prefix: str | None = None,
        *,
        patience: float = 10,
    ) -> list[Instance]:
        """Like `select`, but give hosts that are joining, or coming back, a moment to do so."""
        began = time.monotonic()
        while True:
            hosts = self.select(selector, caller, dcc, prefix)
            now = time.monotonic()
            awaited = [host.heard_at + limits.REJOIN_SECS for host in hosts if host.toolset is None or not host.linked]
            until = min(max(awaited, default=now), began + patience)
            if until <= now:
                return hosts
            with suppress(TimeoutError):
                await asyncio.wait_for(self._change.wait(), until - now)

    def exact(self, slug: str, selector: Selector, caller: Caller) -> tuple[Instance, Tool] | None:
        """The usual case, without a search: a full slug of a host that is up."""
        dcc, _, rest = slug.partition(".")
        short, _, name = rest.partition(".")
        host = self.hosts.get(short)
        if host is None or host.toolset is None or not host.linked or host.dcc != dcc:
            return None
        if caller.dcc not in (None, dcc) or (caller.grant.dcc_types and dcc not in caller.grant.dcc_types):
            return None
        if selector.instance_id or selector.dcc_type or selector.dcc or caller.instance_id not in (None, host.id):
            return None
        tool = host.toolset.tools.get(name)
        return None if tool is None else (host, tool)

    async def offers(self, slug: str, selector: Selector, caller: Caller) -> list[tuple[Instance, Tool | None]]:
        """Return every host and tool that a slug could mean. A tool of None: that host's tools are not known yet."""
        *place, name = slug.strip().split(".")
        if len(place) > 2:
            raise BusError("unknown-slug", f"{slug!r} is not of the form <dcc>.<instance>.<tool>. Search for the tool.")
        hosts = await self.settled(selector, caller, *place)
        found: list[tuple[Instance, Tool | None]] = []
        for host in hosts:
            found += [(host, None)] if host.toolset is None else [(host, tool) for tool in host.toolset.named(name)]
        if not found:
            raise self.unknown_tool(slug, name, hosts)
        return found

    async def tool(self, slug: str, selector: Selector, caller: Caller) -> tuple[Instance, Tool]:
        found = await self.offers(slug, selector, caller)
        if len(found) > 1:  # What policy hides is no choice. If it hides them all, the first brings its refusal.
            found = [(host, tool) for host, tool in found if tool is None or not self._hidden(host, tool)] or found[:1]
        if len(found) > 1:
            name = slug.rpartition(".")[2]
            choices = [host.candidate() | {"tool_slug": host.slug(tool.name if tool else name)} for host, tool in found]
            listing = "; ".join(
                f"{choice['tool_slug']} (scene: {choice['scene'] or 'unsaved'})" for choice in choices[:20]
            )
            message = f"{slug!r} could mean {len(found)} tools, so nothing ran. Use one of: {listing}."
            raise BusError("ambiguous", message, candidates=choices)
        host, tool = found[0]
        if tool is None or not (host.linked or tool.served_by):
            raise not_ready(host)
        return host, tool

    async def hosts_with_skill(self, name: str, selector: Selector, caller: Caller) -> list[tuple[Instance, Skill]]:
        hosts = await self.settled(selector, caller)
        found = [(host, host.toolset.skills[name]) for host in hosts if host.toolset and name in host.toolset.skills]
        if found:
            return found
        for host in hosts:
            if host.toolset is None:
                raise not_ready(host)
        known = {tool.skill for host in hosts for tool in self._visible(host)}
        close = _closest(name, {skill: skill for skill in sorted(known)})
        broken = [problem for host in hosts for problem in host.skill_problems() if name in problem]
        advice = f"It could not be read: {broken[0]}" if broken else _suggest(close, hosts)
        raise BusError("not-found", f"No host has the skill {name!r}. {advice}", candidates=close)

    def _visible(self, host: Instance) -> list[Tool]:
        return [tool for tool in (host.toolset.tools.values() if host.toolset else ()) if not self._hidden(host, tool)]

    def _candidates(self, caller: Caller) -> list[Json]:
        return [host.candidate() for host in _unreserved(self.reached_by(caller))]

    def _absent(self, prefix: str, caller: Caller) -> BusError:
        for target, reason, _ in self._departed.values():
            if target.instance_id.startswith(prefix) and caller.grant.reaches(target.dcc_type):
                return offline(target, reason)
        message = f"No instance's id starts with {prefix!r}. Search again: a DCC gets a new id each time it starts."
        candidates = self._candidates(caller)
        return BusError("instance-offline", message, previous_status="never-registered", candidates=candidates)

    def unknown_tool(self, slug: str, name: str, hosts: list[Instance]) -> BusError:
        slugs: dict[str, str] = {}
        for host in hosts[:20]:
            for tool in self._visible(host):
                slugs[host.slug(tool.name)] = tool.name if "__" in name else tool.name.rpartition("__")[2]
        close = _closest(name, slugs)
        return BusError("unknown-slug", f"There is no tool {slug!r}. {_suggest(close, hosts)}", candidates=close)


def _unreserved(hosts: list[Instance]) -> list[Instance]:
    """A host that works for a batch is reached by its id alone."""
    return [host for host in hosts if "reserved_for" not in host.hello.metadata]


def not_ready(host: Instance) -> BusError:
    if not host.linked:
        return offline(host.target, "unreachable")
    return BusError("not-ready", f"The host {host.target.display_id} has not sent its skills yet. Try again shortly.")


def _closest(name: str, choices: dict[str, str]) -> list[str]:
    from rapidfuzz import fuzz, process

    return [key for _, _, key in process.extract(name, choices, scorer=fuzz.ratio, limit=3, score_cutoff=55)]


def _suggest(close: list[str], hosts: list[Instance]) -> str:
    if not hosts:
        return "No such application is connected. Open it; `dcc-mcp-cli setup` makes it join."
    return f"Did you mean {' or '.join(close)}?" if close else "Use search to find it."
