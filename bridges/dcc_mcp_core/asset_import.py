"""What a tool that finds an asset hands to a tool that imports it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from dcc_mcp_core._record import Record


class AssetImportValidationError(ValueError):
    pass


class AssetFormat:
    ABC = "abc"
    BLEND = "blend"
    FBX = "fbx"
    GLB = "glb"
    GLTF = "gltf"
    OBJ = "obj"
    USD = "usd"
    USDZ = "usdz"
    UNKNOWN = "unknown"


class MaterialMode:
    AS_AUTHORED = "as_authored"
    DEFAULT_GRAY = "default_gray"
    SKIP = "skip"


class ImportWarningCode:
    MATERIAL_FALLBACK = "material_fallback"
    MISSING_PLUGIN = "missing_plugin"
    MISSING_TEXTURES = "missing_textures"
    UNSUPPORTED_FEATURE = "unsupported_feature"
    UNKNOWN = "unknown"


@dataclass
class AssetFileVariant(Record):
    local_path: str
    format: str = AssetFormat.UNKNOWN
    preferred: bool = False
    mime: str | None = None
    file_ref: dict[str, Any] | None = None


@dataclass
class AssetAttribution(Record):
    source_url: str
    license_spdx: str | None = None
    license_text: str | None = None
    author: str | None = None
    title: str | None = None
    attribution_text: str | None = None


@dataclass
class AssetDescriptor(Record):
    asset_id: str
    variants: list[AssetFileVariant] = field(default_factory=list)
    attribution: AssetAttribution | None = None
    preview: Any = None
    unit_hint: str = "unitless"
    meters_per_unit: float = 1.0
    up_axis: str = "y"
    scale_hint: float | None = None
    source_bbox: Any = None
    tags: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    def validate(self) -> None:
        if not self.variants or not all(variant.local_path for variant in self.variants):
            raise AssetImportValidationError("An asset needs one or more variants, each with a local_path.")
        if self.attribution and not (self.attribution.license_spdx or self.attribution.license_text):
            raise AssetImportValidationError("An attribution needs license_spdx or license_text.")


@dataclass
class PlacementHint(Record):
    translate: list[float] | None = None
    rotate: list[float] | None = None
    scale: list[float] | None = None
    parent_name: str | None = None


@dataclass
class ImportWarning(Record):
    code: str
    message: str
    detail: str | None = None


@dataclass
class ImportToSceneResult(Record):
    success: bool
    imported_nodes: list[str] = field(default_factory=list)
    warnings: list[ImportWarning] = field(default_factory=list)
    error_message: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)
