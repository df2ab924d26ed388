"""What the audit keeps of a tool's result: a masked and bounded text, and its pictures."""

from __future__ import annotations

import base64
from contextlib import suppress
from typing import Any

import msgspec

from dcc_nodes import limits, masking
from dcc_nodes.gateway.record import Step
from dcc_nodes.gateway.requests import Json

Picture = tuple[str, bytes]  # With its media type.

# Only formats that cannot hold a script, known by their content and not by what the tool says.
_SIGNATURES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif", b"RIFF": "image/webp"}


def keep(step: Step, result: Json, size: int) -> tuple[str, list[Picture]] | None:
    """`size` is that of the host's reply, or 0 if it is unknown."""
    if masking.MASK in step.arguments or step.secrecy == "secret" or step.is_ui_control:
        return None
    output, changes = result.get("output"), None
    pictures: list[Picture] = []
    if isinstance(output, dict):
        if isinstance(context := output.get("context"), dict):
            changes = context.get("changes")
            if isinstance(images := context.get("images"), list):
                output = output | {"context": context | {"images": _without_data(images, pictures)}}
        if isinstance(output.get("content"), list):
            output = output | {"content": _without_data(output["content"], pictures)}
    parts = {"output": output, "stdout": result.get("stdout"), "changes": changes}
    if step.secrecy == "unsearched":
        parts |= {"output": "Not kept, because the arguments were too long to search for secrets.", "stdout": None}
    if size and size - sum(len(data) for _, data in pictures) <= limits.MAX_WHOLE_RESULT_BYTES:
        with suppress(TypeError, RecursionError):
            return masking.redact(masking.MASK, msgspec.json.encode(parts), "")[0].decode(), pictures
    excerpts = {name: msgspec.Raw(masking.excerpt(part)) for name, part in parts.items()}
    return msgspec.json.encode(excerpts).decode(), pictures


def _without_data(entries: list[Any], pictures: list[Picture]) -> list[Any]:
    shown = list(entries)
    for index, entry in enumerate(entries[: limits.MAX_KEPT_PICTURES_OF_CALL]):
        data = entry.get("data") if isinstance(entry, dict) else None
        if isinstance(data, bytes | str):
            shown[index] = {key: value for key, value in entry.items() if key != "data"}
            if len(data) <= limits.MAX_KEPT_PICTURE_BYTES:
                with suppress(ValueError):
                    data = base64.b64decode(data) if isinstance(data, str) else data
                    pictures += [(kind, data) for start, kind in _SIGNATURES.items() if data.startswith(start)]
    return shown
