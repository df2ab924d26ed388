"""Large bytes that pass between processes on one machine in shared memory, with a small descriptor on the bus.

A segment is written once, before anybody knows of it, so no reader sees half of one. It has no name in the file
system: the kernel frees it when the last process that holds it lets go, or dies.
"""

from __future__ import annotations

import mmap
import os
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Any

from dcc_bus.errors import BusError
from dcc_bus.home import machine_id

AVAILABLE = sys.platform in ("linux", "win32")  # On macOS a segment that others can open would outlive its processes.
KEEP_SECS = 10
MAX_KEPT = 16
MAX_KEPT_BYTES = 256 << 20
_TOKEN_BYTES = 16  # They end the segment. Its address alone could by now mean another.

if sys.platform == "win32":

    class _Segment:
        def __init__(self, size: int) -> None:
            self.size, self.address = size, f"Local\\dcc-mcp-{os.urandom(16).hex()}"
            self._memory = mmap.mmap(-1, size + _TOKEN_BYTES, self.address)

        def fill(self, data: bytes | bytearray, token: bytes) -> None:
            self._memory.write(data)
            self._memory.write(token)

        def close(self) -> None:
            self._memory.close()

    def _map(address: str, size: int) -> mmap.mmap:
        return mmap.mmap(-1, size, address, mmap.ACCESS_READ)

else:
    import fcntl

    class _Segment:
        size: int
        address: str
        _file: Any

        def __init__(self, size: int) -> None:
            if sys.platform == "linux":
                descriptor = os.memfd_create("dcc-mcp", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
                self._file = os.fdopen(descriptor, "wb", 0)
                self.size, self.address = size, f"/proc/{os.getpid()}/fd/{descriptor}"
                os.fchmod(descriptor, 0o400)
                os.posix_fallocate(descriptor, 0, size + _TOKEN_BYTES)
            else:
                raise OSError("This system has no memory files.")

        def fill(self, data: bytes | bytearray, token: bytes) -> None:
            os.writev(self._file.fileno(), [data, token])
            if sys.platform == "linux":
                fcntl.fcntl(self._file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)

        def close(self) -> None:
            self._file.close()

    def _map(address: str, size: int) -> mmap.mmap:
        descriptor = os.open(address, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return mmap.mmap(descriptor, size, access=mmap.ACCESS_READ)
        finally:
            os.close(descriptor)


class Writer:
    """Holds its latest segments for long enough that their readers can open them."""

    def __init__(self) -> None:
        self._kept: deque[tuple[float, _Segment]] = deque()
        self._spare: _Segment | None = None

    def put(self, data: bytes | bytearray) -> dict[str, Any]:
        """Return the descriptor."""
        if len(data) > MAX_KEPT_BYTES:
            raise BusError("too-large", f"A shared buffer holds at most {MAX_KEPT_BYTES >> 20} MiB.")
        spare, self._spare = self._spare, None
        if spare is not None and spare.size != len(data):
            spare.close()
            spare = None
        segment, token = spare or _Segment(len(data)), os.urandom(_TOKEN_BYTES)
        self._kept.append((time.monotonic() + KEEP_SECS, segment))
        segment.fill(data, token)
        return {"address": segment.address, "size": len(data), "token": token.hex(), "machine": machine_id()}

    def sweep(self) -> None:
        """Call it after each `put`, once the descriptor is on its way, and now and then while idle."""
        kept = self._kept
        while kept and (
            kept[0][0] < time.monotonic() or len(kept) > MAX_KEPT or sum(each.size for _, each in kept) > MAX_KEPT_BYTES
        ):
            kept.popleft()[1].close()
        if not kept:
            self.close()
        elif self._spare is None:  # Finding the pages for a frame takes longer than copying it.
            with suppress(OSError):
                self._spare = _Segment(kept[-1][1].size)

    def close(self) -> None:
        spare, self._spare = self._spare, None
        if spare is not None:
            spare.close()
        while self._kept:
            self._kept.pop()[1].close()


def read(descriptor: dict[str, Any]) -> memoryview:
    """Return a read-only view, without a copy. It stays valid for as long as it is held, whatever the writer does."""
    if descriptor["machine"] != machine_id():
        raise BusError("not-found", "The shared buffer is on another machine.")
    size = descriptor["size"]
    try:
        segment = _map(descriptor["address"], size + _TOKEN_BYTES)
    except (OSError, ValueError):
        segment = None
    if segment is None or segment[size:].hex() != descriptor["token"]:
        raise BusError("result-expired", "The shared buffer is gone, or is another user's. Open each one at once.")
    return memoryview(segment)[:size]
