"""Serves the admin page's files. They hold no data, so they need no token: the page asks for one when the API does."""

from __future__ import annotations

import functools
import html
from pathlib import Path

from aiohttp import web

from dcc_bridges.web.connection import HttpRequest
from dcc_bridges.web.edge import Route

FOLDER = Path(__file__).with_name("page")

_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"  # The browser itself refuses to make markup of text.
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def routes(prefix: str) -> list[Route]:
    """Each file has a route of its own, so no request's path ever reaches the file system."""
    prefix = prefix.rstrip("/")
    files = {f"{prefix}/static/{file.relative_to(FOLDER).as_posix()}": file for file in FOLDER.rglob("*")}
    files = {path: file for path, file in files.items() if file.suffix in _TYPES and file.suffix != ".html"}
    files |= dict.fromkeys((prefix or "/", f"{prefix}/"), FOLDER / "index.html")
    return [("GET", path, functools.partial(_serve, file, prefix)) for path, file in files.items()]


async def _serve(file: Path, prefix: str, request: HttpRequest) -> web.StreamResponse:
    text = file.read_text(encoding="utf-8")
    if file.suffix == ".html":
        text = text.replace("{prefix}", html.escape(prefix))
    return web.Response(text=text, content_type=_TYPES[file.suffix], headers=_HEADERS)
