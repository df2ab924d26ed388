"""The agent's list of the clients that it has let in. The relay says which are revoked, and the daemon acts on it."""

from __future__ import annotations

import time
from collections.abc import Callable

from dcc_bridges.tunnel.link import MAX_GUESTS, Guests, Request
from dcc_bus.errors import BusError
from dcc_nodes.gateway.access import tunnel_guests
from dcc_nodes.gateway.access.tunnel_guests import Guest


class GuestList:
    def __init__(self, tunnel: str, dcc: str) -> None:
        self._tunnel, self._dcc = tunnel, dcc
        self._keep(tunnel_guests.read())

    def frame(self) -> Guests:
        return Guests({name: guest.issued_at for name, guest in self._guests.items()})

    def admit(self, request: Request) -> bool:
        """Return whether the list has changed."""
        name, issued_at, expires_at = request.client, request.issued_at, request.expires_at
        known, since = self._guests.get(name), time.time()
        if known is not None and known.expires_at > since:
            since = known.since
            issued_at, expires_at = min(issued_at, known.issued_at), max(expires_at, known.expires_at)
        guest = Guest(self._tunnel, self._dcc, name, since, issued_at, expires_at)
        if guest == known:
            return False
        if known is None and sum(each.expires_at > time.time() for each in self._guests.values()) >= MAX_GUESTS:
            raise BusError("throttled", f"A tunnel has at most {MAX_GUESTS} clients with unexpired tokens.")
        try:
            self._replace(lambda each: each.name == name, guest)
        except OSError as error:
            raise BusError("storage-failed", f"The workstation cannot list this client: {error.strerror}.") from None
        return True

    def dismiss(self, revoked: Guests) -> None:
        """One that has come back since, with a new token, stays."""
        self._replace(lambda each: revoked.issued_at.get(each.name) == each.issued_at)

    def _replace(self, goes: Callable[[Guest], bool], *new: Guest) -> None:
        with tunnel_guests.editing() as guests:
            guests[:] = [*(each for each in guests if not (each.tunnel == self._tunnel and goes(each))), *new]
        self._keep(guests)

    def _keep(self, guests: list[Guest]) -> None:
        self._guests = {guest.name: guest for guest in guests if guest.tunnel == self._tunnel}
