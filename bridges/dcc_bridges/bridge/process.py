"""A bridge as a process of its own."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from dcc_bridges import loop
from dcc_bridges.bridge.exchange import Json
from dcc_bridges.daemon import memory
from dcc_bus.home import machine_id


def own_process() -> Json:
    """The facts by which the gateway notices that this process has died."""
    return {"pid": os.getpid(), "machine": machine_id()}


def run(bridge: Coroutine[Any, Any, None]) -> None:
    """Run it until it ends, or until a signal cancels it."""

    async def main() -> None:
        memory.tune()  # The same meshes pass through here.
        task = asyncio.create_task(bridge)

        def stop(*_: object) -> None:
            if not task.cancelling():  # A second signal must not cut the tidying short.
                task.get_loop().call_soon_threadsafe(task.cancel)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        with suppress(asyncio.CancelledError):
            await task

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    loop.run(main())
