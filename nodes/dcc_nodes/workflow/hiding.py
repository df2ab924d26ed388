"""The secrets in a run's spec, and in what its tools return. Later steps get them, and nobody else."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

import msgspec

from dcc_nodes import credentials, masking

MIN_CHARS = 6  # Or a `token_count` of 1 would spoil every output that has a 1 in it.
MAX_FOLLOWED = 100  # Of the secrets that a run's tools have returned, the latest.

_ON_SCREEN = ("value", "options", "images")


def returned(output: Any) -> tuple[str, ...]:
    """The values that it names as secrets."""
    with suppress(TypeError, RecursionError):  # JSON has no such key or depth.
        if not masking.is_suspect(msgspec.json.encode(output)):
            return ()
    with suppress(RecursionError):
        named = masking.secrets_in(output)
        ignored = doubtful(named, output)
        return tuple(each for each in named if each not in ignored)
    return ()


def doubtful(named: tuple[str, ...], value: Any) -> set[str]:
    """Those of the value's named secrets that are not to be looked for in outputs."""
    short = {each for each in named if len(each) < MIN_CHARS}
    return short and short - {each for each in credentials.found_in(value) if _stands_out(each)}


def _stands_out(secret: str) -> bool:
    """A PIN does. The `no` of `use_password` is part of too many words."""
    return len(secret) >= MIN_CHARS or (len(secret) >= 4 and not secret.isalpha())


def written_in(values: Any, source: str) -> tuple[bool, tuple[str, ...]]:
    """Whether a spec's values or comments hold a secret, and those to look for elsewhere. A template only names one."""
    found = credentials.found_in([values, {"comments": re.findall(r"#.*", source)}])
    return bool(found), tuple(filter(_stands_out, found))[:MAX_FOLLOWED]


def without_screen(output: Any) -> Any:
    """UI control's output, without its fields' values and its pictures."""
    if isinstance(output, dict):
        return {key: masking.MASK if key in _ON_SCREEN else without_screen(item) for key, item in output.items()}
    return list(map(without_screen, output)) if isinstance(output, list) else output


def hidden(output: Any, known: tuple[str, ...]) -> Any:
    secrets = longest_first(*returned(output)[:MAX_FOLLOWED], *known)
    try:
        return _without_named(masking.without(output, secrets)) if secrets else output
    except RecursionError:
        return masking.MASK


def longest_first(*secrets: str) -> tuple[str, ...]:
    """One may be part of another."""
    return tuple(sorted(set(secrets), key=len, reverse=True))


def _without_named(value: Any, is_secret: object = False) -> Any:
    """For a list of more secrets than could each be looked for everywhere."""
    if isinstance(value, dict | list):
        items = [_without_named(item, is_secret or named) for _, item, named in masking.entries_of(value)]
        return dict(zip(value, items, strict=True)) if isinstance(value, dict) else items
    return masking.MASK if is_secret and type(value) in (str, int) and len(str(value)) >= MIN_CHARS else value
