"""A new daemon takes the place of a running one, with its lock and its listening socket, so no connection is refused.

Without Unix sockets, the old daemon just finishes its calls and exits, and the new one starts afresh.
"""

from __future__ import annotations

import os
import select
import socket
import sys
import time
from contextlib import suppress
from typing import Any

from dcc_bridges.web.client import GatewayClient
from dcc_bus import launch
from dcc_bus.home import daemon_dir
from dcc_bus.server import ipc_works

STOP_PATH = "/v1/daemon/stop"


def take_over(endpoint: dict[str, Any], guards: dict[str, Any]) -> tuple[int, socket.socket | None]:
    """Return the lock and the listener, once the running daemon has finished its calls, under the new policy."""
    request = {"successor": os.getpid(), "guards": guards}
    name = f"{os.getpid()}.sock"
    path, client = daemon_dir() / name, GatewayClient(endpoint["url"], endpoint["token"])
    if sys.platform != "win32" and ipc_works(path):
        with socket.socket(socket.AF_UNIX) as meeting:
            try:
                meeting.bind(str(path))
                meeting.listen()
                client.request("POST", STOP_PATH, request)
            finally:
                path.unlink(missing_ok=True)
            if select.select([meeting], [], [], 0)[0]:
                with meeting.accept()[0] as connection:
                    descriptors = socket.recv_fds(connection, 1, 2)[1]
                if descriptors:
                    return descriptors[0], socket.socket(fileno=descriptors[1])
    else:
        client.request("POST", STOP_PATH, request)
    while (lock := launch.take_lock()) is None:
        if launch.running_endpoint().get("epoch", endpoint["epoch"]) != endpoint["epoch"]:
            return take_over(launch.running_endpoint(), guards)  # A client started one in the gap.
        time.sleep(0.005)
    return lock, None


def meet_successor(pid: int) -> socket.socket | None:
    path = daemon_dir() / f"{pid}.sock"
    if sys.platform == "win32" or not path.exists():
        return None
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(path))
    return connection


def hand_over(successor: socket.socket, lock: int, listener: socket.socket) -> None:
    if sys.platform != "win32":
        with successor, suppress(OSError):  # If it has died, whoever next needs a daemon starts one.
            socket.send_fds(successor, [b"!"], [lock, listener.fileno()])
