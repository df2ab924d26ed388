"""Hands the files to Dask, which decides where each runs and runs it again if its worker is lost."""

# mypy: allow-untyped-calls

from __future__ import annotations

import asyncio
import itertools
import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
import distributed
from distributed.comm.inproc import global_manager

from dcc_bridges.farm import seats, task
from dcc_bridges.farm.work import Json, Run, name_problem
from dcc_bus.errors import UNKNOWN, BusError

CONNECT_SECS = 10
WORKER_WAIT_SECS = 600  # A studio's workers may be waiting in a queue of their own.
MAX_IN_FLIGHT = 2000

_LOCAL = {
    "distributed.scheduler.http.routes": [],  # Nothing serves them, so their modules need not load.
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


class _Portless:
    def start_http_server(self, *_: Any, **__: Any) -> None:
        """Dask opens HTTP ports even without a dashboard, and has no setting against it."""


class _Scheduler(_Portless, distributed.Scheduler): ...


class _Worker(_Portless, distributed.Worker): ...


@contextmanager
def rows(run: Run, files: list[Path], workers: int | None, scheduler: str | None) -> Iterator[Iterator[Json]]:
    """Give each file's row as it comes. However this is left, the run's DCCs have ended."""
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as cleanup:
        if scheduler is None:
            count = min(workers or 1, len(files))
            client = _local(cleanup, count)
            cleanup.callback(seats.close, run.id)
            window = 2 * count
        else:
            client = _remote(cleanup, scheduler)
            cleanup.callback(_close_everywhere, client, run.id)
            window = workers or MAX_IN_FLIGHT
        yield _results(client, run, files, window)


def _local(cleanup: ExitStack, workers: int) -> Any:
    """The work is in the DCCs, so workers can be threads. Then no socket takes pickles, from anyone."""
    global_manager._ip = "127.0.0.1"  # Only a label, for which Dask would look for a route to the internet.
    cleanup.enter_context(dask.config.set(_LOCAL))
    folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dcc-dask-"))
    cleanup.enter_context(dask.config.set({"temporary-directory": folder}))
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = distributed.SpecCluster(
        scheduler={"cls": _Scheduler, "options": {"protocol": "inproc://", **quiet}},
        workers={
            number: {"cls": _Worker, "options": {"nthreads": 1, "memory_limit": 0, **quiet}}
            for number in range(workers)
        },
        silence_logs=logging.CRITICAL,
    )
    cleanup.enter_context(cluster)
    return cleanup.enter_context(distributed.Client(cluster, set_as_default=False))


def _remote(cleanup: ExitStack, address: str) -> Any:
    try:
        client = cleanup.enter_context(distributed.Client(address, timeout=CONNECT_SECS, set_as_default=False))
    except (OSError, ValueError, RuntimeError) as error:
        raise BusError("not-ready", f"The Dask scheduler at {address} cannot be reached: {error}") from None
    try:
        client.wait_for_workers(1, WORKER_WAIT_SECS)
    except TimeoutError:
        raise BusError("not-ready", f"No worker joined {address} in {WORKER_WAIT_SECS} s.") from None
    return client


def _close_everywhere(client: Any, run_id: str) -> None:
    with suppress(Exception):  # Workers that cannot be told end their DCCs once those are idle.
        client.run(_close_here, run_id, on_error="ignore", callback_timeout=3 * CONNECT_SECS)


async def _close_here(run_id: str) -> None:
    await asyncio.to_thread(seats.close, run_id)


def _on_worker(run: Run, name: str) -> Json:
    try:
        return task.process(run, distributed.get_worker().id, name)
    except seats.Unfit as error:
        return {"unfit": error.to_dict()}


def _results(client: Any, run: Run, files: list[Path], window: int) -> Iterator[Json]:
    """Only a window of the list is with the scheduler, so a long one costs no more for each file."""
    for file in files:
        if problem := name_problem(file):
            yield {"file": str(file), **task.failure(BusError("bad-request", problem))}
    waiting = enumerate(str(file) for file in files if not name_problem(file))
    names, finished = {}, distributed.as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for number, name in itertools.islice(waiting, count):
            future = client.submit(_on_worker, run, name, key=f"scene-{run.id}-{number}")
            names[future.key] = name
            finished.add(future)

    submit(window)
    for future in finished:
        name = names.pop(future.key)
        try:
            row = future.result()
        except Exception as error:
            message = f"Dask gave no result: {error!r:.500}. Run the command again to learn the outcome."
            row = {"file": name, **task.failure(BusError("outcome-unknown", message, UNKNOWN))}
        if "unfit" in row:
            raise BusError.from_dict(row["unfit"])
        yield row
        if client.status != "running":
            raise BusError("link-lost", "The Dask scheduler was lost.", UNKNOWN)
        submit(1)
