"""Turns the raw actions of UI control into the few events that every window system sends."""

from __future__ import annotations

from itertools import pairwise

from dcc_bus.errors import BusError
from dcc_nodes.gateway.requests import Json

DRAG_STEPS = 4  # An application takes a single jump for a click.

_MODIFIERS = {"ctrl": "ctrl", "control": "ctrl", "shift": "shift", "alt": "alt", "meta": "meta", "cmd": "meta"}
_NAMED = "Return Tab Escape Space Backspace Delete Insert Home End PageUp PageDown Left Right Up Down"
_KEYS = {name.lower(): name for name in (*_NAMED.split(), *(f"F{number}" for number in range(1, 13)))}
_KEYS |= {"enter": "Return", "esc": "Escape", "del": "Delete", "plus": "+", "\n": "Return", "\t": "Tab"}


def need(arguments: Json, *names: str) -> None:
    if missing := [name for name in names if name not in arguments]:
        message = f"The action {arguments['action']} needs {' and '.join(missing)}."
        raise BusError("invalid-params", message, fields=missing)


def events(arguments: Json, size: tuple[int, int]) -> list[Json]:
    """Points are given in the snapshot's pixels, and go on as fractions of it."""
    action, button = arguments["action"], arguments.get("button", "left")

    def at(point: Json) -> list[float]:
        if not (0 <= point["x"] < size[0] and 0 <= point["y"] < size[1]):
            raise BusError("outside_window", f"That point is outside the snapshot, which is {size[0]}x{size[1]}.")
        return [(point["x"] + 0.5) / size[0], (point["y"] + 0.5) / size[1]]

    def pointer(place: list[float], *kinds: str) -> list[Json]:
        return [{"kind": kind, "at": place, "button": button} for kind in kinds]

    if action in ("type", "keypress", "keyboard_shortcut"):
        over = pointer(at(arguments), "move") if {"x", "y"} <= arguments.keys() else []
        need(arguments, "text" if action == "type" else "keys")
        if action == "type":
            typed = arguments["text"].replace("\r\n", "\n")
            return over + [{"kind": "key", "key": _KEYS.get(each, each), "modifiers": []} for each in typed]
        return over + _chords(arguments["keys"])
    if action == "drag":
        need(arguments, "path")
        path = [at(point) for point in arguments["path"]]
        between = [
            [a + (b - a) * step / DRAG_STEPS for a, b in zip(start, end, strict=True)]
            for start, end in pairwise(path)
            for step in range(1, DRAG_STEPS + 1)
        ]
        moves = [event for place in between for event in pointer(place, "move")]
        return pointer(path[0], "move", "press") + moves + pointer(path[-1], "release")
    need(arguments, "x", "y")
    place = at(arguments)
    if action == "scroll":
        by = [int(arguments.get(name, 0)) for name in ("scroll_x", "scroll_y")]
        return [*pointer(place, "move"), {"kind": "scroll", "at": place, "by": by}]
    clicks = {"move": (), "double_click": ("press", "release", "double", "release")}.get(action, ("press", "release"))
    return pointer(place, "move", *clicks)


def _chords(keys: list[str]) -> list[Json]:
    """["ctrl+z"] and ["ctrl", "z"] are the same."""
    chords: list[Json] = []
    held: list[str] = []
    for name in (part.lower() for key in keys for part in ([key] if len(key) == 1 else key.split("+"))):
        if name in _MODIFIERS:
            held.append(_MODIFIERS[name])
        elif len(name) == 1 or name in _KEYS:
            chords.append({"kind": "key", "key": _KEYS.get(name, name), "modifiers": held})
            held = []
        else:
            raise BusError(
                "invalid-params", f"A key is one character, F1 to F12, or one of: {_NAMED}.", fields=["keys"]
            )
    if held:
        raise BusError("invalid-params", "A modifier needs a key after it, as in ctrl+z.", fields=["keys"])
    return chords
