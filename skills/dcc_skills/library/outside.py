"""Work that the pipeline tools have done outside the application: by a program, or by the daemon's Python."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path
from typing import Any, Callable

from dcc_bus import launch
from dcc_bus.home import read_record
from dcc_nodes.host import programs
from dcc_skills.library.refusal import Refusal

_FFMPEG = "Install FFmpeg: `apt install ffmpeg`, `brew install ffmpeg` or `winget install Gyan.FFmpeg`"
_CURES = {
    "ffmpeg": _FFMPEG,
    "ffprobe": _FFMPEG,
    "git": "Install Git: `apt install git`, `brew install git` or `winget install Git.Git`",
}
_USD_SEARCH_PATH = "PXR_AR_DEFAULT_SEARCH_PATH"  # Folders of assets, and no code.
_CALL = """import json, runpy, sys
try:
    answer = {"result": runpy.run_path(sys.argv[1])[sys.argv[2]](**json.load(sys.stdin))}
except Exception as error:
    answer = {"error": str(error).strip() or repr(error), "missing": isinstance(error, ModuleNotFoundError)}
print("\\n" + json.dumps(answer))"""


def _output(name: str, command: list[str], variables: dict[str, str], **options: Any) -> str:
    # As for the daemon: an application's library and plug-in paths break other programs.
    environment = {key: value for key, value in os.environ.items() if launch.INHERITED.fullmatch(key)}
    status, printed, complaint = programs.execute(command, {**environment, **variables}, **options)
    if status:
        last_words = complaint.strip()[-programs.MAX_MESSAGE_CHARS :]
        raise Refusal(f"{name} exited with {status}. {last_words}".strip(), "program_failed")
    return printed


def run(program: str, *words: object, meanwhile: Callable[[], None] = lambda: None, **variables: str) -> str:
    """Return what a program on the PATH prints."""
    found = shutil.which(program)
    if found is None:
        cure = f"{_CURES[program]}. Then start the application with it on the PATH."
        raise Refusal(f"{program} is not on this host's PATH. {cure}", "program_not_found")
    return _output(program, [found, *map(str, words)], variables, meanwhile=meanwhile)


def in_full_python(file: Path, function: str, cure: str, **arguments: Any) -> dict[str, Any]:
    """Call a function of a file. The host's Python may lack its packages, or have others of their names, as `pxr`."""
    record = read_record(launch.LAUNCH)
    python = record.get("python", "")
    if not os.path.isfile(python):
        advice = "Install dcc-mcp-bus on this machine, and run `dcc-mcp-cli setup`."
        raise Refusal(f"This tool needs the daemon's Python, and none is recorded here. {advice}", "program_not_found")
    command = [python, "-P", "-c", _CALL, str(file), function]
    variables = {"PYTHONPATH": record["pythonpath"], "PYTHONUTF8": "1"}
    variables[_USD_SEARCH_PATH] = os.environ.get(_USD_SEARCH_PATH, "")
    printed = _output("Python", command, variables, stdin=json.dumps(arguments, default=str).encode())
    answer = json.loads(printed.splitlines()[-1])
    if answer.get("missing"):
        raise Refusal(f"{answer['error']} in {python}. {cure}", "extra_not_installed")
    if "error" in answer:
        raise Refusal(answer["error"][-programs.MAX_MESSAGE_CHARS :], "invalid_input")
    return answer["result"]
