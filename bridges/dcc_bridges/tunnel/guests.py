"""The agent's list of the clients that it has let in. The relay says which are revoked, and the daemon acts on it."""

from __future__ import annotations

import time
from collections.abc import Callable

from dcc_bridges.tunnel.link import MAX_GUESTS, Guests, Request
from dcc_bus.errors import BusError
from dcc_nodes.gateway.access import tunnel_guests
from dcc_nodes.gateway.access.tunnel_guests import Guest, TunnelGuests


class GuestList:
    def __init__(self, tunnel: str, dcc: str) -> None:
        self._tunnel, self._dcc = tunnel, dcc
        self._file = TunnelGuests()

    def frame(self) -> Guests:
        return Guests({guest.name: guest.issued_at for guest in self._listed()})

    def admit(self, request: Request) -> bool:
        """Return whether the list has changed."""
        name, issued_at, expires_at = request.client, request.issued_at, request.expires_at
        listed, since = self._listed(), time.time()
        known = next((each for each in listed if each.name == name), None)
        if known is not None:
            since = known.since
            issued_at, expires_at = min(issued_at, known.issued_at), max(expires_at, known.expires_at)
        guest = Guest(self._tunnel, self._dcc, name, since, issued_at, expires_at)
        if guest == known:
            return False
        goes = known
        if known is None and len(listed) >= MAX_GUESTS:
            goes = min(listed, key=lambda each: each.expires_at)
            if goes.expires_at > time.time():
                raise BusError("throttled", f"A tunnel has at most {MAX_GUESTS} clients with unexpired tokens.")
        try:
            self._replace(lambda each: each.name == name or each == goes, guest)
        except OSError as error:
            raise BusError("storage-failed", f"The workstation cannot list this client: {error.strerror}.") from None
        return True

    def dismiss(self, revoked: Guests) -> None:
        """One that has come back since, with a new token, stays."""
        self._replace(lambda each: revoked.issued_at.get(each.name) == each.issued_at)

    def _replace(self, goes: Callable[[Guest], bool], *new: Guest) -> None:
        with tunnel_guests.editing() as guests:
            guests[:] = [*(each for each in guests if not (each.tunnel == self._tunnel and goes(each))), *new]

    def _listed(self) -> list[Guest]:
        return [guest for guest in self._file.current() if guest.tunnel == self._tunnel]
