"""One repository's issues, through the user's own GitHub CLI."""

import os
import shutil
import subprocess
from tempfile import TemporaryFile
from typing import TypeVar

import msgspec
from msgspec import Struct

from dcc_bus.errors import UNKNOWN, BusError
from dcc_nodes.masking import mask_text
from dcc_nodes.supervisor import processes

TIMEOUT_SECS = 30
MAX_ANSWER_BYTES = 32 << 20
MAX_ISSUES = 30

Parsed = TypeVar("Parsed")


class Comment(Struct):
    body: str


class Issue(Struct):
    number: int
    title: str
    state: str
    body: str
    comments: list[Comment]

    def mentions(self, text: str) -> bool:
        return text in self.body or any(text in comment.body for comment in self.comments)


_FIELDS = f"--json={','.join(Issue.__struct_fields__)}"


class Tracker:
    def __init__(self, repo: str) -> None:
        program = shutil.which("gh")
        if program is None or not os.path.isabs(program):  # Windows would take one from the current folder.
            raise BusError("not-found", "Filing needs the GitHub CLI. Install `gh`, and run `gh auth login`.")
        self._program, self._repo = program, repo

    def open_issues(self, search: str | None = None) -> list[Issue]:
        """Without a search, the newest."""
        words = ["list", "--state=open", f"--limit={MAX_ISSUES}", _FIELDS, *([f"--search={search}"] if search else [])]
        return _decoded(self._run(words), list[Issue])

    def issue(self, number: int) -> Issue:
        return _decoded(self._run(["view", str(number), _FIELDS]), Issue)

    def create(self, title: str, body: str) -> str:
        """Return its address, as `comment` does."""
        return self._run(["create", f"--title={title}", "--body-file=-"], body).decode(errors="replace").strip()

    def comment(self, number: int, body: str) -> str:
        return self._run(["comment", str(number), "--body-file=-"], body).decode(errors="replace").strip()

    def _run(self, words: list[str], body: str = "") -> bytes:
        command = [self._program, "issue", *words, f"--repo=github.com/{self._repo}"]
        environment = os.environ | {"GH_HOST": "github.com", "GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1"}
        environment |= {"NO_COLOR": "1", "CLICOLOR_FORCE": "0", "GH_FORCE_TTY": ""}
        # Files, since a child that outlives it would keep a pipe open.
        with TemporaryFile() as given, TemporaryFile() as output, TemporaryFile() as errors:
            given.write(body.encode())
            given.seek(0)
            process = subprocess.Popen(command, stdin=given, stdout=output, stderr=errors, env=environment)
            try:
                status = process.wait(TIMEOUT_SECS)
            except subprocess.TimeoutExpired:
                status = None
            finally:
                if process.poll() is None:
                    children = processes.identify(process.pid).descendants()
                    process.kill()
                    processes.signal_end(children, hard=True)
                    process.wait()
            output.seek(0)
            errors.seek(0)
            if status == 0:
                return output.read(MAX_ANSWER_BYTES)
            said = mask_text(errors.read(2000).decode(errors="replace").strip(), 500)
        what = f"did not end in {TIMEOUT_SECS} s." if status is None else f"failed: {said}"
        outcome = "It may have been filed. Look before you file again." if body else "Nothing was filed."
        raise BusError("tracker-failed", f"`gh issue {words[0]}` {what} {outcome}", bool(body) and UNKNOWN)


def _decoded(answer: bytes, shape: type[Parsed]) -> Parsed:
    try:
        return msgspec.json.decode(answer, type=shape)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BusError("tracker-failed", f"The answer of `gh` cannot be read: {error}. Nothing was filed.") from None
