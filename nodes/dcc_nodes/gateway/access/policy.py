"""What the operator allows. The one call path asks here before anything is dispatched."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar, cast
from weakref import WeakKeyDictionary

from dcc_bus.errors import BusError
from dcc_nodes.gateway.access.grants import Grant
from dcc_nodes.gateway.access.script_tools import switches_for
from dcc_nodes.gateway.access.tokens import Tokens
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_skills.model import Skill, Tool

Made = TypeVar("Made")


@dataclass
class Policy:
    """Lists hold lower-case entries, and an empty one allows everything."""

    read_only: bool = False
    allowed_dcc_types: tuple[str, ...] = ()
    allowed_skill_names: tuple[str, ...] = ()
    allowed_skill_families: tuple[str, ...] = ()
    allowed_tool_slugs: tuple[str, ...] = ()
    allowed_tool_slug_prefixes: tuple[str, ...] = ()
    disabled_scripts: tuple[str, ...] = ()  # Of "arbitrary_script", "execute_python" and "execute_mel".
    rate_limit_per_minute: int = 0
    _allowances: dict[str, tuple[float, float]] = field(default_factory=dict)  # Calls left, and as of when.
    _tokens: Tokens | None = field(default=None, init=False)
    _made: WeakKeyDictionary[object, dict[object, object]] = field(default_factory=WeakKeyDictionary, init=False)

    def __post_init__(self) -> None:
        skills = self.allowed_skill_names + self.allowed_skill_families
        tools = self.allowed_tool_slugs + self.allowed_tool_slug_prefixes
        self._hides_any = bool(self.allowed_dcc_types or skills or tools or self.disabled_scripts)

    def follow(self, tokens: Tokens) -> None:
        self._tokens = tokens

    def check_valid(self, grant: Grant) -> None:
        if self._tokens is not None:
            self._tokens.check(grant)

    def check_grant(self, grant: Grant, operation: str, dcc: str | None, tool: Tool, edits: bool = True) -> None:
        """Refuse what a guest's token does not cover, or covers no longer."""
        self.check_valid(grant)
        if dcc is not None and not grant.reaches(dcc):
            raise self.denial("token-dcc", operation, dcc, tool.skill, tool.name)
        if edits and grant.read_only:
            raise self.denial("token-read-only", operation, dcc or "gateway", tool.skill, tool.name)

    def hides(self, dcc: str, short_id: str, tool: Tool, host_switches: Collection[str]) -> str | None:
        """Return the reason why a tool is neither found nor run."""
        reason = self.hides_skill(dcc, tool.skill)
        if reason is not None:
            return reason
        if self.allowed_tool_slugs or self.allowed_tool_slug_prefixes:
            name = tool.name.lower()
            # An instance's id changes whenever its DCC restarts, so entries may leave it out.
            spellings = (f"{dcc}.{short_id}.{name}", f"{dcc}.{name}", name)
            prefixes = self.allowed_tool_slug_prefixes
            if not any(slug in self.allowed_tool_slugs or slug.startswith(prefixes) for slug in spellings):
                return "tool-allowlist"
        if (self.disabled_scripts or host_switches) and switches_for(tool) & {*self.disabled_scripts, *host_switches}:
            return "scripts-disabled"
        return None

    def hides_tool(self, host: Instance, tool: Tool) -> str | None:
        switches = host.hello.disabled_scripts
        return self.hides(host.dcc, host.short, tool, switches) if self._hides_any or switches else None

    def allows_dcc(self, dcc: str) -> bool:
        return not self.allowed_dcc_types or dcc in self.allowed_dcc_types

    def hides_skill(self, dcc: str, skill: str) -> str | None:
        if not self.allows_dcc(dcc):
            return "dcc-allowlist"
        if self.allowed_skill_names or self.allowed_skill_families:
            name = skill.lower()
            if name not in self.allowed_skill_names and not name.startswith(self.allowed_skill_families):
                return "skill-allowlist"
        return None

    def view_of(self, host: Instance) -> tuple[object, ...]:
        """Equal for hosts that offer the same things, and have the same of them hidden."""
        about_it = self.allowed_tool_slugs + self.allowed_tool_slug_prefixes
        if about_it:
            own = host.slug("")
            about_it = tuple(entry for entry in about_it if own.startswith(entry[: len(own)]))
        return host.toolset, host.dcc, host.hello.window, tuple(host.hello.disabled_scripts), about_it

    def shared(self, host: Instance, make: Callable[[Instance], Made]) -> Made:
        """What `make` gives, made once for all hosts with this one's view. Nobody may change it."""
        if host.toolset is None:
            return make(host)
        kept, key = self._made.setdefault(host.toolset, {}), (make, *self.view_of(host)[1:])
        if key not in kept:
            kept[key] = make(host)
        return cast(Made, kept[key])

    def visible_tools(self, host: Instance, skill: Skill | None = None) -> list[Tool]:
        """Those of one skill, or else all of the host's."""
        tools = skill.tools if skill else host.toolset.tools.values() if host.toolset else ()
        return [tool for tool in tools if not self.hides_tool(host, tool)]

    def tools_by_skill(self, host: Instance) -> Mapping[str, Sequence[Tool]]:
        """The visible ones."""
        return self.shared(host, self._tools_by_skill)

    def _tools_by_skill(self, host: Instance) -> dict[str, list[Tool]]:
        found: dict[str, list[Tool]] = {}
        for tool in self.visible_tools(host):
            found.setdefault(tool.skill, []).append(tool)
        return found

    def visible_skills(self, host: Instance) -> list[Skill]:
        skills = host.toolset.skills.values() if host.toolset else ()
        return [skill for skill in skills if not self.hides_skill(host.dcc, skill.name)]

    def check_own_tool(self, tool: Tool, grant: Grant) -> None:
        """Refuse a destructive tool of the gateway's, which belongs to no application."""
        self.check_grant(grant, "call", None, tool)
        reason = "read-only" if self.read_only else self.hides(next(iter(self.allowed_dcc_types), ""), "", tool, ())
        if reason is not None:
            raise self.denial(reason, "call", "gateway", tool.skill, tool.name)

    def check_edit(self, dcc: str, short_id: str, tool: Tool, grant: Grant) -> None:
        """Refuse what the gateway itself would do to an application."""
        self.check_grant(grant, "call", dcc, tool)
        reason = "read-only" if self.read_only else self.hides(dcc, short_id, tool, ())
        if reason is not None:
            raise self.denial(reason, "call", dcc, tool.skill, tool.name)

    def denial(self, reason: str, operation: str, dcc: str, skill: str, slug: str | None = None) -> BusError:
        cause = {
            "read-only": "The gateway is read-only, and this could change something",
            "dcc-allowlist": f"{dcc} is not among the allowed applications",
            "skill-allowlist": f"The skill {skill} is not among the allowed skills",
            "tool-allowlist": "It is not among the allowed tools",
            "scripts-disabled": "Running arbitrary scripts is switched off",
            "token-read-only": "Your token is read-only, and this could change something",
            "token-dcc": "Your token is for other applications",
        }[reason]
        facts = {"read_only": self.read_only, "dcc_type": dcc, "skill_name": skill, "tool_slug": slug}
        return BusError(
            "policy-denied",
            f"Policy refuses to {operation} {slug or skill}. {cause}. Search for a tool that is allowed.",
            policy={"reason": reason, "operation": operation, **facts},
        )

    def spend(self, principal: str, calls: int) -> None:
        """Count calls against a token bucket that holds a minute's allowance."""
        rate = self.rate_limit_per_minute
        if not rate:
            return
        if calls > rate:
            raise BusError(
                "bad-request", f"A batch of {calls} never fits the limit of {rate} calls a minute. Split it."
            )
        now = time.monotonic()
        left, then = self._allowances.get(principal, (rate, now))
        left = min(rate, left + (now - then) * rate / 60)
        if left < calls:
            wait = math.ceil((calls - left) * 60 / rate)
            raise BusError("throttled", f"The limit is {rate} calls a minute. Wait {wait} s.", retry_after_secs=wait)
        self._allowances[principal] = left - calls, now
