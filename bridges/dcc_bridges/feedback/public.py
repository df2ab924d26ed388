"""What may be shown of a finding. A person or an agent wrote its text, so the claim that it is safe is checked."""

import getpass
import re
import socket
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import msgspec

from dcc_bus.errors import BusError
from dcc_bus.home import home_dir
from dcc_nodes.gateway.services.finding import Finding
from dcc_nodes.host.findings import EXCLUSIONS
from dcc_nodes.masking import MASK, entries_of, mask_text

Json = dict[str, Any]

_SCENE_FILES = r"blend\d?|m[ab]|hip(?:nc|lc)?|nk|max|c4d|fcstd|ps[db]|usd[acz]?|fbx|abc|obj|glb|gltf|exr|uasset|umap"
_OUR_ROUTES = r"(?:v1|mcp|admin|health|metrics)\b"
_SHAPES = {
    "an address": r"[a-z]://|\blocalhost\b|\b\d{1,3}(?:\.\d{1,3}){3}\b|\w@\w[\w-]*\.[a-z]"
    r"|\w\.(?:local|lan|internal|corp|intranet)\b|\b(?:[0-9a-f]{1,4}:){4}|\b[0-9a-f]{4}::",
    "a path": rf"(?<![\w/.>])/(?!{_OUR_ROUTES})[\w.~$-]|(?<![\w:])//\w|\b[a-z]:[\\/]|\\\\\w|\w\\\w+\\\w|~\w*[\\/]"
    rf"|\.\.?[\\/]\w|[$%]\{{?\w+[}}%]?[\\/]|(?<![\w/-])(?!{_OUR_ROUTES})[\w-]+/[\w.-]+(?:/\w|\.[a-z])",
    "a scene's file": rf"\w\.(?:{_SCENE_FILES})\b",
    "a token": r"\beyJ[\w-]{8,}|\b(?:glpat-|hf_|npm_|pypi-|AIza|ASIA|[sr]k_(?:live|test)_)[\w-]{12,}|-----BEGIN"
    r"|[0-9a-f]{24}|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-",
    "a script": r"^[ \t>]*(?:import [\w.]+[ \t]*(?:$|[;,]|as )|from [\w.]+ import |def \w+\(|#!|(?:global )?proc \w)"
    r"|\b(?:bpy|cmds|mel|hou|nuke|pymxs|unreal|os|subprocess)\.[\w.]+[(\[]|Traceback \(most",
    "scene data": r"(?:(?<![\d.])-?\d+\.\d+(?:e-?\d+)?[\s,()\[\]v]+){9}",
}
_PATTERNS = {what: re.compile(shape, re.IGNORECASE | re.MULTILINE) for what, shape in _SHAPES.items()}
_LONG_WORD = re.compile(r"[A-Za-z0-9+/=]{20,}")
_COMMON_NAMES = {"root", "user", "admin", "artist", "render", "runner", "maya", "blender", "houdini", "nuke", "linux"}


def view(finding: Finding) -> Json:
    """Return the finding without its ids. Raise unless it is marked public-safe and nothing in it says otherwise."""
    status = finding.redaction_status
    if status.mode != "public-safe":
        raise _unsafe(f"`redaction_status.mode` is {status.mode}. Review it, and then mark it public-safe")
    for flag in EXCLUSIONS:
        if not getattr(status, flag):
            raise _unsafe(f"`redaction_status.{flag}` is not true")
    shown: Json = msgspec.to_builtins(finding)
    shown["evidence"] = {"error_kind": finding.evidence.error_kind} if finding.evidence.error_kind else {}
    private = list(_private_words())
    for field, text, is_secret in _texts({name: value for name, value in shown.items() if name != "fingerprint"}):
        if field.endswith("_version") and re.fullmatch(r"[0-9.]{1,16}", text):
            continue  # One of four parts looks like an address.
        if what := "a secret" if is_secret and text != MASK else _leak_in(text, private):
            raise _unsafe(f"`{field}` seems to hold {what}. Take it out, or put it in other words")
    return shown


def _unsafe(reason: str) -> BusError:
    return BusError("not-public-safe", f"The finding may not leave this machine: {reason}.")


def _texts(value: Any, field: str = "", is_secret: bool = False) -> Iterator[tuple[str, str, bool]]:
    if isinstance(value, str):
        yield field, value, is_secret
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _texts(item, f"{field}.{name}".lstrip("."))
    elif isinstance(value, list):
        for index, (_, item, name) in enumerate(entries_of(value)):
            yield from _texts(item, f"{field}[{index}]", bool(name))


def _leak_in(written: str, private: list[str]) -> str | None:
    if any(unicodedata.category(each) in ("Cc", "Cf") and each not in "\t\r\n" for each in written):
        return "characters that its reviewer cannot see"
    text = unicodedata.normalize("NFKC", unquote(written))
    if mask_text(text, len(text)) != text:
        return "a secret"
    if what := next((what for what, pattern in _PATTERNS.items() if pattern.search(text)), None):
        return what
    if any(len(re.findall(r"[a-z][A-Z0-9]|[0-9][A-Za-z]", word)) >= 6 for word in _LONG_WORD.findall(text)):
        return "a token"
    if any(re.search(rf"(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])", text, re.IGNORECASE) for word in private):
        return "this user's name, machine or token"
    return None


def _private_words() -> Iterator[str]:
    words = [socket.gethostname().partition(".")[0]]
    with suppress(OSError, KeyError):
        words.append(getpass.getuser())
    with suppress(OSError):
        words.append((home_dir() / "daemon" / "token").read_text().strip())
    return (word for word in words if len(word) > 3 and word.lower() not in _COMMON_NAMES)
