"""Runs a skill's script as a program: it gets flags and standard input, prints its result, and exits.

That is a subprocess, for which a worker thread waits, unless the script needs the application's own Python.
"""

from __future__ import annotations

import atexit
import codecs
import functools
import importlib.util
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Callable, Iterator

from dcc_bus import launch
from dcc_bus.errors import BusError
from dcc_bus.home import home_dir, read_record
from dcc_nodes.host import context
from dcc_nodes.host.results import skill_error, skill_success
from dcc_nodes.host.scripts import public

MAX_FLAG_CHARS = 8192
MAX_OUTPUT_BYTES = 256 << 20
MAX_MESSAGE_CHARS = 2000

_POWERSHELL = ("pwsh", "powershell"), ("-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File")
# For each suffix: the programs that can run it, best first, and their options.
_INTERPRETERS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    **dict.fromkeys((".sh", ".bash"), (("bash",), ())),
    **dict.fromkeys((".bat", ".cmd"), (("cmd",), ("/D", "/V:OFF", "/S", "/C"))),
    **dict.fromkeys((".js", ".jsx"), (("node",), ())),
    ".ts": (("tsx", "node"), ()),
    ".ps1": _POWERSHELL,
    ".vbs": (("cscript",), ("//Nologo",)),
}
_FLAG_NAME = re.compile(r"[A-Za-z][\w-]*", re.ASCII)
# No quoting keeps these from cmd, which reads a batch file's arguments twice.
_CMD_SYNTAX = re.compile(r'["%!^&|<>\r\n]')
_PLAIN_PYTHON = re.compile(r"python|pypy|mayapy|hython|3dsmaxpy", re.IGNORECASE)
# Our packages go last on the path, so that they hide nothing of another interpreter's.
_RUN_PYTHON = """import os, runpy, sys
sys.path += sys.argv.pop(1).split(os.pathsep)
del sys.argv[0]
sys.path[0] = os.path.dirname(sys.argv[0])
exec(os.environ.get("DCC_MCP_PYTHON_INIT_SNIPPET", ""), {})
runpy.run_path(sys.argv[0], run_name="__main__")"""

_running: set[subprocess.Popen[bytes]] = set()

if sys.platform == "win32":
    from dcc_nodes.host import windows_jobs

    _OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NO_WINDOW | windows_jobs.CREATE_SUSPENDED}
    _tethered = windows_jobs.tethered

    def _word(text: str) -> Any:
        return text

    def _kill_tree(pid: int) -> None:
        command = ["taskkill", "/T", "/F", "/PID", str(pid)]
        subprocess.run(command, capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW)

