"""Runs in the daemon's Python, on usd-core. The host's own `pxr`, if it has one, is never imported."""

from __future__ import annotations

import json
import math
import os
import shutil
from collections import Counter
from typing import Any

from pxr import Gf, Sdf, Tf, Usd, UsdGeom, UsdUtils, UsdValidation

from dcc_skills.library.arguments import page

MAX_FINDINGS = 200
MAX_COMPOSITION_ERRORS = 20
_UNITS = {"mm": 0.001, "cm": 0.01, "m": 1.0, "km": 1000.0, "in": 0.0254, "ft": 0.3048, "yd": 0.9144}
_KEPT = "dccMcpSceneInfo"  # What USD has no place for, as JSON.
_NO_RESOLVER = "A studio's own resolver is not loaded here, so the application may find what this did not."
_COMMON = UsdGeom.XformCommonAPI


def _open(path: str) -> Usd.Stage:
    if ":SDF_FORMAT_ARGS:" in path:
        raise ValueError(f"USD would take part of {path} for options. Rename it.")
    return Usd.Stage.Open(path)


def _settings(stage: Usd.Stage) -> dict[str, Any]:
    meters = UsdGeom.GetStageMetersPerUnit(stage)
    timed = stage.HasAuthoredTimeCodeRange()
    return {
        "units": next((name for name, size in _UNITS.items() if math.isclose(size, meters, rel_tol=1e-6)), meters),
        "up_axis": UsdGeom.GetStageUpAxis(stage),
        "fps": stage.GetTimeCodesPerSecond(),
        "frame_range": [stage.GetStartTimeCode(), stage.GetEndTimeCode()] if timed else None,
    }


def _resolution(stage: Usd.Stage) -> dict[str, Any]:
    """USD opens a stage without the layers that it cannot find."""
    errors = [str(each) for each in stage.GetCompositionErrors()[:MAX_COMPOSITION_ERRORS]]
    warning = f"Part of the stage did not load, and is left out. {_NO_RESOLVER}"
    return {"resolver": "default", **({"warning": warning, "composition_errors": errors} if errors else {})}


def inspect(source: str, offset: int, limit: int) -> dict[str, Any]:
    stage = _open(source)
    prims = list(stage.Traverse(Usd.TraverseInstanceProxies()))
    return {
        **_resolution(stage),
        **_settings(stage),
        "default_prim": stage.GetRootLayer().defaultPrim or None,
        "layers": sorted(layer.identifier for layer in stage.GetUsedLayers() if not layer.anonymous)[:MAX_FINDINGS],
        "counts": Counter(prim.GetTypeName() or "untyped" for prim in prims),
        **page("prims", prims, offset, limit, lambda prim: {"path": str(prim.GetPath()), "type": prim.GetTypeName()}),
    }


def validate(source: str) -> dict[str, Any]:
    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    stage, errors, warnings = _open(source), [], []
    for each in UsdValidation.ValidationContext(validators).Validate(stage):
        grave = each.GetType() == UsdValidation.ValidationErrorType.Error
        (errors if grave else warnings).append({"rule": each.GetIdentifier(), "message": each.GetMessage()})
    counts = {"valid": not errors, "error_count": len(errors), "warning_count": len(warnings)}
    return {**_resolution(stage), **counts, "errors": errors[:MAX_FINDINGS], "warnings": warnings[:MAX_FINDINGS]}


def convert(source: str, draft: str, folder: str, flatten: bool) -> dict[str, Any]:
    stage, packs = _open(source), draft.lower().endswith(".usdz")
    root = stage.GetRootLayer()
    if source.lower().endswith(".usdz"):
        if packs and not flatten:  # Packed again, it would lose its variants and hold all of itself once more.
            shutil.copyfile(source, draft)
            return _settings(stage)
        flatten = True
    lost = UsdUtils.ComputeAllDependencies(source)[2] if flatten or packs else []
    if lost:
        raise ValueError(f"The result would lack these files, which cannot be found: {lost[:20]}. {_NO_RESOLVER}")
    layer = stage.Flatten(False) if flatten else Sdf.Layer.CreateAnonymous()
    if not flatten:
        layer.TransferContent(root)

    def moved(asset: str) -> str:
        beside = os.path.normpath(os.path.join(os.path.dirname(source), asset))
        is_tiled = "<UDIM>" in asset and ":" not in asset and os.path.isdir(os.path.dirname(beside))
        if not asset or not (asset.startswith(("./", "../")) or os.path.exists(beside) or is_tiled):
            return asset  # For a resolver or a search path.
        same_disk = os.path.splitdrive(beside)[0] == os.path.splitdrive(folder)[0]
        relative = same_disk and not os.path.isabs(asset)
        return (os.path.join(".", os.path.relpath(beside, folder)) if relative else beside).replace(os.sep, "/")

    if packs:
        flat = draft + ".usdc"
        done = (not flatten or layer.Export(flat)) and UsdUtils.CreateNewUsdzPackage(flat if flatten else source, draft)
    else:
        if not flatten and not os.path.samefile(folder, os.path.dirname(source)):
            UsdUtils.ModifyAssetPaths(layer, moved)
        done = layer.Export(draft)
    if not done:
        raise ValueError(f"USD could not convert {source}.")
    return _settings(stage)


