"""Who a client is. A session's id holds what `initialize` said, so it outlives the daemon and costs no memory."""

from __future__ import annotations

import base64
import functools
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

import msgspec

from dcc_bridges.mcp.protocol import BATCHING, INVALID_REQUEST, LEGACY, Json, RpcError
from dcc_bus.errors import BusError
from dcc_nodes.gateway.store import Store

MAX_NAME_CHARS = 64
MAX_REMEMBERED = 1000

_SCOPE = "mcp-sessions"  # In the state file's one table of named values, which it shares with workflows.
_ID = re.compile(rf"({'|'.join(LEGACY)})\.[0-9a-f]{{32}}\.([01])\.([A-Za-z0-9_=-]{{0,400}})")


class Session(NamedTuple):
    version: str
    can_ask: bool = False  # Whether its client can put a question to the user.
    name: str | None = None


NO_SESSION = Session(BATCHING)


def new_id(version: str, greeting: Json) -> str:
    name = base64.urlsafe_b64encode((name_in(greeting.get("clientInfo")) or "").encode()).decode()
    can_ask = version != BATCHING and shows_forms(greeting.get("capabilities"))
    return f"{version}.{secrets.token_hex(16)}.{can_ask:d}.{name}"


@functools.lru_cache(maxsize=64)
def read_id(session_id: str) -> Session | None:
    found = _ID.fullmatch(session_id)
    try:
        name = found and base64.urlsafe_b64decode(found[3]).decode()
    except ValueError:
        return None
    return found and Session(found[1], found[2] == "1", name_in({"name": name}))


def name_in(client_info: Any) -> str | None:
    name = client_info.get("name") if isinstance(client_info, dict) else None
    return name[:MAX_NAME_CHARS] if isinstance(name, str) and name and name.isprintable() else None


def shows_forms(capabilities: Any) -> bool:
    modes = capabilities.get("elicitation") if isinstance(capabilities, dict) else None
    return isinstance(modes, dict) and ("form" in modes or "url" not in modes)


class Wishes(msgspec.Struct):
    """What a legacy client has asked for since `initialize`."""

    log_level: str | None = None
    uris: set[str] = set()


class WishList(dict[str | None, Wishes]):
    """By session. Clients seldom end theirs, so the one that has gone longest without a wish makes room.

    They are stored, because nothing would tell a client that the next daemon has forgotten them.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        rows = store.select("SELECT name, entry FROM workflow_entries WHERE scope = ? ORDER BY rowid", _SCOPE)
        for session_id, entry in rows:
            with suppress(msgspec.MsgspecError):
                self[session_id] = msgspec.msgpack.decode(entry, type=Wishes)
        self._restored = set(self)

    def missed(self, session_id: str | None) -> set[str]:
        """Return, once, the resources that may have changed between two daemons."""
        was_restored = session_id in self._restored and session_id in self
        self._restored.discard(session_id)
        return self[session_id].uris if was_restored else set()

    @asynccontextmanager
    async def changing(self, session_id: str | None) -> AsyncIterator[Wishes]:
        if session_id is None:
            raise RpcError(INVALID_REQUEST, "This needs the Mcp-Session-Id header that `initialize` returned.")
        wishes = self[session_id] = self.pop(session_id, Wishes())
        if len(self) > MAX_REMEMBERED:
            self.forget(next(iter(self)))
        yield wishes
        with suppress(BusError):  # On a full disk they still hold until a restart.
            row = _SCOPE, session_id, msgspec.msgpack.encode(wishes)
            await self._store.write("REPLACE INTO workflow_entries VALUES (?, ?, NULL, ?)", row)

    def forget(self, session_id: str | None) -> None:
        if self.pop(session_id, None):
            self._store.write("DELETE FROM workflow_entries WHERE scope = ? AND name = ?", (_SCOPE, session_id))