else:
    _OWN_GROUP: dict[str, Any] = {"start_new_session": True}

    def _word(text: str) -> Any:
        return text.encode()  # Whatever the locale, which may have no way to spell it.

    def _parents() -> Iterator[tuple[int, int]]:
        """Each process with its parent. A DCC's Python has no psutil, and a slim Linux image no `ps`."""
        if sys.platform == "linux":
            for name in filter(str.isdigit, os.listdir("/proc")):
                with suppress(OSError, IndexError):  # It has just ended.
                    yield int(name), int(Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1])
        else:
            for row in subprocess.run(["/bin/ps", "-A", "-o", "pid=,ppid="], capture_output=True).stdout.splitlines():
                child, parent = map(int, row.split())
                yield child, parent

    def _kill_tree(pid: int) -> None:
        """End its group, and the descendants that have left the group."""
        tree = [pid]
        with suppress(OSError):  # The group must end even where processes cannot be listed.
            parents = list(_parents())
            for ancestor in tree:
                tree += [child for child, parent in parents if parent == ancestor]
        for target in (-pid, *tree[1:]):
            with suppress(OSError):
                os.kill(target, signal.SIGKILL)

    @contextmanager
    def _tethered(pid: int) -> Iterator[None]:
        """If this process crashes meanwhile, a shell sees its pipe close and ends the group."""
        command = ["/bin/sh", "-c", f"read _ || kill -s KILL -- -{pid}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env={}, **_OWN_GROUP) as shell:
            try:
                yield
            finally:
                shell.kill()


def prepare(path: str, arguments: dict[str, Any], instance_id: str) -> Callable[[dict[str, Any]], Any]:
    """Return what runs the script, or raise `BusError` if it cannot start."""
    suffix, words = Path(path).suffix.lower(), flags(public(arguments))
    environment = {**os.environ, "PYTHONUTF8": "1", "PYTHONIOENCODING": "utf-8"}
    environment.update(DCC_MCP_HOME=str(home_dir()), DCC_MCP_INSTANCE_ID=instance_id)
    command: Any
    if suffix in (".bat", ".cmd"):
        line = batch_line([path, *words])
        command = f"{subprocess.list2cmdline(_interpreter(path))} {line}"
    elif suffix == ".py":
        python = _python()
        if python != sys.executable:
            environment.pop("PYTHONHOME", None)  # A DCC's own breaks any other Python.
        command = [python, "-c", _RUN_PYTHON, _our_packages(), path, *map(_word, words)]
    else:
        inline = _without_windows_marks(path) if suffix in (".sh", ".bash") else []
        command = [*_interpreter(path), *inline, path, *map(_word, words)]
    return functools.partial(_run, command, environment)


def run_inside(run: Callable[[], Any], path: str, arguments: dict[str, Any]) -> Any:
    """Lend `run` the process's arguments and streams. Reading the application's own input would hang it."""
    before = sys.argv, sys.stdin, sys.stdout
    sys.argv = [path, *flags(arguments)]
    sys.stdin = io.TextIOWrapper(io.BytesIO(json.dumps(arguments).encode()), "utf-8")
    sys.stdout = output = _ThreadOutput(sys.stdout)
    complaint = ""
    try:
        status = run()
    except SystemExit as stop:
        status, complaint = (int(stop.code), "") if isinstance(stop.code, int) else (1, str(stop.code))
    except BaseException:
        before[2].write(output.end())
        raise
    finally:
        sys.argv, sys.stdin, sys.stdout = before
    if status is None or type(status) is int:
        return _result(status or 0, output.end(), complaint)
    sys.stdout.write(output.end())
    return status


class _ThreadOutput(io.TextIOWrapper):
    """Keeps what this thread prints, and passes on the rest."""

    def __init__(self, stream: IO[str]) -> None:
        self._kept = io.BytesIO()
        super().__init__(self._kept, "utf-8", "replace", write_through=True)
        self._stream = stream
        self._thread: int | None = threading.get_ident()

    def write(self, text: str) -> int:
        return super().write(text) if threading.get_ident() == self._thread else self._stream.write(text)

    def end(self) -> str:
        self._thread = None  # A log handler may hold on to this stream.
        return _text(self._kept)


@atexit.register
def _stop_all() -> None:
    """A worker would end its own, but its thread does not outlive the main one."""
    for process in list(_running):
        _kill_tree(process.pid)


def flags(arguments: dict[str, Any]) -> list[str]:
    """Spell the simple arguments as `--row-count 3`."""
    words = []
    for name, value in arguments.items():
        if isinstance(value, (str, int, float)) and _FLAG_NAME.fullmatch(name):
            text = value if isinstance(value, str) else json.dumps(value)
            if len(text) <= MAX_FLAG_CHARS and "\0" not in text:
                words += ["--" + name.replace("_", "-"), text]
    return words


def batch_line(words: list[str]) -> str:
    """Quote a batch file and its arguments for `cmd /S /C`."""
    for word in words:
        found = _CMD_SYNTAX.search(word)
        if found:
            raise BusError("invalid-params", f"A batch file cannot safely be given {found[0]!r}, as in {word[:80]!r}.")
    quoted = (word if re.fullmatch(r"[\w.-]+", word, re.ASCII) else f'"{word}"' for word in words)
    return f'"{" ".join(quoted)}"'


def read_output(text: str) -> Any:
    result = _printed_json(text)
    return skill_success(text.strip()) if result is None else result


def _printed_json(text: str) -> Any:
    """Return the JSON that is all of the text or its last line. Text before that is passed on as printed."""
    text = text.strip()
    before, _, last_line = text.rpartition("\n")
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, RecursionError):
        result = json.loads(last_line)
        if isinstance(result, dict):
            print(before)
            return result
    return None


