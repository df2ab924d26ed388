"""Whether a client is open. Some keep their settings in memory, and write them back over a change to the file."""

import re
from contextlib import suppress
from pathlib import Path

import psutil

# Each matches the path of a program or of its script, in lower case and with forward slashes.
CLAUDE_DESKTOP = (
    r"(.*/)?claude-desktop(/.*(electron|app\.asar))?|.*/claude\.app/contents/macos/claude"
    r"|.*/(anthropicclaude|windowsapps/claude_[^/]*)/(.*/)?claude\.exe"
)
CLAUDE_CODE = rf"(?!(?:{CLAUDE_DESKTOP})$)(.*/)?claude(\.exe|-code/cli\.js)?"
GEMINI = r"(.*/)?gemini(-cli/.*\.js)?"

_HOME = "USERPROFILE" if psutil.WINDOWS else "HOME"
_RUNS_SCRIPTS = re.compile(r"(.*/)?(node|bun)(\.exe)?")


def pid_of(program: str) -> int | None:
    user = psutil.Process().username()
    for process in psutil.process_iter(["username", "cmdline"]):
        words = [word.replace("\\", "/").lower() for word in process.info["cmdline"] or [""]]
        if _RUNS_SCRIPTS.fullmatch(words[0]):
            words = [word for word in words[1:] if not word.startswith("-")] or words
        if process.info["username"] == user and re.fullmatch(program, words[0]) and _shares_home(process):
            return process.pid
    return None


def _shares_home(process: psutil.Process) -> bool:
    with suppress(psutil.Error, KeyError):
        return Path(process.environ()[_HOME]) == Path.home()
    return process.is_running()
