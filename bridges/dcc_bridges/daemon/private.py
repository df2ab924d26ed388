"""A daemon inside this process, in a temporary home that goes with it."""

from __future__ import annotations

import asyncio
import os
import socket
import tempfile
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from dcc_bridges.daemon import settings
from dcc_bridges.daemon.service import Daemon
from dcc_bus import home, launch
from dcc_bus.server import BrokerServer


def temporary_home() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="dcc-", ignore_cleanup_errors=True)


@asynccontextmanager
async def on_this_loop() -> AsyncIterator[BrokerServer]:
    """For a program that has a loop and never blocks it. Two threads would take turns at the GIL in every call."""
    with temporary_home() as folder, home.using(Path(folder)), ExitStack() as cleanup:
        daemon, lock = await _start(cleanup)
        running = asyncio.create_task(daemon.run(lock))
        try:
            yield daemon.bus
        finally:
            daemon.stop()
            await running


async def _start(cleanup: ExitStack) -> tuple[Daemon, int]:
    chosen = settings.resolve({"port": 0, "gateway_persist": True})
    lock = launch.take_lock()
    assert lock is not None
    cleanup.callback(os.close, lock)
    daemon = Daemon(chosen, cleanup.enter_context(socket.create_server(("127.0.0.1", 0))))
    await daemon.start()
    return daemon, lock


class PrivateDaemon:
    """On a thread of its own."""

    def __init__(self) -> None:
        """Return once it serves."""
        self._folder = temporary_home()
        self.home = Path(self._folder.name)
        self._started: Future[Daemon] = Future()
        self._thread = threading.Thread(target=self._run, name="dcc-mcp daemon", daemon=True)
        self._thread.start()
        if self._started.exception() is not None:
            self._thread.join()
        self._daemon = self._started.result()

    def close(self) -> None:
        self._daemon.stop()
        self._thread.join()

    def _run(self) -> None:
        # Not `asyncio.run`, which starts a thread to finish, as a process that is exiting cannot.
        # Not uvloop, which keeps descriptors open for the life of the process.
        with self._folder, home.using(self.home), ExitStack() as cleanup:
            loop = asyncio.SelectorEventLoop()
            cleanup.callback(loop.close)
            loop.set_default_executor(cleanup.enter_context(ThreadPoolExecutor(thread_name_prefix="dcc-mcp daemon")))
            try:
                loop.run_until_complete(self._serve(cleanup))
            except Exception as error:
                if self._started.done():
                    raise
                self._started.set_exception(error)

    async def _serve(self, cleanup: ExitStack) -> None:
        daemon, lock = await _start(cleanup)
        self._started.set_result(daemon)
        await daemon.run(lock)
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
