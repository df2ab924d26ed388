"""Carries artefacts over a link between machines, ahead of the call or reply that names them."""

from __future__ import annotations

import hashlib
import logging
import re
import tempfile
import time
from typing import IO, Iterator

from dcc_bus import artefacts, wire
from dcc_bus.errors import BusError
from dcc_bus.wire import Message

log = logging.getLogger(__name__)

PART_BYTES = 256 << 10
MAX_CARRIED_BYTES = 256 << 20  # With one message.
MAX_CARRIED = 1000
RESEND_AFTER_SECS = 60

_URI = re.compile(artefacts.URI.pattern.encode())


class Courier:
    """One for each link. Parts keep their order, so it receives one artefact at a time."""

    def __init__(self) -> None:
        self._sent: dict[str, float] = {}
        self._draft: IO[bytes] | None = None
        self._hash = hashlib.sha256()

    def parts_for(self, body: bytes) -> Iterator[Message]:
        """Yield what this machine's store has of the artefacts that a message names."""
        room, now = MAX_CARRIED_BYTES, time.monotonic()
        names = list(dict.fromkeys(_URI.findall(body)))[:MAX_CARRIED]
        if names:
            self._sent = {uri: at for uri, at in self._sent.items() if now - at < RESEND_AFTER_SECS}
        for name in names:
            try:
                ref = artefacts.find(f"artefact://sha256/{name.decode()}")
                if ref.size_bytes > room:
                    log.warning("%s stays here: a message carries %s MiB at most.", ref.uri, MAX_CARRIED_BYTES >> 20)
                elif ref.uri not in self._sent:
                    room -= ref.size_bytes
                    yield from _parts(ref)
                    self._sent[ref.uri] = now
            except (BusError, OSError):
                continue  # It is not in this store, and the other end may well have it.

    def take(self, part: Message) -> None:
        """The call goes on if an artefact cannot be kept: whoever reads it hears that it is not there."""
        try:
            self._take(part)
        except (BusError, OSError, KeyError, TypeError, ValueError) as error:
            log.warning("An artefact from another machine was not kept: %s", error)
            self._discard()

    def close(self) -> None:
        """Start afresh, for another link."""
        self._sent = {}
        self._discard()

    def _discard(self) -> None:
        if self._draft is not None:
            self._draft.close()
        self._draft = None

    def _take(self, part: Message) -> None:
        fields = wire.unpack(part.body)
        if fields["offset"] == 0:
            self._discard()
            self._draft, self._hash = tempfile.TemporaryFile(dir=artefacts.folder()), hashlib.sha256()  # noqa: SIM115
        if self._draft is None:
            return  # The rest of one that was refused.
        if self._draft.tell() + len(fields["data"]) > MAX_CARRIED_BYTES:
            raise ValueError(f"it has over {MAX_CARRIED_BYTES >> 20} MiB")
        self._draft.write(fields["data"])
        self._hash.update(fields["data"])
        if "mime" in fields:
            if part.id != f"artefact://sha256/{self._hash.hexdigest()}":
                raise ValueError("its bytes do not have the checksum in its URI")
            mime, name = fields["mime"], fields.get("display_name")
            if not re.fullmatch(r"[ -~]{1,255}", mime):  # It becomes an HTTP header.
                raise ValueError("its media type is not one line of ASCII")
            try:
                artefacts.find(part.id)  # What is said of one that is here already stands.
            except BusError:
                self._draft.seek(0)
                artefacts.put_bytes(self._draft.read(), mime, name[:255] if isinstance(name, str) else None)
            self._discard()


def _parts(ref: artefacts.FileRef) -> Iterator[Message]:
    with ref.path.open("rb") as file:
        for offset in range(0, ref.size_bytes or 1, PART_BYTES):
            fields = {"offset": offset, "data": file.read(PART_BYTES)}
            if offset + PART_BYTES >= ref.size_bytes:
                fields.update(mime=ref.mime, display_name=ref.display_name)
            yield Message(wire.ARTEFACT, wire.GATEWAY, ref.uri, wire.pack(fields))
