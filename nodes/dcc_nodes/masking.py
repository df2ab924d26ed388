"""Makes values fit to be stored: with secrets masked, and either bounded or whole."""

from __future__ import annotations

import base64
import itertools
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, quote_plus

import msgspec

from dcc_nodes.limits import MAX_STORED_ARGUMENT_CHARS

MASK = "***"
MAX_ITEMS = 20
MAX_DEPTH = 4
MIN_ENCODED_CHARS = 7
MAX_SEARCHED_BYTES = 16 << 10  # Of arguments. Larger ones are searched whole only once something may quote them.

_PIECE_CHARS = 1 << 18  # No other thread runs during one search.
_UI_ARGUMENTS_KEPT = {"action", "control_id", "snapshot_id", "session_id", "intent", "menu_path", "checked", "role"}
# Not any key: scripts are full of keyframes.
KEYS = "|".join(f"{kind}[_ -]?key" for kind in ("api", "access", "private", "script", "licen[cs]e", "signing"))
_NAMES = rf"passw(?:or)?d|passphrase|(?<![a-z])pwd|secret|token|authorization|credential|cookie|{KEYS}"
_SECRET_NAME = re.compile(_NAMES, re.IGNORECASE)
_QUOTED = (
    r"[bfru]{0,2}(?:" + "|".join(rf"{quote}(?s:.*?)(?:(?<!\\){quote}|\Z)" for quote in ('"{3}', "'{3}", '"', "'")) + ")"
)
_ASSIGNED = r"""['"\]]{0,2}(?:\s{0,3}:[ \w\[\]|.]{1,40}(?==))?\s{0,40}[:=]\s{0,40}"""  # Perhaps after a type.
# Each group is the part that stays.
_SECRET_TEXT = re.compile(
    rf"((?:{_NAMES})\w{{0,30}}{_ASSIGNED})(?:(?:bearer|basic|token|digest)\s)?(?:{_QUOTED}|[^\s&,;)]+)"
    rf"""|((?:{_NAMES})\w{{0,30}}['"]\s{{0,3}},\s{{0,40}}){_QUOTED}"""
    rf"|(--[\w-]{{0,30}}(?:{_NAMES})\s+)(?:{_QUOTED}|\S+)"
    r"|([?&](?:key|sig|[\w-]{0,10}signature)=)[^\s&]+"
    r"|\beyJ[\w-]{8,500}\.[\w-]{8,}\.[\w-]*"  # A JSON web token.
    r"|(\bbearer\s)[\w.~+/=-]{8,}"
    r"|(://(?:[^/\s:@]{1,100}:)?)[^/\s]{1,200}(?=@)"
    r"|\b(?-i:(?:sk-|gh[pousr]_|github_pat_|xox[abp]-)[\w-]{16,}|AKIA[A-Z\d]{16,})"
    r"|-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[^-]*",
    re.IGNORECASE,
)
# Most arguments hold nothing like a secret, and one pass over their lower-cased JSON shows that.
# Each choice starts with a plain character, which lets `re` skip most places.
_SUSPECT = re.compile(
    r"passw|passphrase|pwd|secret|token|authorization|credential|cookie|bearer|://|sk-|gh[pousr]_|github_pat_"
    rf"|xox[abp]-|akia|eyj|{KEYS}|\?(?:key|sig)=|&(?:key|sig)=|signature="
)


def mask_text(text: str, limit: int = MAX_STORED_ARGUMENT_CHARS) -> str:
    # The margin lets a secret that straddles the cut be recognised.
    shown = text[: limit + 200]
    if _SUSPECT.search(shown.lower()):
        shown = _SECRET_TEXT.sub(lambda found: "".join(filter(None, found.groups())) + MASK, shown)
    return shown if len(text) <= limit else f"{shown[:limit]}... ({len(text)} characters)"


def secrets_written(text: str) -> Iterator[tuple[str, str]]:
    """Yield what `mask_text` would mask, after the text that gave it away."""
    for found in _SECRET_TEXT.finditer(text) if _SUSPECT.search(text.lower()) else ():
        before = "".join(filter(None, found.groups()))
        yield before, found[0].removeprefix(before)


def is_ui_control(tool_slug: str) -> bool:
    """By the name alone, for a call that has not been resolved. A skill of any name may offer these tools."""
    name = tool_slug.strip().rpartition(".")[2]
    return name.startswith("ui_control__") or name.rpartition("__")[2] in ("act", "find", "wait_for")


def without_input(arguments: Any) -> Any:
    """Leave out what UI control types, looks for, and points at."""
    if not isinstance(arguments, dict):
        return MASK
    return {name: value if name in _UI_ARGUMENTS_KEPT else MASK for name, value in arguments.items()}


def without_steps(arguments: dict[str, Any]) -> dict[str, Any]:
    """Leave out a workflow's spec, and what a chain gives to UI control. The audit gets each step as it runs."""
    steps = arguments.get("steps")
    actions = [str(each.get("action")) for each in steps if isinstance(each, dict)] if isinstance(steps, list) else []
    if any(map(is_ui_control, actions)):
        return {"steps": actions, "params": MASK}
    return {name: value for name, value in arguments.items() if name != "spec"}


