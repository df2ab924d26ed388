"""The log files of the daemon and the other `dcc-mcp-server` modes: one for each process, in a folder they share."""

from __future__ import annotations

import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from dcc_bridges.daemon.settings import Settings
from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir

LINE = "%(asctime)s %(levelname)s %(name)s: %(message)s"
MIN_SECRET_CHARS = 4  # Masking a shorter one would riddle the log, and so give it away.

_ENTRY = re.compile(r"(\d{4}-\S+) ([A-Z]+) (\S+): (.*)", re.DOTALL)
_secrets: list[str] = []
_settings = Settings()


def hide(secrets: list[str]) -> None:
    """Mask these from now on, in the lines of libraries too."""
    global _secrets
    _secrets = sorted({*_secrets, *(each for each in secrets if len(each) >= MIN_SECRET_CHARS)}, key=len, reverse=True)


def folder(settings: Settings) -> Path:
    return Path(settings.log_dir or daemon_dir() / "logs").expanduser().absolute()


def files(settings: Settings) -> list[tuple[Path, int, os.stat_result]]:
    """Return each log file with the pid that wrote it, the newest first. No other file in the folder is ours."""
    name = re.compile(rf"{re.escape(settings.log_file_prefix)}\.(\d{{1,9}})\.\d{{8}}(?:\.(\d+))?\.log")
    found = []
    for path in folder(settings).glob("*.log"):
        if match := name.fullmatch(path.name):
            with suppress(FileNotFoundError):  # Another process has just removed it.
                facts = path.stat()
                found.append((facts.st_mtime, float(match[2] or "inf"), path, int(match[1]), facts))
    return [each[2:] for each in sorted(found, reverse=True)]


def entries(max_bytes: int = 1 << 20) -> list[dict[str, str | int]]:
    """Return the last `max_bytes` of what all processes logged in this one's folder, the newest entry first."""
    found: list[dict[str, str | int]] = []
    for path, pid, facts in files(_settings):
        if max_bytes <= 0:
            break
        with suppress(OSError), path.open("rb") as file:
            file.seek(max(facts.st_size - max_bytes, 0))
            found += [{**entry, "pid": pid} for entry in _parsed(file.read(max_bytes).decode(errors="replace"))]
        max_bytes -= facts.st_size
    return sorted(found, key=lambda entry: entry["at"], reverse=True)


def _parsed(text: str) -> Iterator[dict[str, str]]:
    for entry in reversed(re.split(r"\n(?!\t)", text)):
        if match := _ENTRY.fullmatch(entry.replace("\n\t", "\n")):
            yield dict(zip(("at", "level", "logger", "message"), match.groups(), strict=True))


def start(settings: Settings, stderr: str | None) -> None:
    """Send this process's log to its file, and to standard error in the format `stderr`."""
    global _settings
    _settings = settings
    outputs: list[tuple[logging.Handler, str]] = [(logging.StreamHandler(), stderr)] if stderr else []
    if not settings.no_log_file:
        outputs.append((_Files(settings), LINE))
    for handler, line in outputs:
        handler.setFormatter(_Masked(line))
    handlers = [handler for handler, _ in outputs] or [logging.NullHandler()]
    logging.basicConfig(level=settings.log_level.upper(), handlers=handlers, force=True)


class _Masked(logging.Formatter):
    default_time_format, default_msec_format = "%Y-%m-%dT%H:%M:%S", "%s.%03dZ"
    converter = staticmethod(time.gmtime)

    def format(self, record: logging.LogRecord) -> str:
        from dcc_nodes.masking import mask_text

        text = super().format(record)
        for secret in _secrets:
            text = text.replace(secret, "***")
        text = mask_text(text, len(text))
        return "\n\t".join(text.splitlines())  # So that no text in a message passes for an entry.


class _Files(logging.Handler):
    """The standard handlers rotate by size or by time, but not both, and know nothing of other processes' files."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings, self._folder = settings, folder(settings)
        self._file: BinaryIO | None = None
        self._day = ""
        self._rolled = 0
        if not re.fullmatch(r"\w[\w.-]{0,99}", settings.log_file_prefix):
            raise BusError("bad-request", "--log-file-prefix takes letters, digits, '.', '_' and '-'.")
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            if not os.access(self._folder, os.W_OK):
                raise PermissionError(0, "Permission denied")
        except OSError as error:
            cure = "Choose another with --log-dir, or pass --no-log-file."
            raise BusError("bad-request", f"Cannot write logs in {self._folder}: {error.strerror}. {cure}") from None

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = f"{self.format(record)}\n".encode(errors="backslashreplace")
            file = self._file_for(len(line), time.strftime("%Y%m%d", time.localtime(record.created)))
            file.write(line)
        except Exception:
            self.handleError(record)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def _file_for(self, size: int, day: str) -> BinaryIO:
        policy, limit = self._settings.log_rotation, self._settings.log_max_size
        if self._file is not None:
            if policy != "size" and day != self._day:
                self.close()
            elif policy != "daily" and 0 < limit < self._file.tell() + size:
                self.close()
                self._rolled += 1
                with suppress(OSError):  # It was removed, or on Windows a reader has it open.
                    self._path().replace(self._path(f".{self._rolled}"))
        if self._file is None:
            self._day = day
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file = open(self._path(), "ab", 0, opener=lambda path, flags: os.open(path, flags, 0o600))  # noqa: SIM115
            self._prune()
        return self._file

    def _path(self, number: str = "") -> Path:
        return self._folder / f"{self._settings.log_file_prefix}.{os.getpid()}.{self._day}{number}.log"

    def _prune(self) -> None:
        import psutil

        settings = self._settings
        max_age, max_total = settings.log_retention_days * 86400, settings.log_max_total_size_mb << 20
        total = own = 0
        seen = {os.getpid()}
        for path, pid, facts in files(settings):
            in_use = path == self._path() or (pid not in seen and psutil.pid_exists(pid))
            seen.add(pid)
            total += facts.st_size
            if in_use:
                continue
            own += pid == os.getpid()
            too_many = pid == os.getpid() and own > settings.log_max_files
            if too_many or 0 < max_age < time.time() - facts.st_mtime or 0 < max_total < total:
                total -= facts.st_size if too_many else 0
                with suppress(OSError):
                    path.unlink()
