"""The artefact store as the gateway serves it, off the event loop."""

from __future__ import annotations

import asyncio
import hashlib

import msgspec

from dcc_bus import artefacts
from dcc_bus.errors import BusError
from dcc_nodes.gateway.memory_only import MemoryOnly
from dcc_nodes.gateway.requests import Json
from dcc_nodes.gateway.services import previews
from dcc_nodes.host.results import skill_image, skill_success

MAX_FILE_BYTES = 32 << 20
PAGE_BYTES = 24_000  # With its wrapping, a page must itself fit in an MCP result.

_private = MemoryOnly()


def put_private(as_json: bytes) -> str:
    """Return the URI of an artefact that is in no file, and lasts only as long as the daemon."""
    uri = f"artefact://sha256/{hashlib.sha256(as_json).hexdigest()}"
    _private.put(uri, as_json)
    return uri


class Artefacts:
    def __init__(self) -> None:
        self._one_at_a_time = asyncio.Lock()  # A page is cut from the whole, in memory.

    async def read(self, uri: str, max_bytes: int, of_json: int = 0) -> tuple[str, bytes]:
        def load() -> tuple[str, bytes]:
            if (data := _private.get(uri)) is not None and len(data) <= max(max_bytes, of_json):
                return "application/json", data
            found = artefacts.find(uri)
            if found.size_bytes > max(max_bytes, of_json if found.mime == "application/json" else 0):
                ways = f"Page through JSON with artefact_read. Any file is at {found.path}, and at GET /v1/artefacts."
                raise BusError("too-large", f"It has {found.size_bytes} bytes. {ways}")
            return found.mime, artefacts.get_bytes(uri)

        return await asyncio.to_thread(load)

    async def serve(self, given: Json) -> Json:
        """Run the tool `artefact_read`."""
        async with self._one_at_a_time:
            return await self._page(given)

    async def _page(self, given: Json) -> Json:
        mime, data = await self.read(given["uri"], MAX_FILE_BYTES, of_json=artefacts.MAX_TOTAL_BYTES)
        if mime.startswith("image/"):
            return skill_success("The picture.", images=[skill_image(data, mime)])
        offset, limit = int(given.get("offset", 0)), int(given.get("limit", 0)) or None
        page = await asyncio.to_thread(
            lambda: previews.page(_as_json(mime, data), given.get("path", ""), offset, limit, PAGE_BYTES)
        )
        return skill_success(
            "Repeat with offset=next_offset for more." if "next_offset" in page else "The end.", **page
        )


def _as_json(mime: str, data: bytes) -> bytes:
    """Text is paged as a string, and any other file as its base64."""
    if mime == "application/json":
        try:
            msgspec.json.decode(data, type=msgspec.Raw)
        except (msgspec.MsgspecError, RecursionError):
            mime = "text/plain"
        else:
            return data
    return msgspec.json.encode(data.decode(errors="replace") if mime.startswith("text/") else data)
