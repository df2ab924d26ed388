"""Flags of dcc-mcp-core's server that the bus makes needless. A launcher that passes one is told, and still starts."""

from __future__ import annotations

import sys
from typing import NamedTuple

from dcc_bus.launch import is_set


class Replaced(NamedTuple):
    commands: str
    takes_value: bool
    variable: str
    reason: str


_ALL = "serve gateway sidecar translate bridge"
_LIVENESS = "the bus sees for itself whether a host is alive, and keeps one that is only busy"
FLAGS = {
    "--registry-dir": Replaced(_ALL, True, "", "hosts meet on the bus. DCC_MCP_HOME keeps stacks apart"),
    "--stale-timeout-secs": Replaced("serve gateway", True, "DCC_MCP_STALE_TIMEOUT", _LIVENESS),
    "--heartbeat-secs": Replaced("serve", True, "DCC_MCP_HEARTBEAT_INTERVAL", _LIVENESS),
    "--legacy-gateway-election": Replaced(
        "serve", False, "DCC_MCP_LEGACY_GATEWAY_ELECTION", "whoever needs the one daemon starts it"
    ),
    "--ws-port": Replaced("serve", True, "DCC_MCP_WS_PORT", "plug-ins dial `dcc-mcp-server bridge`"),
    "--advertise-mdns": Replaced("serve", False, "", "give it to `dcc-mcp-server gateway`"),
    "--discover-mdns": Replaced("gateway", False, "", "give it to `dcc-mcp-cli gateway list`"),
    "--semantic-search-enabled": Replaced("gateway", False, "", "search has one index, which knows synonyms"),
}


def without_replaced(command: str, arguments: list[str]) -> list[str]:
    """Take them out, and say on standard error why each has no effect."""
    flags = {flag: facts for flag, facts in FLAGS.items() if command in facts.commands.split()}
    unused = {facts.variable: facts.reason for facts in flags.values() if facts.variable and is_set(facts.variable)}
    kept, rest = [], list(arguments)
    while rest:
        argument = rest.pop(0)
        flag, has_value, _ = argument.partition("=")
        if flag not in flags:
            kept.append(argument)
            continue
        unused[flag] = flags[flag].reason
        if flags[flag].takes_value and not has_value and rest and not rest[0].startswith("--"):
            rest.pop(0)
    for name, reason in unused.items():
        print(f"{name} has no effect: {reason}.", file=sys.stderr)
    return kept
