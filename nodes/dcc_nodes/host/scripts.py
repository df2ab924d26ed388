"""Runs a skill's Python scripts in this process.

A script is executed afresh for each call, but compiled only when its file changes. Its folder is a private package,
so `import _util` and `from ._util import x` both work, and two skills' helpers never meet.
"""

from __future__ import annotations

import builtins
import importlib.machinery
import importlib.util
import inspect
import itertools
import logging
import os
import sys
import sysconfig
import threading
from pathlib import Path
from types import CodeType, CoroutineType, GeneratorType, ModuleType
from typing import Any, Callable, Generator, Sequence

from dcc_bus.errors import BusError
from dcc_nodes.host import context
from dcc_nodes.host.results import skill_error
from dcc_nodes.host.skill_folders import SkillFolders

log = logging.getLogger(__name__)

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_package_numbers = itertools.count(1)


def stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def _is_standard(name: str) -> bool:
    if name not in sys.modules:
        return False
    file = getattr(sys.modules[name], "__file__", None)
    return file is None or (file.startswith(_STANDARD_LIBRARY) and "-packages" not in file)


class _Package:
    """The private package of one folder of scripts. It is also the finder and loader of its own modules."""

    def __init__(self, directory: str, folders: SkillFolders) -> None:
        self._folders = folders
        self.name = f"_dcc_skill_{next(_package_numbers)}"
        self.directory = directory
        self.builtins = {**vars(builtins), "__import__": self._import}
        if sys.version_info < (3, 8):  # There, a pack's guard replaces `open` while a tool runs.
            self.builtins["open"] = lambda *arguments, **keywords: builtins.open(*arguments, **keywords)  # noqa: SIM115
        self.calls = 0  # That are running in it.
        self._siblings: set[str] = set()
        self._listed: tuple[int, ...] | None = None
        self._stamps: dict[str, tuple[int, ...]] = {}
        spec = importlib.machinery.ModuleSpec(self.name, None, is_package=True)
        spec.submodule_search_locations = [directory]
        sys.modules[self.name] = importlib.util.module_from_spec(spec)
        sys.meta_path.insert(0, self)

    def _notice_new_files(self) -> None:
        now = stamp(self.directory)
        if now != self._listed:
            self._siblings = {Path(entry).stem for entry in os.listdir(self.directory) if self._is_module(entry)}
            self._listed = now

    def is_stale(self) -> bool:
        return bool(self._stamps) and list(map(stamp, list(self._stamps))) != list(self._stamps.values())

    def unload(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        names = [name for name in list(sys.modules) if name.partition(".")[0] == self.name]
        modules = [sys.modules.pop(name) for name in names]
        for hook, module in itertools.product(("request_stop", "cleanup"), modules):
            try:
                if inspect.isfunction(getattr(module, hook, None)):
                    getattr(module, hook)()
            except Exception:
                log.exception("%s() failed in %s", hook, module.__file__)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> Any:
        if not name.startswith(self.name + "."):
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is not None and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            spec.loader = self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = str(module.__file__)
        self._stamps[path] = stamp(path)
        vars(module)["__builtins__"] = self.builtins
        exec(_compile(path, self._folders), vars(module))

    def _is_module(self, entry: str) -> bool:
        return entry.endswith(".py") or os.path.isfile(os.path.join(self.directory, entry, "__init__.py"))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> Any:
        top = name.partition(".")[0]
        if not level and (top not in sys.modules or not self._listed):
            self._notice_new_files()
        # A script called `bpy.py` or `time.py` that imports its namesake means the real one.
        if not level and top in self._siblings and not _is_standard(top):
            importer = Path((globals or {}).get("__file__") or "").stem
            if importer != top:
                return builtins.__import__(name, {"__package__": self.name}, None, fromlist, 1)
        return builtins.__import__(name, globals, locals, fromlist, level)


def _compile(path: str, folders: SkillFolders) -> CodeType:
    try:
        return compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):  # The host's skill_problems report it.
        last_good = folders.last_good(path)
        if last_good is None:
            raise
    return compile(last_good, path, "exec", dont_inherit=True)


class Script:
    """One version of a file."""

    def __init__(self, folder: str, path: str) -> None:
        self.path, self.stamp = path, stamp(path)
        self.directory, file = os.path.split(path)
        self.package_key = folder, self.directory
        self.stem, self.suffix = Path(file).stem, Path(file).suffix.lower()
        self.code: CodeType | None = None


