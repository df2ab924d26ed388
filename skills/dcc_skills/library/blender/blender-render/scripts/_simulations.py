"""A simulation that is not baked is right at a frame only if it has been played up to that frame."""

from __future__ import annotations

import re
from typing import Iterator

import bpy


def play_to(frame: int, shot: range | None = None) -> None:
    """Fill the simulations' caches, as playing the timeline does. `shot` has the frames that are rendered in turn."""
    scene, missing = bpy.context.scene, set()
    played = frame - shot.step if shot and frame != shot[0] else None
    last = max(frame, scene.frame_current)  # A jump back to the artist's frame would leave a wrong one in the cache.
    for cache in list(_simulations(scene)):
        if isinstance(cache, int):
            missing.update(range(cache, last + 1) if played is None else range(max(cache, played), frame + 1))
        elif cache.is_baked or _last_exact(cache) >= min(shot[-1] if shot else frame, cache.frame_end):
            continue
        elif played is None or _last_exact(cache) < min(played, cache.frame_end):
            cache.frame_step = cache.frame_step  # Any edit empties it. What a jump left there would be read back.
            missing.update(range(cache.frame_start, min(last, cache.frame_end) + 1))
        else:
            missing.update(range(max(cache.frame_start, played), min(frame, cache.frame_end) + 1))
    for each in [*sorted(missing), frame] if missing else ():
        scene.frame_set(each)


def hold_rigid_bodies(copy: bpy.types.Scene) -> None:
    """A scene's copy has a copy of their cache, which Blender would empty unless it counts as baked."""
    world = copy.rigidbody_world
    if world and world.point_cache.frame_start == copy.frame_current - 1:
        # At its second frame it would take the bodies from the artist's world, and Blender would later crash.
        world.point_cache.frame_start -= 1
    if world and not world.point_cache.is_baked:
        with bpy.context.temp_override(point_cache=world.point_cache):
            bpy.ops.ptcache.bake_from_cache()


def _last_exact(cache: bpy.types.PointCache) -> int:
    """Only the panel's text tells, as in "1,200 frames in memory (5 MiB), not exact since frame 3"."""
    numbers = re.findall(r"-?\d+", cache.info.replace(",", ""))
    if cache.is_outdated or not numbers:
        return cache.frame_start - 1
    return int(numbers[-1]) if cache.is_frame_skip else cache.frame_start + int(numbers[0]) - 1


def _simulations(scene: bpy.types.Scene) -> Iterator[bpy.types.PointCache | int]:
    """Give each simulation's point cache, or its first frame if it has none."""
    if scene.rigidbody_world and scene.rigidbody_world.enabled:
        yield scene.rigidbody_world.point_cache
    for block in bpy.context.evaluated_depsgraph_get().ids:  # With those in instanced collections.
        for modifier in block.original.modifiers if isinstance(block, bpy.types.Object) else ():
            if not (modifier.show_viewport and modifier.show_render):
                continue
            if modifier.type in ("CLOTH", "SOFT_BODY"):
                yield modifier.point_cache
            elif modifier.type == "PARTICLE_SYSTEM" and _moves(modifier.particle_system):
                yield modifier.particle_system.point_cache
            elif modifier.type == "DYNAMIC_PAINT" and modifier.canvas_settings:
                yield from (surface.point_cache for surface in modifier.canvas_settings.canvas_surfaces)
            elif getattr(getattr(modifier, "domain_settings", None), "cache_type", "") == "REPLAY":
                yield modifier.domain_settings.cache_frame_start
            elif modifier.type == "NODES" and _simulates(modifier.node_group):
                yield scene.simulation_frame_start if _has_own_range(scene) else scene.frame_start


def _moves(system: bpy.types.ParticleSystem) -> bool:
    settings = system.settings
    return system.use_hair_dynamics if settings.type == "HAIR" else settings.physics_type not in ("NO", "KEYED")


def _has_own_range(scene: bpy.types.Scene) -> bool:
    return getattr(scene, "use_custom_simulation_range", False)  # From 4.0.


def _simulates(tree: bpy.types.NodeTree | None) -> bool:
    nodes = tree.nodes if tree else ()
    return any(node.type == "SIMULATION_OUTPUT" or _simulates(getattr(node, "node_tree", None)) for node in nodes)
