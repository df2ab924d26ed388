"""Bounds what other machines can pile up in libzmq's buffers.

libzmq cannot: its high-water mark does not count the frames of an unfinished message, and aborts the process when it
meets a heartbeat. Nor does it say whose bytes it holds. Only closing the socket frees them.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable

import psutil

from dcc_bridges.daemon import memory
from dcc_bus.errors import BusError

log = logging.getLogger(__name__)

CEILING_BYTES = psutil.virtual_memory().total // 2  # No lower, since a studio's honest results may all come at once.
ROOM_BYTES = 256 << 20  # Above a daemon that stays large for another reason.
CHECK_EVERY_SECS = 1


async def guard(close_socket: Callable[[], None], open_socket: Callable[[], None]) -> None:
    """Until cancelled. Enrolled hosts keep their results, and join again by themselves."""
    process, ceiling = psutil.Process(), CEILING_BYTES
    while True:
        await asyncio.sleep(CHECK_EVERY_SECS)
        size = process.memory_info().rss
        if size <= ceiling:
            ceiling = max(CEILING_BYTES, min(ceiling, size + ROOM_BYTES))
            continue
        log.error("The daemon has grown to %s MiB, so it drops the links of enrolled machines.", size >> 20)
        close_socket()
        while True:
            await asyncio.sleep(CHECK_EVERY_SECS)  # libzmq frees the buffers and the port on its own thread.
            memory.trim()
            ceiling = max(CEILING_BYTES, process.memory_info().rss + ROOM_BYTES)
            try:
                open_socket()
                break
            except BusError as error:
                log.error("%s", error.message)
                close_socket()
