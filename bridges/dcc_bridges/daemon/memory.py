"""Keeps the daemon small and quick while meshes pass through it."""

from __future__ import annotations

import asyncio
import ctypes
import gc
import os
import platform
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

CHECK_EVERY_SECS = 1
SLACK_BYTES = 4 << 20
BUSY_SLACK_BYTES = 32 << 20  # A collection holds up every call, so a busy daemon puts it off.
BUSY_CPU_SECS = 0.07  # Above a studio's heartbeats, and below its calls.
DESCRIPTORS = 10_240  # The most that macOS allows.
_M_ARENA_MAX = -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@contextmanager
def lean_start() -> Iterator[None]:
    """Surround the imports. aiohttp's reads every root certificate, which a daemon on loopback never needs."""
    if _GLIBC is not None:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)  # Or each thread keeps freed memory of its own.
    usual = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    yield
    if usual is None:
        del os.environ["SSL_CERT_FILE"]
    else:
        os.environ["SSL_CERT_FILE"] = usual


def tune() -> None:
    # A mesh is millions of small lists, and the default thresholds would scan them all again and again.
    gc.collect()
    gc.freeze()
    gc.set_threshold(400_000, 20, 100)
    _allow_many_descriptors()
    process = psutil.Process()
    _give_back(process, process.memory_info().rss, time.process_time())


def _allow_many_descriptors() -> None:
    """Each host and each client takes one, and a shell's usual limit is 1,024, or 256 on macOS."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < DESCRIPTORS:
            resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS if hard < 0 else min(DESCRIPTORS, hard), hard))


def trim() -> None:
    if _GLIBC is not None:
        _GLIBC.malloc_trim(0)


def _give_back(process: psutil.Process, usual: int, cpu_before: float) -> None:
    """Python's free lists and glibc each hold on to freed memory, up to the largest mesh so far."""
    size = process.memory_info().rss
    if size > usual + SLACK_BYTES:
        collects = size > usual + BUSY_SLACK_BYTES or time.process_time() - cpu_before <= BUSY_CPU_SECS
        if collects:
            gc.collect()
        trim()
        size = process.memory_info().rss
        usual = size if collects else usual
    asyncio.get_running_loop().call_later(CHECK_EVERY_SECS, _give_back, process, min(usual, size), time.process_time())
