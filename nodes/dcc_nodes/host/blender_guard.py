"""Tells the file guard what Blender is about to write for a pack's tool, since no write in C raises an audit event."""

from __future__ import annotations

import functools
import glob
import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Callable, Iterator

import bpy

from dcc_nodes.host import file_guard
from dcc_nodes.host.file_events import replaced

READ_SECS = 120

_WRITES = re.compile(r"export|save|screenshot|mixdown")
_UNFORESEEABLE = re.compile(
    r"fluid\.bake_\w+|dpaint\.bake|object\.(ocean_bake|simulation_nodes_cache_bake|geometry_node_bake_single)"
    r"|image\.save(_all_modified|_sequence)?|wm\.save_(userpref|homefile)|(wm\.)?collection[._]export_all"
)
_PLACEHOLDER = re.compile(r"#+|\{[^{}]*\}|<UDIM>|<UVTILE>")

file_guard.handler_lists += (each for each in bpy.app.handlers if isinstance(each, list))


@contextmanager
def guarding(replaces_scene: bool) -> Iterator[None]:
    with ExitStack() as scope:
        scope.enter_context(replaced(bpy.ops, "__getattr__", lambda find, name: _Group(find(name), name)))
        scope.enter_context(replaced(bpy.types.Image, "__getattribute__", _image_attribute))
        scope.enter_context(replaced(bpy.types.BlendDataLibraries, "write", _write_library))
        scope.enter_context(replaced(subprocess.Popen, "__init__", _start_program))
        _Operator.keeps_preferences = replaces_scene
        scope.callback(setattr, _Operator, "keeps_preferences", False)
        yield


class _Group:
    """Stands in for one such as `bpy.ops.wm`."""

    def __init__(self, group: Any, name: str) -> None:
        self._group, self._name = group, name

    def __dir__(self) -> list[str]:
        return dir(self._group)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._group, name)
        return found if name.startswith("__") else _Operator(found, f"{self._name}.{name}")


class _Operator:
    keeps_preferences = False

    def __init__(self, operator: Any, name: str) -> None:
        self._operator, self._name = operator, name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._operator, name)

    def __call__(self, *how: Any, **options: Any) -> Any:
        if self.keeps_preferences and self._name == "wm.read_factory_settings":
            return bpy.ops.wm.read_homefile(
                use_factory_startup=True, use_empty=options.get("use_empty", False), load_ui=False
            )
        guard = file_guard.current.get()
        if guard is not None:
            if _UNFORESEEABLE.fullmatch(self._name):
                guard.refuse(f"whatever {self._name} writes")
            file_guard.check(_operator_files(self._name, options))
        return self._operator(*how, **options)


def _image_attribute(find: Callable[..., Any], image: Any, name: str) -> Any:
    found = find(image, name)
    return functools.partial(_write_image, found, image, name) if name in ("save", "save_render", "unpack") else found


def _write_image(write: Callable[..., Any], image: Any, name: str, *given: Any, **options: Any) -> Any:
    if name == "unpack":
        file_guard.check(_unpacked(image, options.get("method", given[0] if given else "")))
    else:
        file_guard.check(_matching(options.get("filepath") or (given[0] if given else image.filepath_raw)))
    return write(*given, **options)


def _write_library(write: Any, filepath: Any, *given: Any, **options: Any) -> Any:
    file_guard.check([bpy.path.abspath(os.fsdecode(filepath))])
    # Only Blender's own look-up can bind its method to the collection.
    ours, bpy.types.BlendDataLibraries.write = bpy.types.BlendDataLibraries.write, write
    try:
        return bpy.data.libraries.write(filepath, *given, **options)
    finally:
        bpy.types.BlendDataLibraries.write = ours


def _start_program(start: Callable[..., None], process: Any, args: Any, *given: Any, **options: Any) -> None:
    """Another Blender that renders a scene has its output path from the tool, but not its compositor's."""
    if file_guard.current.get() and isinstance(args, (list, tuple)) and bpy.app.binary_path in args[:1]:
        files = [os.path.join(options.get("cwd") or "", word) for word in map(os.fsdecode, args)]
        scenes = [file for file in files if file.lower().endswith(".blend") and os.path.isfile(file)]
        for scene in scenes:
            file_guard.check(_composited_by(scene))
        if not scenes:  # Its script may open a copy of this one.
            file_guard.check(_composited(bpy.context.scene, None))
    start(process, args, *given, **options)


def _composited_by(file: str) -> list[str]:
    """Ask another Blender, since reading the file here could disturb the artist's, or crash it."""
    ask = f"import sys; sys.path += {sys.path!r}; import {__name__} as guard; guard.print_composited()"
    command = [bpy.app.binary_path, "-b", "--factory-startup", "--disable-autoexec", file, "--python-expr", ask]
    with file_guard.guarding(None), suppress(subprocess.TimeoutExpired):
        printed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=READ_SECS).stdout
        for answer in re.findall(rb"(?m)^composited (.*)", printed):
            return list(json.loads(answer))
    raise PermissionError(f"Cannot tell which files {file} would replace. To go ahead, pass `overwrite: true`.")


def print_composited() -> None:
    print("\ncomposited", json.dumps(list(_composited(bpy.context.scene, None))), flush=True)


