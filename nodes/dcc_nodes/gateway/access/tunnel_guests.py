"""The clients that tunnels' agents have let in. A client's work goes on only while it is listed, and unexpired.

The list is a file, so that it holds across a restart of the agent, the relay or the daemon.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from dcc_bus import files
from dcc_bus.home import daemon_dir, write_private
from dcc_nodes.gateway.access.grants import Grant

FILE = "tunnel-guests.json"
PREFIX = "tunnel:"


class Guest(msgspec.Struct, frozen=True):
    tunnel: str
    dcc: str
    name: str
    since: float  # When it was listed. One that was dismissed and has come back is another.
    issued_at: float  # Of its oldest token that may have work under way.
    expires_at: int  # Of its last, so that a renewal keeps that work going.

    def is_holder_of(self, grant: Grant) -> bool:
        return (grant.principal, grant.dcc_types) == (PREFIX + self.name, (self.dcc,))


def read() -> list[Guest]:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        guests = msgspec.json.decode(files.patiently((daemon_dir() / FILE).read_bytes), type=list[Guest])
        return [guest for guest in guests if guest.expires_at > time.time()]
    return []


@contextmanager
def editing() -> Iterator[list[Guest]]:
    from filelock import FileLock

    with FileLock(daemon_dir() / f"{FILE}.lock"):
        guests = read()
        yield guests
        write_private(FILE, msgspec.json.encode(guests).decode())


class TunnelGuests:
    """The daemon's view of the file."""

    def __init__(self) -> None:
        self._path = daemon_dir() / FILE
        self._version: object = ()
        self._guests: list[Guest] = []
        self._known: list[Guest] = []  # As of the last `departed`.

    def holds(self, grant: Grant) -> bool:
        if not self._lists(grant):
            self._refresh()  # The agent may have added it only now.
            return self._lists(grant)
        return True

    def departed(self) -> list[Guest]:
        """Return those whose work must end, each once."""
        self._refresh()
        now, known = time.time(), self._known
        self._known = current = [guest for guest in self._guests if guest.expires_at > now]
        stays = {(guest.tunnel, guest.name, guest.since) for guest in current}
        present = {(guest.name, guest.dcc) for guest in current}
        return [
            guest
            for guest in known
            if (guest.tunnel, guest.name, guest.since) not in stays
            and (guest.expires_at > now or (guest.name, guest.dcc) not in present)  # It may use another tunnel now.
        ]

    def _lists(self, grant: Grant) -> bool:
        return any(guest.is_holder_of(grant) and guest.expires_at > time.time() for guest in self._guests)

    def _refresh(self) -> None:
        try:
            facts = self._path.stat()
            if (version := (facts.st_ino, facts.st_mtime_ns, facts.st_size)) != self._version:
                self._guests, self._version = read(), version
                self._known = list({*self._known, *self._guests})
        except OSError:
            self._guests, self._version = [], ()
