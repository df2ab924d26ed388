from __future__ import annotations

import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Iterator

import _cycles
import bpy

from dcc_nodes.host.blender_undo import in_a_window
from dcc_nodes.host.blender_watch import unobserved
from dcc_skills.library.blender.common import scene_camera
from dcc_skills.library.blender.operators import keeping_the_pose

from ._simulations import hold_rigid_bodies, play_to


def picture_size(width: int | None, height: int | None, longest: int | None = None) -> tuple[int, int]:
    """Fill in what is missing from the scene's own proportions, and without `longest` from its size."""
    if width and height:
        return width, height
    settings = bpy.context.scene.render
    x, y = settings.resolution_x, settings.resolution_y
    if width or height:
        factor = width / x if width else height / y
    else:
        factor = longest / max(x, y) if longest else settings.resolution_percentage / 100
    return max(round(x * factor), 4), max(round(y * factor), 4)


def render(
    size: tuple[int, int], samples: int | None, camera: str | None, frame: int | None = None, shot: range | None = None
) -> tuple[bytes, dict[str, Any]]:
    """Return a frame, by default the current one, as a PNG, and facts about it."""
    viewpoint = scene_camera(camera)
    with _scratch_scene(frame, shot) as scene, tempfile.TemporaryDirectory() as folder:
        scene.camera = viewpoint
        if camera or frame is None:
            scene.timeline_markers.clear()  # A marker can switch cameras.
        settings, picture = scene.render, Path(folder, "render.png")
        if bpy.app.background:
            settings.engine = "CYCLES"  # The others need a GPU.
            if hasattr(settings, "compositor_device"):
                settings.compositor_device = "CPU"  # In Blender 5 it is the GPU by default.
        if samples:
            scene.cycles.samples = scene.eevee.taa_render_samples = samples
        if not _cycles.with_openimagedenoise:  # Some Linux distributions build without it, and then Cycles fails.
            scene.cycles.use_denoising = False
        settings.resolution_x, settings.resolution_y = size
        settings.resolution_percentage = 100
        settings.use_border = settings.use_multiview = settings.use_sequencer = settings.use_persistent_data = False
        settings.filepath = str(picture)
        if bpy.app.version >= (5, 0):
            settings.image_settings.media_type = "IMAGE"
        settings.image_settings.file_format = "PNG"
        settings.image_settings.color_depth = "8"
        bpy.ops.render.render(write_still=True, scene=scene.name)
        facts = {"width": size[0], "height": size[1], "camera": scene.camera.name, "engine": settings.engine}
        return picture.read_bytes(), facts


@contextmanager
def _scratch_scene(frame: int | None, shot: range | None) -> Iterator[bpy.types.Scene]:
    """Give a scene with the same objects and its own settings, so that the artist's are never touched."""
    with unobserved(), in_a_window(), keeping_the_pose(), ExitStack() as cleanup:
        play_to(bpy.context.scene.frame_current if frame is None else frame, shot)
        if frame is not None:
            bpy.context.scene.frame_set(frame)  # The operator takes it from here, whichever scene it renders.
        scene = bpy.context.scene.copy()
        cleanup.callback(bpy.data.scenes.remove, scene)
        hold_rigid_bodies(scene)
        trees = [getattr(scene, "node_tree", None), *bpy.data.node_groups]
        for node in (node for tree in trees if tree for node in tree.nodes):
            if node.type == "OUTPUT_FILE" and not node.mute:  # The compositor would overwrite the artist's frames.
                node.mute = True
                cleanup.callback(setattr, node, "mute", False)
            # In Blender 5 the copy shares the compositor, which would render the artist's scene in its place.
            if node.type == "R_LAYERS" and node.scene == bpy.context.scene:
                cleanup.callback(setattr, node, "scene", node.scene)
                node.scene = scene
        yield scene
