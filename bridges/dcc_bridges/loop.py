"""The event loop of the daemon and of each bridge."""

import asyncio
import sys
import time
from collections.abc import Callable, Coroutine
from typing import Any


def run(main: Coroutine[Any, Any, None]) -> None:
    if sys.platform == "win32":
        new_loop = asyncio.SelectorEventLoop  # The default loop there cannot watch ZeroMQ's descriptors.
    else:
        from uvloop import new_event_loop as new_loop

    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(main)


async def until(condition: Callable[[], bool], seconds: float) -> bool:
    """Return whether it came true in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.005)
    return True
