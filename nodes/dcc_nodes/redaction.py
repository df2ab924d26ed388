"""The rules of `masking`, for a value that is kept whole."""

from __future__ import annotations

from typing import Any

import msgspec

from dcc_nodes.masking import MASK, entries_of, is_suspect, mask_text


def redact(known_secret: str, as_json: bytes, path: str) -> tuple[bytes, list[str]]:
    """Return the JSON with its secrets masked, and the path of each."""
    if known_secret.encode() not in as_json and not is_suspect(as_json):
        return as_json, []
    paths: list[str] = []

    def masked(value: Any, path: str, is_secret: bool = False) -> Any:
        if isinstance(value, dict | list) and not is_secret:
            keys = value if isinstance(value, dict) else range(len(value))
            shown = {}
            for key, (_, item, is_secret) in zip(keys, entries_of(value), strict=True):
                name = masked(key, path) if isinstance(key, str) else key
                is_plain = not is_secret and type(item) in (int, float)
                shown[name] = item if is_plain else masked(item, f"{path}.{name}", is_secret)
            return shown if isinstance(value, dict) else list(shown.values())
        safe = MASK if is_secret and value is not None else value
        if isinstance(safe, str):
            safe = safe.replace(known_secret, MASK)
            safe = mask_text(safe, len(safe))
        if safe != value:
            paths.append(path)
        return safe

    return msgspec.json.encode(masked(msgspec.json.decode(as_json), path)), paths
