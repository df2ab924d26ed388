"""Asks the operating system whether the other end of a loopback connection belongs to this user."""

from __future__ import annotations

import os
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import psutil

Address = tuple[str, int]

_AF_NETLINK, _NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, _TCP_ESTABLISHED = 16, 4, 20, 1, 1
_UNANSWERED = OSError, psutil.Error, RuntimeError  # psutil raises the last when a system call of its own fails.


def is_own_connection(client: Address, server: Address) -> bool:
    """Any doubt means no."""
    if sys.platform == "linux":
        with suppress(OSError):  # Some sandboxes have no netlink.
            return _linux_owner(client, server) == os.getuid()
    with suppress(*_UNANSWERED):
        return held_by_own_process(client, server)
    return False


def has_own_listener(port: int) -> bool:
    with suppress(*_UNANSWERED):
        return _any_is_own(
            pid for pid, each in _connections() if each.status == psutil.CONN_LISTEN and each.laddr[1] == port
        )
    return False


def _linux_owner(client: Address, server: Address) -> int | None:
    """Look the one socket up through sock_diag(7). /proc/net/tcp would take milliseconds to list them all."""
    family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
    addresses = (socket.inet_pton(family, host) for host in (client[0], server[0]))
    socket_id = struct.pack("!HH16s16s", client[1], server[1], *addresses) + struct.pack("=Iii", 0, -1, -1)
    query = struct.pack("=BBxxI", family, socket.IPPROTO_TCP, 1 << _TCP_ESTABLISHED) + socket_id
    header = struct.pack("=IHHII", 16 + len(query), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    with socket.socket(_AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(1)
        kernel.send(header + query)
        answer = kernel.recv(4096)
    if struct.unpack_from("=H", answer, 4)[0] != _SOCK_DIAG_BY_FAMILY:
        raise OSError("The kernel did not describe the socket.")
    state, uid, inode = struct.unpack_from("=xB62xII", answer, 16)
    # A socket that its process has closed has no inode, and is reported as root's.
    return int(uid) if state == _TCP_ESTABLISHED and inode else None


def held_by_own_process(client: Address, server: Address) -> bool:
    return _any_is_own(
        pid
        for pid, each in _connections()
        if each.status == psutil.CONN_ESTABLISHED and (_plain(each.laddr), _plain(each.raddr)) == (client, server)
    )


def _any_is_own(pids: Iterator[int | None]) -> bool:
    user = psutil.Process().username()
    return any(pid and psutil.Process(pid).username() == user for pid in pids)


def _plain(address: Address) -> Address:
    """A socket that serves both families shows an IPv4 address in IPv6's form."""
    return address[0].removeprefix("::ffff:"), address[1]


def _connections() -> Iterator[tuple[int | None, Any]]:
    try:
        yield from ((connection.pid, connection) for connection in psutil.net_connections("tcp"))
    except psutil.AccessDenied:  # macOS lists all only for root.
        for process in psutil.process_iter():
            with suppress(*_UNANSWERED):
                yield from ((process.pid, connection) for connection in process.net_connections("tcp"))
