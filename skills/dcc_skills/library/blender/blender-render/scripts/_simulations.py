"""A simulation that is not baked is right at a frame only if it has been played up to that frame."""

from __future__ import annotations

from typing import Any, Iterator

import bpy


def play_to(frame: int, played: int | None = None) -> None:
    """Fill the simulations' caches, as playing the timeline does. `played` is a frame that was reached earlier."""
    scene, starts, is_stale = bpy.context.scene, [], False
    for start, cache in _unbaked(scene):
        starts.append(int(start))
        is_stale |= bool(cache and cache.is_outdated)
    if starts:
        for each in range(min(starts) if played is None or is_stale else max(played, min(starts)), frame + 1):
            scene.frame_set(each)


def hold_rigid_bodies(copy: bpy.types.Scene) -> None:
    """A scene's copy has a copy of their cache, which Blender would empty unless it counts as baked."""
    world = copy.rigidbody_world
    if world and not world.point_cache.is_baked:
        with bpy.context.temp_override(point_cache=world.point_cache):
            bpy.ops.ptcache.bake_from_cache()


def _unbaked(scene: bpy.types.Scene) -> Iterator[tuple[float, Any]]:
    """Give each simulation's first frame, and its point cache if it has one."""
    owners = [scene.rigidbody_world] if scene.rigidbody_world and scene.rigidbody_world.enabled else []
    for block in bpy.context.evaluated_depsgraph_get().ids:  # With those in instanced collections.
        if not isinstance(block, bpy.types.Object):
            continue
        obj = block.original
        for modifier in obj.modifiers:
            if modifier.type in ("CLOTH", "SOFT_BODY"):
                owners.append(modifier)
            elif modifier.type == "DYNAMIC_PAINT" and modifier.canvas_settings:
                owners += modifier.canvas_settings.canvas_surfaces
            elif getattr(getattr(modifier, "domain_settings", None), "cache_type", "") == "REPLAY":
                yield modifier.domain_settings.cache_frame_start, None
            elif modifier.type == "NODES" and _simulates(modifier.node_group):
                yield scene.simulation_frame_start if _has_own_range(scene) else scene.frame_start, None
        for system in obj.particle_systems:
            if system.settings.type == "EMITTER" and not system.point_cache.is_baked:
                yield system.settings.frame_start, system.point_cache
            elif system.use_hair_dynamics:
                owners.append(system)
    yield from ((each.point_cache.frame_start, each.point_cache) for each in owners if not each.point_cache.is_baked)


def _has_own_range(scene: bpy.types.Scene) -> bool:
    return getattr(scene, "use_custom_simulation_range", False)  # From 4.0.


def _simulates(tree: bpy.types.NodeTree | None) -> bool:
    nodes = tree.nodes if tree else ()
    return any(node.type == "SIMULATION_OUTPUT" or _simulates(getattr(node, "node_tree", None)) for node in nodes)
