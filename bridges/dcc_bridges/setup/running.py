"""Whether a client is open. Some keep their settings in memory, and write them back over a change to the file."""

import re
from contextlib import suppress
from pathlib import Path

import psutil

# Each matches a program's path, or `node` and a script's, in lower case and with forward slashes.
CLAUDE_DESKTOP = (
    r"(.*/)?claude-desktop(/.*(electron|app\.asar))?|.*/claude\.app/contents/macos/claude"
    r"|.*/(anthropicclaude|windowsapps/claude_[^/]*)/(.*/)?claude\.exe"
)
GEMINI = r"node (.*/)?gemini(-cli/.*\.js)?"

_HOME = "USERPROFILE" if psutil.WINDOWS else "HOME"
_RUNS_SCRIPTS = re.compile(r"(.*/)?(node|bun)(\.exe)?")


def is_open(program: str) -> bool:
    for process in psutil.process_iter(["cmdline"]):
        first, *rest = [word.replace("\\", "/").lower() for word in process.info["cmdline"] or [""]]
        if _RUNS_SCRIPTS.fullmatch(first):
            first = "node " + next((word for word in rest if not word.startswith("-")), "")
        if re.fullmatch(program, first) and _shares_home(process):
            return True
    return False


def _shares_home(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        home = process.environ().get(_HOME)  # Electron writes its title over its variables.
        return process.username() == psutil.Process().username() and (not home or Path(home) == Path.home())
    return False
