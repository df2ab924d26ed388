"""One file's turn, on a worker. Dask may give a file several turns, and so may later commands."""

from __future__ import annotations

import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import Timeout

from dcc_bridges.farm import seats
from dcc_bridges.farm.headless import START_TIMEOUT_SECS
from dcc_bridges.farm.receipts import Ledger, Receipt, changed, check_replaceable, digest, stamp
from dcc_bridges.farm.seats import Seat, Unfit
from dcc_bridges.farm.work import Json, Run
from dcc_bus.errors import UNKNOWN, BusError
from dcc_nodes.gateway.calls import arguments

MAX_OUTPUT_BYTES = 64 << 10
LOCK_POLL_SECS = 0.5
_DOUBTS = ("outcome-unknown", "file-changed")


def process(run: Run, worker: str, name: str) -> Json:
    """Return the file's row of the report. Raise `Unfit` if no file could succeed here."""
    file = Path(name)
    with seats.taken(run, worker) as seat:
        began = time.monotonic()
        try:
            row = _under_lock(run, seat, file)
        except Unfit:
            raise
        except BusError as error:
            row = failure(error)
        except OSError as error:
            row = failure(BusError("io-error", str(error)))
    return {"file": name, **row, "seconds": round(time.monotonic() - began, 3), "machine": socket.gethostname()}


def failure(error: BusError) -> Json:
    return {"status": "unknown" if error.kind in _DOUBTS else "failed", "error": error.to_dict()}


def _under_lock(run: Run, seat: Seat, file: Path) -> Json:
    if not file.is_file():
        raise BusError("not-found", f"There is no such file on {socket.gethostname()}.")
    ledger = Ledger(run, file)
    deadline = time.monotonic() + run.timeout_secs + START_TIMEOUT_SECS
    while time.monotonic() < deadline and not seat.is_closed:
        with suppress(Timeout), ledger.lock.acquire(LOCK_POLL_SECS):
            earlier = ledger.read()
            return (earlier and _settle(run, seat, file, ledger, earlier)) or _carry_out(run, seat, file, ledger)
    raise BusError("outcome-unknown", "Another worker or batch still holds the file.", UNKNOWN)


def _settle(run: Run, seat: Seat, file: Path, ledger: Ledger, receipt: Receipt) -> Json | None:
    """Say what came of an earlier turn, or None if the work is still to do."""
    is_ours = receipt.run_id == run.id
    if receipt.stage == "failed":
        error = BusError.from_dict(receipt.error or {})
        if error.kind == "file-changed" and (
            digest(file) != receipt.before if run.work.save else not run.retry_unknown
        ):
            return failure(error)
        return failure(error) if is_ours else None
    if not run.work.is_workflow and "__" in run.work.source and run.work.source != receipt.tool:
        raise BusError("bad-request", f"This batch was begun with {receipt.tool}. Give another --name.")
    has_stamp = stamp(file) == receipt.stamp
    if receipt.stage == "done":
        # A saved edit is taken to be in every later version, but not in the earlier one from a backup.
        holds = has_stamp or (digest(file) != receipt.before if run.work.save else is_ours)
        return _success(run, receipt) if holds else None
    content = digest(file) if run.work.save else None
    is_untouched = content == receipt.before if run.work.save else has_stamp
    if receipt.stage == "saving":
        if content == receipt.after:
            return _finish(run, file, ledger, receipt)
        if is_untouched and (draft := ledger.find_draft(receipt.after)):
            receipt.stamp, receipt.run_id = stamp(file), run.id
            ledger.publish(draft, receipt)
            return _finish(run, file, ledger, receipt)
    if run.work.save and not is_untouched:
        message = "A turn was cut short, and the file has changed since. Look at it; with another --name it runs again."
    elif (run.retry_unknown and not is_ours) or seat.is_repeatable():
        return None
    else:
        message = "The tool was cut short. The file is unsaved, but what else it did is unknown. See --retry-unknown."
    raise BusError("outcome-unknown", message, UNKNOWN)


def _carry_out(run: Run, seat: Seat, file: Path, ledger: Ledger) -> Json:
    work = run.work
    if work.save:
        check_replaceable(file)
    given = work.arguments_for(file)
    receipt = Receipt("running", run.id, stamp(file), digest(file) if work.save else None)
    seat.open(file)
    receipt.tool = seat.tool_name
    ledger.write(receipt)
    try:
        receipt.output = _bounded(seat.perform(given))
        if work.save:
            draft = ledger.new_draft(seat.instance_id)
            receipt.versions = seat.write_draft(file, draft)
            receipt.stage, receipt.after = "saving", digest(draft)
            ledger.write(receipt)
            ledger.publish(draft, receipt)
        elif stamp(file) != receipt.stamp:
            raise changed()
    except (BusError, OSError) as problem:
        error = problem if isinstance(problem, BusError) else BusError("io-error", f"{problem}.", True)
        ledger.drop_drafts()
        if error.kind != "file-changed" and stamp(file) != receipt.stamp:
            error = changed(failure=error.to_dict())
        is_cut_short = seat.is_closed or error.kind == "outcome-unknown"
        if error.kind == "file-changed" or not is_cut_short:
            receipt.stage, receipt.error = "failed", error.to_dict()
            ledger.write(receipt)
        raise error from None
    return _finish(run, file, ledger, receipt)


def _finish(run: Run, file: Path, ledger: Ledger, receipt: Receipt) -> Json:
    receipt.stage = "done"
    with suppress(OSError):  # The work stands, and the receipt before this one leads to the same answer or to none.
        receipt.stamp = stamp(file) if run.work.save else receipt.stamp
        ledger.write(receipt)
    ledger.drop_drafts()
    return _success(run, receipt)


def _success(run: Run, receipt: Receipt) -> Json:
    return {"status": "done" if receipt.run_id == run.id else "skipped", "output": receipt.output}


def _bounded(output: Any) -> Any:
    if len(arguments.pack(output)) <= MAX_OUTPUT_BYTES:
        return output
    return {"truncated": True, "message": f"The output had over {MAX_OUTPUT_BYTES >> 10} KiB."}
