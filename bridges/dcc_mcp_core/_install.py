"""The line between what works inside a DCC and what needs the whole distribution."""

from __future__ import annotations

import platform
import sys
from contextlib import contextmanager
from typing import Iterator

_FULL_PYTHON = (3, 11)


@contextmanager
def full_install(what: str) -> Iterator[None]:
    """Put it round the imports that a DCC's Python may not manage."""
    needs = f"{what} needs the full install: Python 3.11 or later, with dcc-mcp-bus and its dependencies."
    if sys.version_info < _FULL_PYTHON:
        raise ImportError(f"{needs} This is Python {platform.python_version()}.")
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(f"{needs} This Python lacks {error.name}.") from error
