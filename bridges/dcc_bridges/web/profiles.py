"""Other gateways by name, each with its token and the authority that it trusts, and which one a command means."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dcc_bridges.web.client import GatewayClient
from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir, read_record, write_private

FILE = "profiles.json"
LOCAL = "local"

_NAME = r"[A-Za-z0-9][\w.-]{0,63}"


def read() -> dict[str, Any]:
    known: dict[str, Any] = {"active": LOCAL, "profiles": {}} | read_record(FILE)
    entries = known["profiles"].values() if isinstance(known["profiles"], dict) else [None]
    if not all(isinstance(entry, dict) and isinstance(entry.get("url"), str) for entry in entries):
        raise OSError(f"{daemon_dir() / FILE} is damaged (a profile has no `url`). Mend or remove it.")
    return known


def register(name: str, url: str, token: str | None, ca_file: str | None) -> str:
    """Return the address as stored. A profile of that name is replaced whole, so no token follows to a new address."""
    if not re.fullmatch(_NAME, name, re.ASCII) or name.lower() == LOCAL:
        raise BusError("bad-request", f"A profile's name has up to 64 letters, digits and `._-`, and is not {LOCAL}.")
    url, ca_file = url.strip().rstrip("/").removesuffix("/mcp"), ca_file and os.path.abspath(ca_file)
    GatewayClient(url, token, is_local=False, ca_file=ca_file).connection(None)  # Checks them, and sends nothing.
    with _editing() as known:
        known["profiles"][name] = {"url": url, "token": token, "ca_file": ca_file}
    return url


def activate(name: str) -> None:
    with _editing() as known:
        if name != LOCAL:
            _find(known, name)
        known["active"] = name


def remove(name: str) -> None:
    with _editing() as known:
        _find(known, name)
        if known["active"] == name:  # Or the next command meant for it would act on this machine.
            raise BusError("bad-request", f"{name} is in use. First run `dcc-mcp-cli gateway set {LOCAL}`.")
        del known["profiles"][name]


class Aim:
    """The gateway that is meant: by a flag, or else by a variable, or else by `gateway set`."""

    def __init__(self, profile: str | None = None, base_url: str | None = None) -> None:
        if profile is None and base_url is None:
            profile, base_url = (os.environ.get(f"DCC_MCP_{name}") or None for name in ("GATEWAY_PROFILE", "BASE_URL"))
        if profile is not None and base_url is not None:
            raise BusError("bad-request", "Both a profile and a base URL are given. Give one.")
        self.name, self.url = None, base_url
        self._stored: dict[str, Any] | None = None
        if base_url is None and profile != LOCAL:
            known = read()
            if (name := known["active"] if profile is None else profile) != LOCAL:
                self.name, self._stored = name, _find(known, name)
                self.url = self._stored["url"]

    @property
    def is_local(self) -> bool:
        return self.url is None or (self._stored is None and GatewayClient.is_local_daemon(self.url))

    def client(self, start: bool = True) -> GatewayClient:
        if self.url is None:
            return GatewayClient.local(start)
        if self._stored is None:
            token, ca_file = (os.environ.get(f"DCC_MCP_GATEWAY_{name}", "").strip() for name in ("TOKEN", "CA_FILE"))
            return GatewayClient.at(self.url, token, start, ca_file)
        if GatewayClient.is_local_daemon(self.url):  # As when a port forward has gone, and left its port free.
            raise BusError("bad-request", f"The profile {self.name} names {self.url}, which is this machine's daemon.")
        return GatewayClient(self.url, self._stored.get("token"), is_local=False, ca_file=self._stored.get("ca_file"))


def _find(known: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(name, str) or name not in known["profiles"]:
        raise BusError(
            "not-found", f"There is no profile {name!r}. There are: {', '.join([LOCAL, *known['profiles']])}."
        )
    return dict(known["profiles"][name])


@contextmanager
def _editing() -> Iterator[dict[str, Any]]:
    from filelock import FileLock

    with FileLock(daemon_dir() / f"{FILE}.lock"):
        known = read()
        yield known
        write_private(FILE, json.dumps(known, indent=2))
