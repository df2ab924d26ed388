"""Python's modules from one file to the next: those that a tool brought are forgotten, and the rest are compared."""

from __future__ import annotations

import builtins
import dis
import functools
import gc
import logging
import operator
import sys
import sysconfig
import threading
from collections.abc import Iterable
from importlib.machinery import EXTENSION_SUFFIXES
from types import FunctionType, ModuleType
from typing import Any

import bpy

_OURS = ("dcc_bus", "dcc_skills", "dcc_capture", "dcc_nodes", "dcc_mcp_core", "zmq", "msgpack")
_OWN_FOLDERS = sysconfig.get_path("stdlib"), bpy.utils.system_resource("SCRIPTS")
# Python, Blender or the host sets these anew for each call or file.
_PASSING = {"sys": {"stdout", "stderr"}, "bpy": {"data"}, "builtins": {"_"}, "time": {"tzname", "timezone", "altzone"}}
_STARTS_AFRESH = {"PIL"}  # In spite of its native code.
# Their native code only speeds them up, so comparing their modules is enough.
_COMPARABLE = {"yaml", "requests", "charset_normalizer"}


def _is_ours(name: str) -> bool:
    """Skills' helpers too, which the host unloads."""
    return name.partition(".")[0] in _OURS or name.startswith("_dcc_skill_")


def _watched(names: Iterable[str]) -> dict[str, ModuleType]:
    theirs = (name for name in names if not _is_ours(name))
    return {name: sys.modules[name] for name in theirs if issubclass(type(sys.modules.get(name)), ModuleType)}


def _file(name: str) -> str:
    return vars(sys.modules[name]).get("__file__") or "" if name in _watched([name]) else ""


@functools.lru_cache(None)
def _is_bundled(name: str) -> bool:
    """Python's and Blender's own modules, whose private names and working variables change without harm."""
    top = name.partition(".")[0]
    if top in (*sys.builtin_module_names, "_bpy", "numpy", "cython_runtime") or top.startswith("_cython_"):
        return True
    file = _file(name) or _file(top)
    return any(file.startswith(each) and "-packages" not in file[len(each) :] for each in _OWN_FOLDERS if each)


def _reachable(values: Iterable[Any]) -> list[Any]:
    """The objects that these lead to within their own package: containers, classes, instances and closures."""
    seen = {id(sys.modules), *(id(vars(each)) for each in list(sys.modules.values()) if type(each) is ModuleType)}
    found, left = [], list(values)
    while left:
        value = left.pop()
        kind = type(value)
        if id(value) in seen or issubclass(kind, (str, int, float, ModuleType, logging.Logger)):
            continue
        seen.add(id(value))
        is_code = issubclass(kind, (type, FunctionType))
        home = str(getattr(value if is_code else kind, "__module__", ""))
        if _is_ours(home) or home == "_abc" or (is_code and _is_bundled(home)):
            continue
        if kind.__dictoffset__ and kind.__getattribute__ is object.__getattribute__:
            getattr(value, "__dict__", None)  # It is made when first asked for, which would pass for a change.
        found.append(value)
        left += gc.get_referents(value)
    return found


class _Snapshot:
    def __init__(self, name: str, module: ModuleType) -> None:
        self._name, self._module, self._names = name, module, dict(vars(module))
        own = () if _is_bundled(name) else [value for key, value in self._names.items() if key[:2] != "__"]
        self._objects = _reachable(own) if own else []
        self._parts = gc.get_referents(*self._objects)

    def has_changed(self) -> bool:
        before, now = self._names, vars(self._module)
        if sys.modules.get(self._name) is not self._module:
            return True
        if not _same(list(before.values()), list(now.values())) and any(map(self._matters, {*before, *now})):
            return True
        return not _same(self._parts, gc.get_referents(*self._objects))

    def _matters(self, key: str) -> bool:
        before, now = self._names.get(key, self), vars(self._module).get(key, self)
        if before is now or key == "__warningregistry__" or key in _PASSING.get(self._name, ()):
            return False
        if before is self:  # Unless it was merely imported, or is a class that its package hands out on first use.
            is_lazy = "__getattr__" in self._names and type(now) is type and now.__module__.startswith(self._name)
            return not is_lazy and now is not sys.modules.get(f"{self._name}.{key}")
        return not (_is_bundled(self._name) and (key.startswith("_") or self._sets_itself(key)))

    def _sets_itself(self, key: str) -> bool:
        codes = (each.__code__ for each in self._names.values() if type(each) is FunctionType)
        steps = (step for code in codes if key in code.co_names for step in dis.get_instructions(code))
        return any((step.opname, step.argval) == ("STORE_GLOBAL", key) for step in steps)


def _same(before: list[Any], now: list[Any]) -> bool:
    return len(before) == len(now) and all(map(operator.is_, before, now))


class Modules:
    def __init__(self) -> None:
        self._snapshots: dict[str, _Snapshot] = {}
        self._packages: set[str] = set()  # That were there when the file had been opened.
        self._path = list(sys.path)
        self._thread = threading.local()
        self._plain_import, builtins.__import__ = builtins.__import__, self._import

    def note(self) -> None:
        self._path = list(sys.path)
        self._snapshots = {name: _Snapshot(name, module) for name, module in _watched(list(sys.modules)).items()}
        self._packages = {name.partition(".")[0] for name in self._snapshots}

    def put_back(self) -> list[str]:
        """Return the modules that have changed and cannot be imported anew."""
        sys.path[:] = self._path
        for name in self._forgettable(list(sys.modules)):
            del sys.modules[name]
        changed = [name for name, snapshot in self._snapshots.items() if snapshot.has_changed()]
        # A package that a tool brought is still here only for its native code, whose state cannot be compared.
        brought = {name.partition(".")[0] for name in self._snapshots} - self._packages - _COMPARABLE
        changed += (name for name in brought if not _is_bundled(name))
        return changed + list(_watched(sys.modules.keys() - self._snapshots.keys()))

    def _forgettable(self, names: list[str]) -> list[str]:
        """Native code does not start afresh, and often refuses a second import."""
        new = [name for name in _watched(names) if name.partition(".")[0] not in self._packages]
        lasting = (name for name in new if _is_bundled(name) or _file(name).endswith(tuple(EXTENSION_SUFFIXES)))
        kept = {name.partition(".")[0] for name in lasting} - _STARTS_AFRESH
        return [name for name in new if name.partition(".")[0] not in kept]

    def _import(self, *arguments: Any, **options: Any) -> Any:
        """Only now can a module that a tool brings be seen as it is before the tool has used it."""
        if getattr(self._thread, "is_importing", False):
            return self._plain_import(*arguments, **options)
        count, self._thread.is_importing = len(sys.modules), True
        try:
            return self._plain_import(*arguments, **options)
        finally:
            self._thread.is_importing = False
            if len(sys.modules) > count:
                new = [name for name in list(sys.modules)[count:] if name not in self._snapshots]
                for name, module in _watched(set(new).difference(self._forgettable(new))).items():
                    self._snapshots[name] = _Snapshot(name, module)