def secrets_in(value: Any, is_secret: object = False) -> tuple[str, ...]:
    """Return the values that are named as secrets, the longest first."""
    if isinstance(value, dict | list | tuple):
        found = {each for _, item, named in entries_of(value) for each in secrets_in(item, is_secret or named)}
        return tuple(sorted(found, key=len, reverse=True))
    return (str(value),) if is_secret and type(value) in (str, int) and str(value) else ()


def encodings_of(secret: str) -> list[str]:
    """How it reads in hex, and at any place within base64. Pieces so short that they occur by chance are left out."""
    raw = secret.encode(errors="replace")
    pieces = [raw.hex(), raw.hex().upper()]
    for shift, encode in itertools.product(range(3), (base64.b64encode, base64.urlsafe_b64encode)):
        # Without the characters at either end that also depend on its neighbours.
        pieces.append(encode(bytes(shift) + raw).decode()[(shift * 4 + 2) // 3 : (shift + len(raw)) * 4 // 3])
    return [each for each in dict.fromkeys(pieces) if len(each) >= MIN_ENCODED_CHARS]


def without(value: Any, secrets: tuple[str, ...]) -> Any:
    """Mask known secrets, wherever they have got to."""
    spellings = dict.fromkeys(
        spelling
        for each in secrets
        for spelling in (each, msgspec.json.encode(each)[1:-1].decode(), *_in_urls(each), *encodings_of(each))
    )

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {masked(key): masked(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(masked, value))
        if not isinstance(value, str):
            return MASK if type(value) is int and str(value) in secrets else value
        for spelling in spellings:
            value = value.replace(spelling, MASK)
        return value

    return masked(value)


def _in_urls(secret: str) -> tuple[str, ...]:
    return quote(secret), quote(secret, safe=""), quote_plus(secret)


def storable(arguments: Any, packed_bytes: int) -> tuple[str, bool]:
    """Return JSON text for the state file, and whether it is all of the arguments, unchanged."""
    holds_secret = False
    if packed_bytes <= MAX_SEARCHED_BYTES:
        try:
            whole = msgspec.json.encode(arguments)
            holds_secret = is_suspect(whole) and _holds_secret(arguments)
            if len(whole) <= MAX_STORED_ARGUMENT_CHARS >= packed_bytes and not holds_secret:
                # JSON has no bytes, infinity or integer keys.
                return whole.decode(), msgspec.json.decode(whole) == arguments
        except (TypeError, RecursionError):
            pass
    text = excerpt(arguments)
    # The mask also says that a result or message may repeat a secret, so it must outlast the cut.
    return _cut(MASK, text) if holds_secret and MASK not in text else text, False


def redact(known_secret: str, as_json: bytes, path: str) -> tuple[bytes, list[str]]:
    """Return the JSON with its secrets masked, and the path of each."""
    if known_secret.encode() not in as_json and not is_suspect(as_json):
        return as_json, []
    paths: list[str] = []

    def masked(value: Any, path: str, is_secret: object = False) -> Any:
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


def excerpt(arguments: Any) -> str:
    text = msgspec.json.encode(_reduce(arguments, MAX_DEPTH)).decode()
    return _cut("", text) if len(text) > MAX_STORED_ARGUMENT_CHARS else text


def _cut(ending: str, text: str) -> str:
    return msgspec.json.encode({"truncated": text[: MAX_STORED_ARGUMENT_CHARS // 2 - 10] + ending}).decode()


def is_suspect(as_json: bytes) -> bool:
    """Without its numbers, a mesh is next to nothing to search."""
    text = as_json.translate(None, b"0123456789.,[]").decode().lower()
    if len(text) <= _PIECE_CHARS:
        return _SUSPECT.search(text) is not None
    return any(_SUSPECT.search(text, start, start + _PIECE_CHARS + 20) for start in range(0, len(text), _PIECE_CHARS))


def _holds_secret(arguments: Any) -> bool:
    pending = [arguments]
    for value in pending:
        if isinstance(value, dict | list | tuple):
            for _, item, is_secret in entries_of(value):
                if is_secret:
                    return True
                pending.append(item)
        elif isinstance(value, str) and _SECRET_TEXT.search(value):
            return True
    return False


def entries_of(container: Any) -> Iterator[tuple[str, Any, str]]:
    """Yield each key and item, and the name that marks the item as a secret, if any: its key, or the text beside it."""
    if isinstance(container, dict):
        label = container.get("name") or container.get("key")
        for key, item in container.items():
            name = str(key)[:100]
            yield name, item, _secret_name(name) or (_secret_name(label) if name == "value" else "")
    else:
        for before, item in zip(itertools.chain([None], container), container, strict=False):
            name = _secret_name(before)
            yield "", item, name if name.startswith("-") or len(container) == 2 else ""


def _secret_name(text: Any) -> str:
    return text[:100] if isinstance(text, str) and _SECRET_NAME.search(text[:100]) else ""


def _reduce(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return mask_text(value, MAX_STORED_ARGUMENT_CHARS // 2)
    if value is None or isinstance(value, int | float):
        return value
    if not depth or not isinstance(value, dict | list | tuple):
        return f"<{type(value).__name__}>"
    entries = itertools.islice(entries_of(value), MAX_ITEMS)
    shown = [(key, MASK if is_secret else _reduce(item, depth - 1)) for key, item, is_secret in entries]
    if len(value) > MAX_ITEMS:
        shown.append(("...", f"... ({len(value)} in all)"))
    return dict(shown) if isinstance(value, dict) else [item for _, item in shown]
