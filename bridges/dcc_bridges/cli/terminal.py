"""Plain lines for people. Tools write most of this text, so none of it may steer the terminal."""

import json
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

import typer

MAX_ITEMS = 40
_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"  # With those that reorder text.


def printable(value: object) -> str:
    text = str(value).replace("\r\n", "\n")
    return re.sub(_CONTROLS, lambda found: ascii(found[0])[1:-1], text)


def styled(value: object, **style: Any) -> str:
    return printable(value) if os.environ.get("NO_COLOR") else typer.style(printable(value), **style)


def say(line: str, err: bool = False) -> None:
    """Print what `printable` or `styled` made. Colours are left out where there is no terminal."""
    encoding = (sys.stderr if err else sys.stdout).encoding
    typer.echo(line.encode(encoding, "backslashreplace").decode(encoding), err=err)


def verdict(ok: bool, text: object, note: str = "", err: bool = False) -> None:
    marks = "✓✗" if sys.stdout.encoding.lower().startswith("utf") else "+x"
    mark = styled(marks[not ok], fg="green" if ok else "red", bold=True)
    say(f"{mark} {printable(text)}" + (f"  {styled(note, dim=True)}" if note else ""), err)


def warn(*warnings: str) -> None:
    for warning in warnings:
        say(f"{styled('warning:', fg='yellow', bold=True)} {printable(warning)}", err=True)


def has_person() -> bool:
    """Whether a question can be put, and answered."""
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def complain(error: dict[str, Any]) -> None:
    say(f"{styled('error:', fg='red', bold=True)} {printable(error.get('message'))}", err=True)
    if error.get("kind") == "link-lost" and error.get("started"):
        say("The tool may have run. Look before you repeat the call, or repeat it with the same --request-id.", True)


def outline(value: Any, indent: str = "  ", err: bool = False) -> None:
    for line in _lines(value):
        say(indent + line, err)


def _lines(value: Any) -> Iterator[str]:
    if (short := _on_one_line(value)) is not None:
        yield short
    elif isinstance(value, dict):
        for key, item in value.items():
            label, short = styled(f"{key}:", fg="cyan"), _on_one_line(item)
            yield label if short is None else f"{label} {short}"
            if short is None:
                yield from (f"  {line}" for line in _lines(item))
    elif isinstance(value, list):
        for item in value[:MAX_ITEMS]:
            yield from (("  " if number else "- ") + line for number, line in enumerate(_lines(item)))
        if len(value) > MAX_ITEMS:
            yield styled(f"and {len(value) - MAX_ITEMS} more; --output json shows all", dim=True)
    else:
        yield from printable(value).rstrip("\n").split("\n")


def _on_one_line(value: Any) -> str | None:
    if isinstance(value, str):
        return None if "\n" in value else printable(value)
    if isinstance(value, dict) and value:
        return None
    if isinstance(value, list) and (len(value) > 16 or any(isinstance(item, dict | list) for item in value)):
        return None
    text = printable(json.dumps(value, ensure_ascii=False))
    return None if isinstance(value, list) and len(text) > 100 else text
