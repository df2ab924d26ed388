"""What outlasts a file in Blender's process."""

from __future__ import annotations

import decimal
import locale
import logging
import os
import random
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import bpy
from mathutils import noise

from dcc_nodes.host.attach import attach
from dcc_skills.library.blender import common

from ._modules import Modules

_PREFERENCES = ("edit", "filepaths", "system", "view", "experimental")
_KINDS = [each.fixed_type.identifier for each in bpy.types.BlendData.bl_rna.properties if each.type == "COLLECTION"]
_OWNERS = [getattr(bpy.types, name) for name in (*_KINDS, "ID", "Bone", "PoseBone", "Node", "ViewLayer")]
_STATELESS_SKILLS = tuple(f"{Path(each).resolve().parents[1]}{os.sep}" for each in (common.__file__, __file__))


class Process:
    def __init__(self) -> None:
        self._modules = Modules()
        self._marks: dict[str, Any] = {}

    def note(self) -> None:
        """Take this for the state in which a tool should find it."""
        self._marks = _marks()
        self._modules.note()
        self._log_handlers, self._log_level = list(logging.root.handlers), logging.root.level

    def put_back(self) -> list[str]:
        """Undo what can be undone of a tool's changes, and name the rest."""
        if not self._marks:
            return []
        attach().methods.unload_skills(except_under=_STATELESS_SKILLS)
        changed = self._modules.put_back()
        for handler in set(logging.root.handlers).difference(self._log_handlers):
            handler.close()
        logging.root.handlers[:] = self._log_handlers
        logging.root.setLevel(self._log_level)
        random.seed()
        noise.seed_set(0)  # From the clock.
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed()
        return changed + [name for name, mark in _marks().items() if mark != self._marks[name]]


class GuardedFiles:
    """Stands in for `bpy.ops.wm`. A tool that saved the scene itself would go round every check of the batch."""

    def __init__(self) -> None:
        self.scene = ""
        self.process = Process()

    def __dir__(self) -> list[str]:
        return dir(bpy.ops.__getattr__("wm"))

    def __getattr__(self, name: str) -> Any:
        operator = getattr(bpy.ops.__getattr__("wm"), name)  # Each time, since a pack's guard may stand there.
        if name not in ("save_mainfile", "save_as_mainfile"):
            return operator

        def save(*context: Any, **options: Any) -> Any:
            target = bpy.path.abspath(options.get("filepath") or bpy.data.filepath)
            if os.path.exists(target) and os.path.samefile(target, self.scene):
                raise RuntimeError("In a batch, only --save writes the scene's own file.")
            return operator(*context, **options)

        return save


def guard() -> GuardedFiles:
    if "wm" not in vars(bpy.ops):
        bpy.ops.wm = GuardedFiles()
    return bpy.ops.wm


def _marks() -> dict[str, Any]:
    """All that a tool commonly changes, and that opening a file does not put back."""
    handlers = [getattr(bpy.app.handlers, name) for name in dir(bpy.app.handlers)]
    lasting = [each for kind in handlers if isinstance(kind, list) for each in kind if not _is_ours(each)]
    preferences = bpy.context.preferences
    context = decimal.getcontext()
    umask = os.umask(0o077)  # There is no other way to read it.
    os.umask(umask)
    return {
        "handlers": lasting,
        "environment": (dict(os.environ), os.getcwd(), tempfile.gettempdir(), list(sys.argv), sys.getrecursionlimit()),
        "numbers": (locale.setlocale(locale.LC_ALL), context.prec, context.rounding),
        "new files' permissions": umask,
        "NumPy's settings": _numpy_settings(),
        "logging": _own_log_handlers(),
        "threads": {each for each in threading.enumerate() if not each.name.startswith("dcc-mcp")},
        "add-ons": preferences.addons.keys(),
        "preferences": [_settings(getattr(preferences, name)) for name in _PREFERENCES],
        "classes": dir(bpy.types),
        "properties": {kind: (kind.bl_rna.properties.keys(), set(vars(kind))) for kind in _OWNERS},
    }


def _numpy_settings() -> object:
    try:
        import numpy
    except ImportError:  # A distribution's Blender may lack it.
        return None
    return numpy.geterr(), numpy.get_printoptions()


def _own_log_handlers() -> list[Any]:
    handlers = (each for log in list(logging.root.manager.loggerDict.values()) for each in getattr(log, "handlers", ()))
    return [each for each in handlers if not isinstance(each, logging.NullHandler)]


def _is_ours(handler: Any) -> bool:
    return str(getattr(handler, "__module__", "")).startswith("dcc_nodes.")


def _settings(section: Any) -> list[Any]:
    plain = (each for each in section.bl_rna.properties if each.type in ("BOOLEAN", "INT", "FLOAT", "STRING", "ENUM"))
    return [getattr(section, each.identifier) for each in plain if not getattr(each, "is_array", False)]