def _operator_files(name: str, options: dict[str, Any]) -> Iterator[str]:
    if name in ("render.render", "render.opengl"):
        scene = bpy.data.scenes.get(options.get("scene", ""), bpy.context.scene)
        yield from _rendered(scene, options)
        if name == "render.render":
            yield from _composited(scene, None if options.get("animation") else scene.frame_current)
    elif name in ("ptcache.bake", "ptcache.bake_all"):
        yield from _cached(getattr(bpy.context, "point_cache", None) if name == "ptcache.bake" else None)
    elif name in ("file.unpack_all", "image.unpack"):
        for image in bpy.data.images:
            if options.get("id", image.name) == image.name:
                yield from _unpacked(image, options.get("method", ""))
    elif name in ("wm.save_mainfile", "wm.save_as_mainfile"):
        if not options.get("incremental"):
            yield bpy.path.abspath(options.get("filepath") or bpy.data.filepath)
    elif options.get("filepath") and (_WRITES.search(name) or name == "object.bake"):
        yield from _exported(name, bpy.path.abspath(options["filepath"]), options)


def _exported(name: str, path: str, options: dict[str, Any]) -> Iterator[str]:
    yield path
    folder, stem = os.path.dirname(path), os.path.splitext(path)[0]
    if name == "wm.obj_export":
        stem += "####" if options.get("export_animation") else ""
        yield from _matching(stem + ".obj")
        yield from _matching(stem + ".mtl") if options.get("export_materials", True) else ()
    elif options.get("use_batch"):
        yield from _matching(stem, "*" + os.path.splitext(path)[1])
    if options.get("overwrite_textures") or (name == "wm.obj_export" and options.get("path_mode") == "COPY"):
        folder = os.path.join(folder, "textures") if options.get("overwrite_textures") else folder
        for image in bpy.data.images:
            copy = os.path.join(folder, bpy.path.basename(image.filepath))
            if os.path.normpath(copy) != os.path.normpath(bpy.path.abspath(image.filepath)):
                yield from _matching(copy)


def _rendered(scene: Any, options: dict[str, Any]) -> Iterator[str]:
    render = scene.render
    views = [view for view in render.views if view.use] if render.use_multiview else []
    if options.get("animation"):
        if render.use_overwrite or render.is_movie_format:
            first, last = options.get("frame_start", scene.frame_start), options.get("frame_end", scene.frame_end)
            for frame in range(first, last + 1, scene.frame_step):
                yield from (render.frame_path(frame=frame, view=view) for view in ["", *(v.name for v in views)])
    elif options.get("write_still"):
        path, extension = render.filepath, render.file_extension
        stem, given = os.path.splitext(path)
        if not render.use_file_extension or given.lower() in (
            extension,
            {".jpg": ".jpeg", ".tif": ".tiff"}.get(extension),
        ):
            extension = given
        elif given.lower() not in bpy.path.extensions_image:
            stem = path
        for suffix in ("", *(view.file_suffix for view in views)):
            yield from _matching(stem + suffix + extension)
            if bpy.app.version >= (5, 0) and not bpy.path.basename(path):
                yield from _matching(f"{path}Untitled{suffix}{extension}")


def _composited(scene: Any, frame: int | None) -> Iterator[str]:
    """The files of File Output nodes, for one frame or for any."""
    if not scene.render.use_compositing:
        return
    trees = [scene.compositing_node_group if bpy.app.version >= (5, 0) else scene.use_nodes and scene.node_tree]
    for tree in trees:
        for node in (node for node in tree.nodes if not node.mute) if tree else ():
            if node.type == "GROUP":
                trees.append(node.node_tree)
            elif node.type == "OUTPUT_FILE" and hasattr(node, "directory"):  # Blender 5.
                yield from _matching(os.path.join(node.directory, node.file_name), "*")
            elif node.type == "OUTPUT_FILE":
                is_layered = node.format.file_format == "OPEN_EXR_MULTILAYER"
                slots = [os.path.join(node.base_path, slot.path) for slot in node.file_slots]
                for path in [node.base_path] if is_layered else slots:
                    yield from _matching(_numbered(path, frame), "*")


def _numbered(path: str, frame: int | None) -> str:
    path += "" if "#" in os.path.basename(path) else "####"
    return path if frame is None else re.sub(r"#+(?=[^#]*$)", lambda run: f"{frame:0{len(run[0])}}", path)


def _cached(cache: Any) -> Iterator[str]:
    """The files of one simulation, or of all."""
    if not bpy.data.filepath or (cache and not cache.use_disk_cache):
        return
    folder = "//blendcache_" + os.path.splitext(os.path.basename(bpy.data.filepath))[0]
    name = (cache.name or cache.id_data.name.encode().hex().upper()) + "_" if cache else ""
    yield from _matching(f"{folder}/{name}", "*.bphys")


def _unpacked(image: Any, method: str) -> list[str]:
    local = f"//textures/{bpy.path.basename(image.filepath) or image.name}"
    path = {"WRITE_ORIGINAL": image.filepath, "WRITE_LOCAL": local}.get(method)
    return _matching(path, "" if image.filepath else "*") if path and image.packed_file else []


def _matching(path: Any, ending: str = "") -> list[str]:
    """The files that a path may mean, once Blender has filled in its frame, tile and variables."""
    path = bpy.path.abspath(os.fspath(path))
    return glob.glob("*".join(map(glob.escape, _PLACEHOLDER.split(path))) + ending)
