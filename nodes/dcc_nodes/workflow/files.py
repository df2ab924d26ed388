"""Hands one step's files to later steps, as artefacts."""

from __future__ import annotations

import mimetypes
import tempfile
from pathlib import Path, PureWindowsPath
from typing import Any

from dcc_bus import artefacts
from dcc_bus.errors import BusError
from dcc_nodes.workflow.journal import KEEP_RUNS_SECS


def hand_over(output: Any, folder: Path, is_local: bool) -> list[Any]:
    """Return a step's `file_refs`. Each gains the `path` of a copy with its own name, which importers go by."""
    try:
        if not is_local:  # Its artefacts have come with its reply, but its paths are another machine's.
            return [_from_store(_without_path(ref), folder) for ref in _listed(output, "file_refs")]
        if refs := _listed(output, "file_refs"):
            return [_from_store(ref, folder) for ref in refs]
        return [_from_disk(Path(str(path)), folder) for path in _listed(output, "files_written")]
    except (OSError, ValueError) as error:
        raise BusError("not-found", f"Its files cannot be handed over: {error}.", True) from None


def _listed(output: Any, key: str) -> list[Any]:
    for place in (output, output.get("context")) if isinstance(output, dict) else ():
        if isinstance(place, dict) and isinstance(place.get(key), list):
            return list(place[key])
    return []


def _without_path(ref: Any) -> Any:
    return {key: value for key, value in ref.items() if key != "path"} if isinstance(ref, dict) else ref


def _from_store(ref: Any, folder: Path) -> Any:
    if not (isinstance(ref, dict) and str(ref.get("uri")).startswith("artefact://")):
        return ref
    found = artefacts.find(ref["uri"])
    return ref | _keep(artefacts.get_bytes(found.uri), found.mime, found.display_name or "", folder)


def _from_disk(file: Path, folder: Path) -> Any:
    if not (file.is_absolute() and file.is_file() and file.stat().st_size <= artefacts.MAX_TOTAL_BYTES):
        raise ValueError(f"{file} is no file of at most {artefacts.MAX_TOTAL_BYTES >> 30} GiB")
    return _keep(file.read_bytes(), mimetypes.guess_type(file.name)[0] or "application/octet-stream", file.name, folder)


def _keep(data: bytes, mime: str, name: str, folder: Path) -> dict[str, Any]:
    """The copy is never removed or replaced: a scene may link to it, and a step may have saved into it."""
    ref = artefacts.put_bytes(data, mime, name or None, KEEP_RUNS_SECS)
    plain = PureWindowsPath(name).name.strip(".") or f"file{mimetypes.guess_extension(mime) or ''}"
    copy = folder / ref.path.stem[:16] / plain
    if copy.exists() and copy.read_bytes() != data:
        copy = Path(tempfile.mkdtemp(dir=folder)) / plain
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(data)
    return ref.to_dict() | {"path": str(copy)}
