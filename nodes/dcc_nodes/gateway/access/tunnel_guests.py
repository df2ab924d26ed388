"""The clients that tunnels' agents have let in. A client's work goes on only while it is listed.

The list is a file, so that it holds across a restart of the agent, the relay or the daemon.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from dcc_bus import files
from dcc_bus.home import daemon_dir, write_private
from dcc_nodes.gateway.access.grants import Grant

FILE = "tunnel-guests.json"
PREFIX = "tunnel:"


class Guest(msgspec.Struct, frozen=True):
    tunnel: str  # Its id, which outlasts a change of the relay's address.
    dcc: str
    name: str
    since: float  # When it was listed. One that was dismissed and has come back is another.
    issued_at: float  # Of its oldest token that may have work under way.
    expires_at: int  # Of its last. That ends no work: it may hold a renewed token, and clocks differ.

    def is_holder_of(self, grant: Grant) -> bool:
        return (grant.principal, grant.dcc_types) == (PREFIX + self.name, (self.dcc,))


def read() -> list[Guest]:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(files.patiently((daemon_dir() / FILE).read_bytes), type=list[Guest])
    return []


@contextmanager
def editing() -> Iterator[list[Guest]]:
    from filelock import FileLock

    with FileLock(daemon_dir() / f"{FILE}.lock"):
        guests = read()
        yield guests
        write_private(FILE, msgspec.json.encode(guests).decode())


class TunnelGuests:
    """A view of the file, which is read again whenever it has changed."""

    def __init__(self) -> None:
        self._path = daemon_dir() / FILE
        self._version: object = ()
        self._guests: list[Guest] = []
        self._known: set[Guest] = set()  # Those who may have started work since the last `departed`.

    def current(self) -> list[Guest]:
        try:
            facts = self._path.stat()
            if (version := (facts.st_ino, facts.st_mtime_ns, facts.st_size)) != self._version:
                self._guests, self._version = read(), version
        except FileNotFoundError:
            self._guests, self._version = [], ()
        except OSError:
            pass  # A disk's hiccup revokes nobody.
        return self._guests

    def holds(self, grant: Grant) -> bool:
        if not any(guest.is_holder_of(grant) for guest in self._guests):  # The agent may have added it only now.
            self._known.update(self.current())
        return any(guest.is_holder_of(grant) for guest in self._guests)

    def departed(self) -> list[Guest]:
        """Return those whose work must end, each once."""
        known, self._known = self._known, set(self.current())
        if known == self._known:
            return []
        stays = {(guest.tunnel, guest.name, guest.since) for guest in self._known}
        return [guest for guest in known if (guest.tunnel, guest.name, guest.since) not in stays]
