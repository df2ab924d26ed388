"""Named tokens. Their file holds only hashes, and a name is never given out twice, so the audit's names stay true."""

from __future__ import annotations

import hashlib
import logging
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import msgspec

from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir, write_private
from dcc_nodes.gateway.access import tunnel_guests
from dcc_nodes.gateway.access.grants import RIGHTS, Grant, Right

log = logging.getLogger(__name__)

FILE = "tokens.json"
PREFIX = "token:"

_NAME = re.compile(r"[a-z0-9][a-z0-9._@-]{0,63}")
_DCC = re.compile(r"[\w-]{1,64}")


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    grant: Grant
    sha256: str
    created_at: float
    revoked_at: float | None = None

    @property
    def status(self) -> str:
        if self.revoked_at is not None:
            return "revoked"
        return "expired" if self.grant.expires_at is not None and self.grant.expires_at <= time.time() else "active"


def create(
    name: str,
    rights: Iterable[Right] = ("tools",),
    dcc_types: Iterable[str] = (),
    read_only: bool = False,
    lifetime_secs: float | None = None,
) -> str:
    """Return the secret, which is stored nowhere."""
    name, now = name.lower(), time.time()
    types = tuple(sorted({dcc.strip().lower() for dcc in dcc_types}))
    grant = Grant(PREFIX + name, tuple(rights), types, read_only, lifetime_secs and now + lifetime_secs)
    _check(name, grant)
    secret = f"dccmcp_{secrets.token_urlsafe(32)}"
    with _editing() as entries:
        if any(entry.grant.principal == grant.principal for entry in entries):
            raise BusError("bad-request", f"The name {name} has been used. Choose another, so the audit stays clear.")
        entries.append(Entry(grant, _digest(secret), now))
    return secret


def revoke(name: str) -> None:
    with _editing() as entries:
        entry = next((entry for entry in entries if entry.grant.principal == PREFIX + name.lower()), None)
        if entry is None:
            raise BusError("not-found", f"There is no token {name!r}. See `dcc-mcp-cli gateway token list`.")
        entry.revoked_at = entry.revoked_at or time.time()


def read() -> list[Entry]:
    path = daemon_dir() / FILE
    try:
        return msgspec.json.decode(path.read_bytes().removeprefix(b"\xef\xbb\xbf"), type=list[Entry])
    except FileNotFoundError:
        return []
    except msgspec.DecodeError as error:
        raise OSError(f"{path} is damaged ({error}). Mend or remove it.") from None


class Tokens:
    """The daemon's view of the file, which it reads again whenever it has changed."""

    def __init__(self) -> None:
        self.on_end: list[Callable[[str], None]] = []  # Each is told the principal of a token that no longer holds.
        self.tunnel_guests = tunnel_guests.TunnelGuests()
        self._path = daemon_dir() / FILE
        self._version: object = None
        self._by_digest: dict[str, Entry] = {}
        self._active: dict[str, Entry] = {}  # By principal.
        self._next_expiry = float("inf")

    def grant_for(self, secret: str) -> Grant | None:
        self.refresh()
        entry = self._by_digest.get(_digest(secret))
        if entry is not None and entry.status != "active":
            raise BusError("unauthorized", f"The token is {entry.status}. Ask the gateway's operator for a new one.")
        return entry.grant if entry else None

    def check(self, grant: Grant) -> None:
        """For work that goes on after its request, such as a job or a workflow's next step."""
        if not self.holds(grant):
            raise ended(grant.principal)

    def holds(self, grant: Grant) -> bool:
        if self._version is None:
            self.refresh()
        if grant.principal.startswith(PREFIX):
            entry = self._active.get(grant.principal)
            return entry is not None and entry.status == "active" and entry.grant == grant
        return not grant.principal.startswith(tunnel_guests.PREFIX) or self.tunnel_guests.holds(grant)

    def refresh(self) -> None:
        try:
            facts = self._path.stat()
            version: object = facts.st_ino, facts.st_mtime_ns, facts.st_size
        except OSError:
            version = ()
        if version == self._version and time.time() < self._next_expiry:
            return
        self._version, before = version, self._active
        try:
            entries = read()
        except OSError as error:
            log.error("No named token is accepted: %s", error)
            entries = []
        self._by_digest = {entry.sha256: entry for entry in entries}
        self._active = {entry.grant.principal: entry for entry in entries if entry.status == "active"}
        self._next_expiry = min(filter(None, (e.grant.expires_at for e in self._active.values())), default=float("inf"))
        for principal, entry in before.items():
            if self._active.get(principal) != entry:
                for listener in self.on_end:
                    listener(principal)


def ended(principal: str) -> BusError:
    return BusError("unauthorized", f"The token {principal.removeprefix(PREFIX)} has expired or been revoked.")


def _check(name: str, grant: Grant) -> None:
    rights = set(grant.rights)
    if not _NAME.fullmatch(name):
        problem = "A token's name has up to 64 letters, digits and `._@-`, and starts with a letter or digit."
    elif not rights or not rights <= set(RIGHTS):
        problem = f"A token allows one or more of: {', '.join(RIGHTS)}."
    elif not all(map(_DCC.fullmatch, grant.dcc_types)):
        problem = "A DCC type is one word, such as maya."
    elif grant.dcc_types and rights & {"admin", "metrics"}:
        problem = "`admin` and `metrics` show every application, so they cannot be limited to DCC types."
    elif grant.read_only and "approve" in rights:
        problem = "An approval lets edits run, so `approve` cannot be read-only."
    else:
        return
    raise BusError("bad-request", problem)


def _digest(secret: str) -> str:
    """A secret is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


@contextmanager
def _editing() -> Iterator[list[Entry]]:
    from filelock import FileLock

    with FileLock(daemon_dir() / f"{FILE}.lock"):
        entries = read()
        yield entries
        write_private(FILE, msgspec.json.format(msgspec.json.encode(entries)).decode())
