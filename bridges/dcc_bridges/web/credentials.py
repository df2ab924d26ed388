"""Reads what an operator gives the remote port and the tunnel alike: token files, lifetimes and certificates."""

from __future__ import annotations

import json
import re
import ssl
from pathlib import Path

from dcc_bus.errors import BusError

_UNIT_SECS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def token_in(content: bytes, source: Path) -> str:
    words = content.decode(json.detect_encoding(content), errors="replace").split()  # PowerShell's `>` writes UTF-16.
    if len(words) != 1 or not (words[0].isascii() and words[0].isprintable()):
        raise BusError("bad-request", f"{source} must hold one token and nothing else.")
    return words[0]


def lifetime_secs(text: str) -> int:
    found = re.fullmatch(r"([1-9][0-9]{0,5})([smhd])", text.strip().lower())
    if found is None:
        raise BusError("bad-request", f"--expires-in takes a number and s, m, h or d, not {text[:100]!r}.")
    return int(found[1]) * _UNIT_SECS[found[2]]


def server_tls(cert: str | Path, key: str | Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:  # Without a password, OpenSSL would ask for one on a terminal that a service lacks.
        context.load_cert_chain(cert, key or None, password="")
    except OSError as error:
        files = f"{cert} and {key}" if key else cert
        message = f"Cannot read a PEM certificate and its unencrypted key from {files}: {error}"
        raise BusError("bad-request", message) from None
    return context
