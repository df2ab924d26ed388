"""A Dask preload. It kills its own worker at the point of a save that a file beside the scene names."""

import os
import signal
from pathlib import Path

from dcc_bridges.farm.receipts import Ledger


def die_at(point, ledger):
    flag = Path(f"{ledger._file}.{point}")
    if flag.exists():
        flag.unlink()
        os.kill(os.getpid(), signal.SIGKILL)


def dask_setup(_):
    publish = Ledger.publish

    def dying(ledger, *arguments):
        die_at("before-rename", ledger)
        publish(ledger, *arguments)
        die_at("after-rename", ledger)

    Ledger.publish = dying
