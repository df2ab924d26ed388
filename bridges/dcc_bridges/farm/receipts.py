"""What has been done to a file, kept where every worker and every later command finds it."""

from __future__ import annotations

import filecmp
import functools
import hashlib
import os
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from filelock import FileLock

from dcc_bridges.farm.work import Json, Run
from dcc_bus import files
from dcc_bus.errors import UNKNOWN, BusError

FOLDER = ".dcc-mcp-batch"
_COPYFILE_ACL, _COPYFILE_XATTR = 1, 4


class Receipt(msgspec.Struct):
    """Each stage is on disk before what it announces can happen."""

    stage: Literal["running", "saving", "done", "failed"]
    run_id: str
    stamp: list[int]  # The file's, as it was opened, or as it was left.
    before: str | None = None  # The digests of the file and of its replacement, if the batch saves.
    after: str | None = None
    tool: str = ""
    output: Any = None
    error: Json | None = None
    versions: int = 1  # How many of `.blend1`, `.blend2` and so on a save keeps.


def stamp(file: Path) -> list[int]:
    with file.open("rb") as stream:  # NFS refreshes a file's attributes only when it is opened.
        facts = os.fstat(stream.fileno())
    return [facts.st_size, facts.st_mtime_ns, facts.st_ino]


def digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def changed(**details: Any) -> BusError:
    """Nothing tells an artist's save from the tool's own, which a second run would repeat."""
    advice = "Look at it; with another --name it runs again."
    message = f"Someone, or the tool itself, wrote the file after it was opened. The batch left it so. {advice}"
    return BusError("file-changed", message, True, **details)


def check_replaceable(file: Path) -> None:
    if not (os.access(file, os.W_OK) and file.stat().st_mode & 0o222):  # Root may write anything.
        raise BusError("read-only", "The file is read-only, so it cannot be saved.")
    if file.stat().st_nlink > 1:
        raise BusError("hard-linked", "The file has other hard links, which saving would leave with the old scene.")


class Ledger:
    """One file's receipt for one batch. Hold `lock` to use it."""

    def __init__(self, run: Run, file: Path) -> None:
        self._file = file
        if run.work.save:  # Beside the file, since another user, machine or folder may bring the same edit.
            folder, name = file.parent / FOLDER, os.path.normcase(file.name)
            with suppress(FileExistsError):
                folder.mkdir()
                shutil.copymode(file.parent, folder)
        else:
            folder, name = Path(run.state_dir), str(file)
            if not folder.is_dir():
                raise BusError("not-found", f"This worker does not see {folder}. Give a shared --state-dir.")
        name = hashlib.sha256(os.fsencode(name)).hexdigest()[:24]
        self._receipt = folder / f"{name}.{run.work.key}.json"
        self.lock = FileLock(folder / f"{name}.lock", mode=stat.S_IMODE(folder.stat().st_mode) & 0o666)
        self._drafts = self._receipt.with_suffix(".drafts")

    def read(self) -> Receipt | None:
        try:
            return msgspec.json.decode(self._receipt.read_bytes(), type=Receipt)
        except FileNotFoundError:
            return None
        except msgspec.MsgspecError:
            message = f"The receipt {self._receipt} is damaged. Look at the file; remove the receipt to run it again."
            raise BusError("outcome-unknown", message, UNKNOWN) from None

    def write(self, receipt: Receipt) -> None:
        new = self._receipt.with_suffix(".new")
        new.touch(0o600)
        new.write_bytes(msgspec.json.encode(receipt))
        with suppress(FileNotFoundError):  # A tool's output is as private as its scene.
            new.chmod(stat.S_IMODE(self._file.stat().st_mode) & 0o666 | 0o600)
        _replace(new, self._receipt)

    def new_draft(self, instance_id: str) -> Path:
        """Named after its DCC: one whose worker was lost may still be writing its own."""
        self.drop_drafts()
        # Windows would make the draft its owner's alone, and a rename there keeps that.
        self._drafts.mkdir(0o777 if sys.platform == "win32" else 0o700)
        return self._drafts / f"{instance_id}.blend"

    def find_draft(self, wanted: str | None) -> Path | None:
        return next((each for each in self._drafts.glob("*.blend") if digest(each) == wanted), None)

    def drop_drafts(self) -> None:
        shutil.rmtree(self._drafts, ignore_errors=True)

    def publish(self, draft: Path, receipt: Receipt) -> None:
        """Put the draft in the file's place, in one step, unless the file is no longer the one that was opened."""
        file = self._file
        check_replaceable(file)
        _copy_access(file, draft)
        os.utime(draft)
        _sync(draft)
        if digest(file) != receipt.before:
            raise changed()
        if receipt.versions:
            self._keep_version(receipt)
        if stamp(file) != receipt.stamp:
            raise changed()
        _replace(draft, file)

    def _keep_version(self, receipt: Receipt) -> None:
        """As a copy, so that the file is never missing. A turn that was cut short here can do it again."""
        file, copy = self._file, self._drafts / "previous"
        versions = [Path(f"{file}{number + 1}") for number in range(receipt.versions)]
        if versions[0].is_file() and filecmp.cmp(file, versions[0], shallow=False):
            return
        shutil.copyfile(file, copy)
        _copy_access(file, copy)
        if stamp(file) != receipt.stamp:
            raise changed()
        gap = next((index for index, each in enumerate(versions) if not each.exists()), len(versions) - 1)
        for index in range(gap, 0, -1):
            files.patiently(functools.partial(os.replace, versions[index - 1], versions[index]))
        _replace(copy, versions[0])


def _copy_access(file: Path, draft: Path) -> None:
    if sys.platform == "win32":
        from dcc_bridges.farm import windows_files

        windows_files.copy_streams(file, draft)
        windows_files.copy_security(file, draft)
    else:
        facts = file.stat()
        for owner in ((-1, facts.st_gid), (facts.st_uid, -1)):
            with suppress(PermissionError):  # Only root gives a file away.
                os.chown(draft, *owner)
    if sys.platform == "darwin":
        import ctypes

        with file.open("rb") as old, draft.open("r+b") as new:  # It fails on a disk without them, and harms nothing.
            ctypes.CDLL(None).fcopyfile(old.fileno(), new.fileno(), None, _COPYFILE_ACL | _COPYFILE_XATTR)
    shutil.copystat(file, draft)  # On Linux with its extended attributes, which hold ACLs.


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        files.flush_to_disk(descriptor)
    finally:
        os.close(descriptor)


def _replace(new: Path, path: Path) -> None:
    """In an order that holds through a power cut."""
    _sync(new)
    files.patiently(lambda: os.replace(new, path))
    if sys.platform != "win32":
        with suppress(OSError):  # Some network disks cannot sync a folder.
            _sync(path.parent)
