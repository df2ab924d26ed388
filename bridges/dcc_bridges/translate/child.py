"""A child process with pipes. Neither it nor what it starts outlives this process, even one that is killed."""

from __future__ import annotations

import asyncio
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from dcc_bridges.family import EXIT_GRACE_SECS, Family
from dcc_bus.errors import BusError

PIPES_NEED_THREADS = sys.platform == "win32"  # The only loop there that can watch ZeroMQ cannot watch a pipe.


class Child(asyncio.Protocol):
    def __init__(self, words: list[str], on_output: Callable[[bytes], None]) -> None:
        self._on_output = on_output
        self._loop = asyncio.get_running_loop()
        self._family = Family()
        try:
            program = shutil.which(words[0]) or words[0]  # Windows would not find `npx.cmd` for `npx`.
            self._process = self._family.start([program, *words[1:]], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except (OSError, ValueError) as error:
            self._family.kill()
            raise BusError("bad-request", f"Cannot start {words[0]!r}: {getattr(error, 'strerror', error)}.") from None
        self._exited = self._in_thread(self._process.wait)
        self._silent: asyncio.Future[Any] = self._loop.create_future()
        self._output: asyncio.ReadTransport | None = None

    async def connect(self) -> None:
        self.input: asyncio.WriteTransport
        if PIPES_NEED_THREADS:
            self.input, self._silent = _ThreadedInput(self._process.stdin), self._in_thread(self._read)
        else:
            self.input, _ = await self._loop.connect_write_pipe(asyncio.Protocol, self._process.stdin)
            self._output, _ = await self._loop.connect_read_pipe(lambda: self, self._process.stdout)

    def data_received(self, data: bytes) -> None:
        self._on_output(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._silent.set_result(None)

    async def until_ended(self) -> None:
        """Return when it has exited or closed its output. What it started may hold the pipe open after it."""
        await asyncio.wait([self._exited, self._silent], return_when=asyncio.FIRST_COMPLETED)

    async def stop(self) -> int | None:
        """End it and all that it started, read what it last wrote, and return its exit status."""
        try:
            if not self.input.is_closing():
                self.input.abort()
            await asyncio.wait([self._exited], timeout=EXIT_GRACE_SECS)
            self._family.warn()
            await asyncio.wait([self._exited], timeout=EXIT_GRACE_SECS)
        finally:
            self._process.kill()  # It may have left the group.
            self._family.kill()
        await asyncio.wait([self._exited, self._silent], timeout=EXIT_GRACE_SECS)
        self._on_output = lambda _: None
        if self._output is not None:
            self._output.close()
        return self._process.returncode

    def _in_thread(self, blocking: Callable[[], object]) -> asyncio.Future[None]:
        def run() -> None:
            with suppress(RuntimeError, CancelledError):  # The loop has closed.
                blocking()
                self._loop.call_soon_threadsafe(done.set_result, None)

        done: asyncio.Future[None] = self._loop.create_future()
        threading.Thread(target=run, daemon=True).start()
        return done

    def _read(self) -> None:
        async def deliver(chunk: bytes) -> None:
            self.data_received(chunk)

        assert self._process.stdout is not None
        while chunk := os.read(self._process.stdout.fileno(), 1 << 16):
            asyncio.run_coroutine_threadsafe(deliver(chunk), self._loop).result()  # Waiting holds a flood back.


class _ThreadedInput(asyncio.WriteTransport):
    def __init__(self, pipe: Any) -> None:
        self._pipe, self._thread = pipe, ThreadPoolExecutor(1)
        self._given = self._written = 0
        self._closing = False

    def write(self, data: Any) -> None:
        def write() -> None:
            self._pipe.write(data)
            self._pipe.flush()
            self._written += len(data)

        self._given += len(data)
        self._thread.submit(write)

    def get_write_buffer_size(self) -> int:
        return self._given - self._written

    def is_closing(self) -> bool:
        return self._closing

    def abort(self) -> None:
        self._closing = True
        self._thread.submit(self._pipe.close)
        self._thread.shutdown(wait=False)
