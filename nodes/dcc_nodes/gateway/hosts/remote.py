"""What the gateway allows a host of an enrolled machine, and how little of its word it takes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from dcc_bus import enrolment
from dcc_bus.errors import BusError
from dcc_nodes.gateway.hosts.instance import Hello, Instance, Remote
from dcc_skills.discovery import digest_of

MAX_HOSTS_PER_MACHINE = 256
MAX_MACHINE_BYTES = 4 << 20


def admit(node: enrolment.Node, name: str, hello: Hello, size: int, hosts: Iterable[Instance]) -> Remote:
    """Raise `BusError`, or else strip the hello of all that the gateway would take for a fact of its own machine."""
    if node.dcc_types and hello.dcc not in node.dcc_types:
        raise BusError("policy-denied", f"{node.name} is enrolled for {', '.join(node.dcc_types)}, not {hello.dcc}.")
    if sum(host.key == node.key and host.id != name for host in hosts) >= MAX_HOSTS_PER_MACHINE:
        raise BusError("throttled", f"An enrolled machine has at most {MAX_HOSTS_PER_MACHINE} hosts.")
    remote = Remote(node.key, node.name, hello.pid, size)
    hello.pid = hello.machine = None
    hello.desktop = {name: value for name, value in hello.desktop.items() if name.startswith("DCC_MCP_")}
    if hello.metadata.pop("listen_port", None) is not None:
        hello.metadata["listen_status"] = "A host on another machine gets no port on the gateway's."
    return remote


def check_room(key: str, name: str, size: int, hosts: Iterable[Instance]) -> None:
    """Before a hello or a heartbeat is decoded."""
    others = (host.remote.size for host in hosts if host.remote and host.key == key and host.id != name)
    if size + sum(others) > MAX_MACHINE_BYTES:
        limit = f"{MAX_MACHINE_BYTES >> 20} MiB"
        raise BusError(
            "too-large", f"The hosts of one machine announce at most {limit} of skills, tools and documents."
        )


def proven(sources: dict[str, Any], digests: Iterable[str]) -> dict[str, Any]:
    """Hosts share what is read for a digest, so a false source would change the tools of the others."""
    return {
        digest: source
        for digest in digests
        if isinstance(source := sources.get(digest), dict) and digest_of(source) == digest
    }


def refusal() -> BusError:
    return BusError("unauthorized", "This machine's enrolment has been revoked. Ask the operator for a new code.")