def _interpreter(path: str) -> list[str]:
    name, suffix = os.path.basename(path), Path(path).suffix.lower()
    if suffix not in _INTERPRETERS:
        raise BusError("backend-error", f"{name} cannot be run: no interpreter is known for `{suffix}`.")
    candidates, options = _INTERPRETERS[suffix]
    for program in filter(None, map(shutil.which, candidates)):
        return [program, *options]
    raise BusError("backend-error", f"{name} needs {' or '.join(candidates)}, which is not on this host's PATH.")


def _without_windows_marks(path: str) -> list[str]:
    """Bash takes a BOM or a carriage return for part of a command, so it is given the text of such a file."""
    try:
        saved = Path(path).read_bytes()
    except OSError:  # Bash will say why.
        return []
    text = saved.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    from_windows = saved.startswith(codecs.BOM_UTF8) or saved.partition(b"\n")[0].endswith(b"\r")
    return ["-c", _word(text)] if from_windows else []


def _python() -> str:
    chosen = os.environ.get("DCC_MCP_PYTHON_EXECUTABLE", "").strip()
    if not chosen and _PLAIN_PYTHON.match(os.path.basename(sys.executable or "")):
        return sys.executable
    found = shutil.which(chosen or read_record(launch.LAUNCH).get("python", ""))
    if found is None or not _PLAIN_PYTHON.match(os.path.basename(found)):  # A DCC's binary would open a window.
        message = (
            f"Set DCC_MCP_PYTHON_EXECUTABLE to a command-line Python, such as mayapy. It is {chosen or 'not set'}."
        )
        raise BusError("backend-error", message)
    return found


@functools.lru_cache(maxsize=None)
def _our_packages() -> str:
    found = (importlib.util.find_spec(name) for name in ("dcc_mcp_core", "dcc_nodes", "dcc_skills", "dcc_bus", "zmq"))
    return os.pathsep.join(
        dict.fromkeys(str(Path(spec.origin).parent.parent) for spec in found if spec and spec.origin)
    )


def _run(command: Any, environment: dict[str, str], arguments: dict[str, Any]) -> Any:
    return _result(*execute(command, environment, json.dumps(arguments).encode()))


def execute(
    command: Any, environment: dict[str, str], stdin: bytes = b"", meanwhile: Callable[[], None] = lambda: None
) -> tuple[int, str, str]:
    """Return a program's exit status, output and errors. A cancel of the current call kills it with all it began."""
    # Files, because a pipe stays open for as long as any grandchild lives.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        given.write(stdin)
        given.seek(0)
        process = subprocess.Popen(command, stdin=given, stdout=output, stderr=errors, env=environment, **_OWN_GROUP)
        _running.add(process)
        try:
            with _tethered(process.pid):
                _wait(process, (output, errors), meanwhile)
        finally:
            if process.returncode is None:
                _kill_tree(process.pid)
                process.wait()
            _running.remove(process)
        return process.returncode, _text(output), _text(errors)


def _result(status: int, printed: str, complaint: str) -> Any:
    sys.stdout.write(complaint)
    if not status:
        return read_output(printed)
    result = _printed_json(printed)
    if isinstance(result, dict) and "success" in result:
        return {**result, "success": False, "exit_code": status}
    last_words = (complaint.strip() or printed.strip())[-MAX_MESSAGE_CHARS:]
    failure = skill_error(f"The script exited with {status}. {last_words}".strip(), "non_zero_exit")
    return {**failure, "exit_code": status}


def _wait(process: subprocess.Popen[bytes], streams: tuple[IO[bytes], ...], meanwhile: Callable[[], None]) -> None:
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.01)
        if sum(os.fstat(stream.fileno()).st_size for stream in streams) > MAX_OUTPUT_BYTES:
            raise OverflowError(f"the script printed more than {MAX_OUTPUT_BYTES >> 20} MiB")
        if process.returncode is not None:
            return
        context.check_cancelled()
        meanwhile()


def _text(stream: IO[bytes]) -> str:
    stream.seek(0)
    return stream.read().decode("utf-8-sig", errors="replace")
