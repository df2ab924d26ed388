"""A plan is a list of steps. Either all of them are carried out, or those that were are taken back."""

import itertools
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from dcc_bus import files
from dcc_bus.errors import BusError

MAX_FILE_BYTES = 64 << 20

Change = Callable[[bytes | None], bytes | None]  # From a file's content to what it should be. None: no file.


@dataclass(frozen=True)
class Step:
    summary: str
    path: Path
    apply: Callable[[ExitStack], None]  # It puts on the stack whatever takes it back.


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)  # What is left out and why. The rest goes ahead.

    def add(self, *steps: Step | None) -> None:
        """Several versions of a DCC may share a file."""
        for step in filter(None, steps):
            if all(step.path != other.path for other in self.steps):
                self.steps.append(step)

    def execute(self) -> None:
        with ExitStack() as rollback:
            for step in self.steps:
                try:
                    step.apply(rollback)
                except (BusError, OSError) as error:
                    kind, cause = (error.kind, error.message) if isinstance(error, BusError) else ("io-error", error)
                    message = f"This step failed, so all were taken back: {step.summary}. {cause}"
                    raise BusError(kind, message, rolled_back=True) from None
            rollback.pop_all()


def read(path: Path) -> bytes | None:
    if not path.exists():
        return None
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise BusError("invalid-params", f"{path} is not a file of up to {MAX_FILE_BYTES >> 20} MiB.")
    return path.read_bytes()


def edit(summary: str, path: Path, change: Change, users: bool = False) -> Step | None:
    """The step that changes a file, or None if it is right already. A file that is the `users` gets a backup."""

    def before_and_after() -> tuple[bytes | None, bytes | None]:
        try:
            before = read(path)
            after = change(before)
        except (ValueError, OSError) as error:
            raise BusError("invalid-params", f"{path} is left as it is: {error}.") from None
        if before not in (None, after) and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o200):
            raise BusError("invalid-params", f"{path} is left as it is: it is read-only.")
        return before, after

    def apply(rollback: ExitStack) -> None:
        before, after = before_and_after()  # Its program may have written it since the plan was shown.
        if users and before not in (None, after):
            back_up(path, rollback)
        if after is None and path.is_symlink() and users:
            after = b""
        write(path, after, rollback)

    before, after = before_and_after()
    return None if before == after else Step(summary, path, apply)


def back_up(path: Path, rollback: ExitStack) -> None:
    names = (path.with_name(f"{path.name}.dcc-mcp-{number}.bak") for number in itertools.count(1))
    backup = next(name for name in names if not os.path.lexists(name))
    _replace(backup, path.read_bytes(), like=path)
    rollback.callback(backup.unlink)


def write(path: Path, content: bytes | None, rollback: ExitStack) -> None:
    target = path.resolve()  # A link stays a link.
    before = read(target)
    if content is not None:
        make_folder(target.parent, rollback)
    _replace(target, content, like=target)
    rollback.callback(_replace, target, before, like=target)


def make_folder(folder: Path, rollback: ExitStack) -> None:
    for missing in [each for each in (*reversed(folder.parents), folder) if not each.exists()]:
        missing.mkdir()
        rollback.callback(remove_if_empty, missing)


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _replace(path: Path, content: bytes | None, like: Path) -> None:
    """No reader sees half a file. A new one is the owner's alone, since clients keep secrets in theirs."""
    if content is None:
        path.unlink(missing_ok=True)
        return
    with files.replacing(path) as draft:
        files.create(draft, content, 0o600, sync=True)
        if like.exists():
            shutil.copymode(like, draft)
            if sys.platform != "win32":
                with suppress(PermissionError):
                    os.chown(draft, like.stat().st_uid, like.stat().st_gid)
