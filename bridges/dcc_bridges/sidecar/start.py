"""Finds out what is at the host's address, and serves it until the host has gone."""

from __future__ import annotations

import importlib.util
import json
import os
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

from dcc_bridges.sidecar.relay import Relay
from dcc_bus.errors import BusError
from dcc_bus.home import home_dir
from dcc_bus.urls import is_loopback
from dcc_nodes.host import PACKAGES, command_port
from dcc_nodes.host.sidecar_channel import SECRET_VARIABLE
from dcc_nodes.supervisor.processes import Identity, identify

SCHEMES = ("qtserver", "commandport", "ws", "wss")
MAX_GREETING_BYTES = 1 << 20


@dataclass
class Options:
    dcc: str
    host_rpc: str
    watch_pid: int
    display_name: str | None
    adapter_version: str | None
    instance_id: str | None
    skill_paths: list[str]
    connect_timeout_secs: float
    call_timeout_secs: float  # 0 is no limit.
    start_daemon: bool


def run(options: Options) -> None:
    secret = os.environ.pop(SECRET_VARIABLE, None)  # A daemon that this process starts must not inherit it.
    address, host = parse_address(options.host_rpc), identify(options.watch_pid)
    if not host.lives():
        raise BusError("bad-request", f"--watch-pid names no process: {options.watch_pid}.")
    port = address.port
    if address.scheme == "commandport":
        invitation = _ask_for_invitation(address, options, host)
        port, secret = (invitation["port"], invitation["secret"]) if invitation else (port, None)
    if secret and address.scheme in ("qtserver", "commandport"):
        connection = _connect(("127.0.0.1", port), options, host)
        connection.sendall(secret.encode())
        Relay(connection, host.lives, options.start_daemon).run()
    else:
        from dcc_bridges.bridge import process  # A relay is spared these.
        from dcc_bridges.sidecar import other_ends

        process.run(other_ends.serve(address, options, host.lives))


def parse_address(uri: str) -> SplitResult:
    try:
        address = urlsplit(uri.strip())
        usable = address.scheme in SCHEMES and address.hostname and (address.port or address.scheme.startswith("ws"))
    except ValueError:
        usable = False
    if not usable:
        raise BusError(
            "bad-request", f"--host-rpc is SCHEME://HOST:PORT with one of {', '.join(SCHEMES)}, not {uri!r}."
        )
    if address.scheme != "wss" and not is_loopback(address.hostname or ""):
        reason = "has neither encryption nor a login, so the host must be on this machine"
        raise BusError("bad-request", f"{address.scheme}:// {reason}. Use 127.0.0.1, not {address.hostname}.")
    return address


def _connect(where: tuple[Any, Any], options: Options, host: Identity) -> socket.socket:
    """The host may still be opening its port."""
    deadline = time.monotonic() + options.connect_timeout_secs
    while host.lives():
        try:
            return socket.create_connection(where, options.connect_timeout_secs)
        except OSError as error:
            if time.monotonic() > deadline:
                raise BusError("not-ready", f"Cannot connect to the host at {where[0]}:{where[1]}: {error}") from None
            time.sleep(0.05)
    raise SystemExit(0)


def _ask_for_invitation(address: SplitResult, options: Options, host: Identity) -> dict[str, Any] | None:
    specs = filter(None, map(importlib.util.find_spec, PACKAGES))
    request = {
        "packages": {spec.name: str(Path(spec.origin or "").parent.parent) for spec in specs},
        "home": str(home_dir()),
        "options": {"app": options.dcc, "display_name": options.display_name, "skill_paths": options.skill_paths},
    }
    line = f"__import__('runpy').run_path({command_port.__file__!a})['answer']({json.dumps(request)!a})\n"
    heard = b""
    with _connect((address.hostname, address.port), options, host) as connection, suppress(TimeoutError):
        connection.sendall(line.encode())
        deadline = time.monotonic() + options.connect_timeout_secs
        while len(heard) < MAX_GREETING_BYTES and time.monotonic() < deadline and (more := connection.recv(1 << 16)):
            heard += more
            for said in heard.replace(b"\0", b"\n").split(b"\n")[:-1]:  # With `echoOutput`, prints come too.
                if said.startswith(b'{"invitation":'):
                    answer = json.loads(said)
                    if "refusal" in answer:
                        raise BusError("not-ready", f"The host did not attach. {answer['refusal']}")
                    invitation: dict[str, Any] | None = answer["invitation"]
                    return invitation
    if not heard:
        raise BusError("not-ready", "The commandPort did not answer. Is the application busy, or showing a dialog?")
    words = heard[-300:].decode(errors="replace")
    raise BusError("not-ready", f"The commandPort must run Python 3 (sourceType='python'). It said: {words!r}")
