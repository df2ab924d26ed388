"""The skill folders that this host announces, kept in step with the disk.

The disk may be slow, or hang. So each look at it is made by a thread that lives for that look alone.
"""

from __future__ import annotations

import importlib.util
import itertools
import logging
import os
import re
import shutil
import sys
import threading
import time
from typing import Any, Callable

from dcc_bus import launch
from dcc_skills import discovery, packs
from dcc_skills.discovery import Folder

log = logging.getLogger(__name__)

REST_PER_SECOND_OF_LOOKING = 20
MAX_REST_SECS = 30
MAX_CONTEXT_CHARS = 4096

# Only these leave the process: other DCC_MCP_ variables hold tokens.
_CONTEXT = (
    *("project", "sequence", "shot", "asset", "asset_type", "task", "context_bundle", "context_kind"),
    *("production_domain", "toolset_profile", "package_provenance", "reserved_for"),
)


def launch_context() -> dict[str, str]:
    """What the environment says of the work that this process was started for."""
    values = {name: os.environ.get(f"DCC_MCP_{name.upper()}", "").strip() for name in _CONTEXT}
    return {name: value[:MAX_CONTEXT_CHARS] for name, value in values.items() if value}


def lacks(kind: str, name: str) -> bool:
    """Whether something that a skill requires is known to be absent. Nothing is imported or run."""
    if kind == "python_package":
        module = re.split(r"[^\w-]", name)[0].replace("-", "_")
        return not module or (module not in sys.modules and importlib.util.find_spec(module) is None)
    if kind == "binary":
        return shutil.which(name) is None
    return kind == "env_var" and not os.environ.get(name)


class SkillFolders:
    def __init__(self, dcc: str, roots: Callable[[], list[str]]) -> None:
        self.paths: dict[str, str] = {}  # By the name that was announced. Nothing outside them is run or read.
        self._dcc = dcc
        self._roots = roots
        self._watches = os.environ.get("DCC_MCP_HOT_RELOAD", "").strip().lower() not in launch.NO
        self._found: list[Folder] | None = None
        self._announced: list[Folder] | None = None
        self._earlier: dict[str, list[Folder]] = {}  # By path. A new daemon finds the last good version among them.
        self._looking = threading.Lock()
        self._look_again_at = 0.0
        packs.make_importable(dcc)
        self._look_apart()

    def rescan(self) -> None:
        """Read everything again, and wait for that. Before the first announcement, the first look is new enough."""
        with self._looking:
            if self._announced is not None or self._found is None:
                self._look(trust_stamps=False)

    def poll(self) -> bool:
        """Return whether the skills have changed since they were last announced. It is called for each heartbeat."""
        if self._watches and time.monotonic() >= self._look_again_at:
            self._look_apart()
        return self._found is not self._announced

    def announcement(self) -> list[dict[str, Any]]:
        """Until the first look has ended, it is one entry with no digest. The gateway then asks for a `rescan`."""
        found = self._found
        if found is None:
            return [{"path": "", "digest": ""}]
        if found is not self._announced:
            packs.make_importable(self._dcc)
            self._keep_earlier_versions(found)
        shelves = str(packs.marketplace_dir()) + os.sep
        paths = [folder.path for folder in found]
        names = list(map(discovery.printable, paths))
        self._announced, self.paths = found, dict(zip(names, paths))
        return [
            {
                "path": name,
                "digest": folder.digest,
                "scope": scope,
                "pack": folder.path.startswith(shelves),
                "earlier": [version.digest for version in self._earlier[folder.path]],
            }
            for name, folder, scope in zip(names, found, discovery.scopes(self._dcc, paths))
        ]

    def sources(self, digests: list[str]) -> dict[str, Any]:
        wanted, folders = set(digests), itertools.chain(self._announced or (), *self._earlier.values())
        return {folder.digest: folder.source for folder in folders if folder.digest in wanted}

    def last_good(self, path: str) -> bytes | None:
        """A Python script as it was before the edit that broke it."""
        for folder in self._found or ():
            if path.startswith(folder.path + os.sep):
                content: bytes | None = folder.source["files"].get(path[len(folder.path) + 1 :].replace(os.sep, "/"))
                return content
        return None

    def _keep_earlier_versions(self, found: list[Folder]) -> None:
        earlier = {folder.path: self._earlier.get(folder.path, []) for folder in found}
        current = {folder.digest for folder in found}
        for old in self._announced or ():
            if old.path in earlier and old.digest not in current:
                earlier[old.path] = [*earlier[old.path], old][-discovery.MAX_EARLIER_VERSIONS :]
        self._earlier = earlier

    def _look_apart(self) -> None:
        def look() -> None:
            try:
                self._look(trust_stamps=True)
            except Exception:
                self._look_again_at = time.monotonic() + MAX_REST_SECS
                log.exception("Cannot look for skills")
            finally:
                self._looking.release()

        if self._looking.acquire(blocking=False):
            try:
                threading.Thread(target=look, name="dcc-mcp skills", daemon=True).start()
            except RuntimeError:  # The process is ending, or can start no more threads.
                self._looking.release()

    def _look(self, trust_stamps: bool) -> None:
        began = time.monotonic()
        before = {folder.path: folder for folder in self._found or ()}
        scanned = discovery.scan(self._roots(), before.values() if trust_stamps else ())
        found = [_with_last_good_scripts(folder, before.get(folder.path, folder)) for folder in scanned]
        if self._found is not None and [each[:2] for each in found] == [each[:2] for each in self._found]:
            self._found[:] = found  # Nothing to announce, but the stamps may be newer.
        else:
            self._found = found
        now = time.monotonic()
        self._look_again_at = now + min(REST_PER_SECOND_OF_LOOKING * (now - began), MAX_REST_SECS)


def _with_last_good_scripts(folder: Folder, before: Folder) -> Folder:
    """This host's own Python is the judge of what compiles."""
    if folder.digest == before.digest:
        return folder
    files, old_files, broken = dict(folder.source["files"]), before.source["files"], {}
    for name, content in folder.source["files"].items():
        if name.lower().endswith(".py") and old_files.get(name, content) != content:
            fault = _fault(content)
            if fault and not _fault(old_files[name]):
                files[name], broken[name] = old_files[name], fault
    if not broken:
        return folder
    source = {**folder.source, "files": files, "broken": broken}
    return folder._replace(source=source, digest=discovery.digest_of(source))


def _fault(content: bytes) -> tuple[int | None, str] | None:
    try:
        compile(content, "<skill script>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error.lineno, discovery.printable(f"invalid Python: {error.msg}")
    except (ValueError, RecursionError, MemoryError) as error:
        return None, f"invalid Python: {error!r}"
    return None