def to_stage(scene_info: dict[str, Any], draft: str) -> dict[str, Any]:
    stage, rest = Usd.Stage.CreateInMemory(), dict(scene_info)
    units, frames, objects = rest.pop("units"), rest.pop("frame_range", None), rest.pop("objects", [])
    UsdGeom.SetStageMetersPerUnit(stage, _UNITS.get(units, units))
    UsdGeom.SetStageUpAxis(stage, rest.pop("up_axis").upper())
    stage.SetTimeCodesPerSecond(rest.pop("fps", 24))
    stage.SetFramesPerSecond(stage.GetTimeCodesPerSecond())
    if frames:
        stage.SetStartTimeCode(frames[0])
        stage.SetEndTimeCode(frames[1])
    layer = stage.GetRootLayer()
    layer.customLayerData = {_KEPT: json.dumps(rest)}
    root = UsdGeom.Scope.Define(stage, "/World").GetPrim()
    stage.SetDefaultPrim(root)
    children: dict[str | None, list[dict[str, Any]]] = {}
    for each in objects:
        children.setdefault(each.get("parent") or None, []).append(each)
    twice = [name for name, count in Counter(each["name"] for each in objects).items() if count > 1]
    if twice:
        raise ValueError(f"Several objects are called {twice[0]!r}.")
    placed, uses = [(None, root.GetPath())], Counter()
    with Sdf.ChangeBlock():  # One at a time, each new prim would recompose all its siblings.
        for parent, above in placed:
            for each in children.pop(parent, []):
                path = stem = above.AppendChild(Tf.MakeValidIdentifier(each["name"]))
                while layer.GetPrimAtPath(path):
                    uses[stem] += 1
                    path = stem.ReplaceName(f"{stem.name}_{uses[stem]}")
                Sdf.PrimSpec(layer.GetPrimAtPath(above), path.name, Sdf.SpecifierDef, "Xform")
                placed.append((each["name"], path))
    if children:
        raise ValueError(f"The parent {next(iter(children))!r} is not among the objects, or is its own ancestor.")
    paths = dict(placed)
    for each in objects:
        _place(UsdGeom.Xform.Get(stage, paths[each["name"]]), dict(each))
    if not layer.Export(draft):
        raise ValueError("USD could not write the stage.")
    return {**_settings(stage), "objects": len(objects)}


def _place(xform: UsdGeom.Xform, facts: dict[str, Any]) -> None:
    common = _COMMON(xform)
    common.SetTranslate(Gf.Vec3d(*facts.pop("location", (0, 0, 0))))
    order = getattr(_COMMON, "RotationOrder" + facts.pop("rotation_order", "XYZ"))
    common.SetRotate(Gf.Vec3f(*facts.pop("rotation", (0, 0, 0))), order)
    common.SetScale(Gf.Vec3f(*facts.pop("scale", (1, 1, 1))))
    if "pivot" in facts:
        common.SetPivot(Gf.Vec3f(*facts.pop("pivot")))
    if "matrix" in facts:
        xform.MakeMatrixXform().Set(Gf.Matrix4d(facts.pop("matrix")))
    if facts.pop("hidden", False):
        xform.MakeInvisible()
    facts.pop("parent", None)
    xform.GetPrim().SetCustomDataByKey(_KEPT, json.dumps(facts))


def _kept(prim: Usd.Prim, is_ours: bool) -> dict[str, Any]:
    """Only a path is sure to be unique, so that is the name of a prim from elsewhere."""
    stored = is_ours and json.loads(prim.GetCustomDataByKey(_KEPT) or "{}")
    return stored or {"name": str(prim.GetPath()), "type": prim.GetTypeName().lower()}


def _is_sheared(matrix: Gf.Matrix4d) -> bool:
    axes = [matrix.GetRow3(row).GetNormalized() for row in range(3)]
    return any(abs(Gf.Dot(axes[row - 1], axes[row])) > 1e-5 for row in range(3))


def _object(prim: Usd.Prim, is_ours: bool) -> dict[str, Any]:
    time, parent = Usd.TimeCode.EarliestTime(), prim.GetParent()
    while parent and not parent.IsA(UsdGeom.Xformable):
        parent = parent.GetParent()
    is_child = bool(parent) and not UsdGeom.Xformable(prim).GetResetXformStack()
    matrix = UsdGeom.Xformable(prim).GetLocalTransformation(time)
    if _COMMON(prim):
        *vectors, order = _COMMON(prim).GetXformVectors(time)
    else:  # A matrix, or any other stack of operations.
        whole = Gf.Transform(matrix)
        angles = whole.GetRotation().Decompose(Gf.Vec3d.ZAxis(), Gf.Vec3d.YAxis(), Gf.Vec3d.XAxis())
        vectors, order = (whole.GetTranslation(), list(angles)[::-1], whole.GetScale(), ()), _COMMON.RotationOrderXYZ
    location, rotation, scale, pivot = ([round(value, 6) for value in vector] for vector in vectors)
    optional = {
        "parent": is_child and _kept(parent, is_ours)["name"],
        "matrix": _is_sheared(matrix) and [list(row) for row in matrix],
        "pivot": any(pivot) and pivot,
        "rotation_order": order != _COMMON.RotationOrderXYZ and order.name[-3:],
        "hidden": UsdGeom.Imageable(prim).GetVisibilityAttr().Get(time) == UsdGeom.Tokens.invisible,
    }
    transform = {"location": location, "rotation": rotation, "scale": scale}
    return {**_kept(prim, is_ours), **transform, **{key: value for key, value in optional.items() if value}}


def to_scene_info(source: str, offset: int, limit: int) -> dict[str, Any]:
    stage = _open(source)
    prims = [prim for prim in stage.Traverse() if prim.IsA(UsdGeom.Xformable)]
    stored = stage.GetRootLayer().customLayerData.get(_KEPT)
    paging = page("objects", prims, offset, limit, lambda prim: _object(prim, bool(stored)))
    info = {**json.loads(stored or "{}"), **_settings(stage), "objects": paging.pop("objects")}
    return {**_resolution(stage), "scene_info": info, **paging}