class Scripts:
    def __init__(self, folders: SkillFolders) -> None:
        self._folders = folders
        self._scripts: dict[tuple[str, str], Script] = {}
        self._packages: dict[tuple[str, str], _Package] = {}  # By the skill's folder and the script's.
        self._lock = threading.RLock()  # Tools with `affinity: any` start and end on threads of their own.

    def path_of(self, folder: str, name: str) -> str:
        place = self._folders.paths.get(folder)
        path = os.path.join(place or folder, name)
        if place is None or Path(place).resolve() not in Path(path).resolve().parents:
            raise BusError("policy-denied", f"{path} is outside the skill folders that this host announced.")
        return path

    def locate(self, folder: str, name: str) -> Script:
        script = self._scripts.get((folder, name))
        if script is not None and folder in self._folders.paths and script.stamp == stamp(script.path):
            return script
        path = self.path_of(folder, name)
        script = Script(folder, path)
        if not script.stamp:
            raise BusError("not-found", f"The tool's script {path} no longer exists.")
        self._scripts[folder, name] = script
        return script

    def run(self, script: Script, arguments: dict[str, Any], as_main: bool = False) -> Any:
        """Return what the script's `main` returns, or with `as_main` only run the file. Exceptions pass through."""
        if script.code is None:
            script.code = _compile(script.path, self._folders)
        package = self._enter(script)
        name = f"{package.name}.{script.stem}"
        module = ModuleType("__main__" if as_main else name)
        namespace = module.__dict__
        namespace.update(__package__=package.name, __file__=script.path, __builtins__=package.builtins)
        listed = sys.modules.setdefault(name, module) is module  # Dataclasses look a class's module up by name.
        sys.path.append(script.directory)  # In front, a tool called `select.py` could become the application's.
        try:
            exec(script.code, namespace)
            main = namespace.get("main")
            if as_main:
                return namespace.get("__mcp_result__")
            if not callable(main):
                return skill_error(f"{script.path} has no main() function.", "missing_main")
            output = awaited(_call(main, arguments))
            return self._steps(script, package, output) if isinstance(output, GeneratorType) else output
        except SystemExit as stop:
            if stop.code not in (0, None):
                raise
            return namespace.get("__mcp_result__")
        finally:
            if script.directory in sys.path:
                sys.path.remove(script.directory)
            if listed:
                sys.modules.pop(name, None)
            self._leave(script, package)

    def unload(self, folder: str) -> None:
        """At once, since `request_stop` may be what a running call waits for."""
        with self._lock:
            packages = [self._packages.pop(key) for key in list(self._packages) if key[0] == folder]
        for package in packages:
            package.unload()

    def forget_removed(self) -> None:
        """Let go of the skills that are no longer announced, though never from inside a tool."""
        removed = {folder for folder, _ in list(self._scripts)}.difference(self._folders.paths)
        if removed and context.current.get() is None:
            self._scripts = {key: script for key, script in self._scripts.copy().items() if key[0] not in removed}
            with self._lock:
                for key in [key for key in self._packages if key[0] in removed]:
                    self._retire(key)

    def _steps(self, script: Script, package: _Package, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        with self._lock:
            package.calls += 1
        try:
            return (yield from steps)
        finally:
            self._leave(script, package)

    def _enter(self, script: Script) -> _Package:
        key = script.package_key
        with self._lock:
            if key in self._packages and self._packages[key].is_stale():
                self._retire(key)
            if key not in self._packages:
                self._packages[key] = _Package(script.directory, self._folders)
            package = self._packages[key]
            package.calls += 1
            return package

    def _retire(self, key: tuple[str, str]) -> None:
        """Running calls keep the helpers that they began with, and the last to leave cleans up."""
        package = self._packages.pop(key)
        if not package.calls:
            package.unload()

    def _leave(self, script: Script, package: _Package) -> None:
        with self._lock:
            package.calls -= 1
            if not package.calls and self._packages.get(script.package_key) is not package:
                package.unload()


def awaited(output: Any) -> Any:
    """Run what an `async def` has returned to its end."""
    if not isinstance(output, CoroutineType):
        return output
    import asyncio  # Slow to import, and few tools need it.

    loop = asyncio.new_event_loop()  # `asyncio.run` would unset a loop that the application has set.
    try:
        return loop.run_until_complete(output)
    finally:
        loop.close()


def public(arguments: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in arguments.items() if key[:1] != "_"}


def _call(main: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Pass keywords, or the whole mapping to a `main(params)`. Trying one and then the other could run it twice."""
    code = getattr(main, "__code__", None)
    if code is not None and code.co_argcount == 1 and arguments.keys() != {code.co_varnames[0]}:
        try:
            inspect.signature(main).bind(**arguments)
        except TypeError:
            return main(arguments)
    return main(**arguments)
