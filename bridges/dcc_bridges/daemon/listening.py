"""Opens a port of the daemon's, or says why it cannot."""

from __future__ import annotations

import socket

from dcc_bus.errors import BusError

BACKLOG = 1024  # Give it to asyncio too, which listens again with a lower one of its own.


def listen(host: str, port: int, cure: str = "", kind: str = "not-ready") -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=host == "::")
    except (OSError, ValueError, TypeError) as error:
        # Not `os.strerror`, which knows no socket error of Windows.
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise BusError(kind, f"Cannot listen on port {port} of {host}: {cause}. {cure}".strip()) from None
