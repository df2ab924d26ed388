"""Which machines' hosts may join a gateway, and which gateway this machine's hosts join.

A gateway keeps one file for each key that it admits, so the commands that change them need no daemon and no lock.
"""

from __future__ import annotations

import base64
import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Sequence

from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir, read_record, write_private

GATEWAY_KEY = "bus.key"
NODES = "nodes"
JOINED = "enrolment.json"  # On an enrolled machine: its name and keys, and its gateway's addresses and public key.
CODE_PREFIX = "dccbus1_"
MAX_NODES = 10_000

_KEY = re.compile(r"[0-9a-f]{64}")
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,62}")
_ADDRESS = re.compile(r"(?:[A-Za-z0-9][A-Za-z0-9._-]*|\[[0-9A-Fa-f:]+\]):([0-9]{1,5})")


class Node(NamedTuple):
    """An enrolled machine, or while it has `expires_at`, an invitation."""

    key: str  # Public, in hex.
    name: str
    dcc_types: Sequence[str]  # Empty allows any.
    since: float
    expires_at: float | None = None


def key_pair() -> tuple[str, str]:
    """Return a public key and its secret key, in hex."""
    import zmq  # A host with a sidecar has none, and still reads its enrolment.
    from zmq.utils import z85

    public, secret = zmq.curve_keypair()
    return z85.decode(public).hex(), z85.decode(secret).hex()


def check_address(address: str) -> str:
    found = _ADDRESS.fullmatch(address)
    if found is None or not 0 < int(found[1]) < 65536:
        raise BusError("bad-request", f"An address is HOST:PORT, such as 192.0.2.7:9766, not {address[:100]!r}.")
    return address


def gateway_keys() -> dict[str, Any]:
    """The same from one daemon to the next, since every enrolled machine knows its gateway by them."""
    path = daemon_dir() / GATEWAY_KEY
    if not path.exists():
        draft = f"{GATEWAY_KEY}.{os.urandom(8).hex()}"
        write_private(draft, json.dumps(dict(zip(("public_key", "secret_key"), key_pair()))))
        with suppress(FileExistsError):  # Another process made them first.
            os.link(path.with_name(draft), path)
        path.with_name(draft).unlink()
    return read_record(GATEWAY_KEY)


def admitted_keys() -> set[str]:
    return set(os.listdir(_folder()))


def find(key: str) -> Node | None:
    try:
        node = Node(key, **read_record(f"{NODES}/{key}"))
    except (OSError, TypeError):  # Absent or damaged, and either admits nobody.
        return None
    return node if node.expires_at is None or node.expires_at > time.time() else None


def nodes() -> list[Node]:
    found = (find(key) for key in admitted_keys() if _KEY.fullmatch(key))
    return sorted(filter(None, found), key=lambda node: node.name)


def invite(name: str, addresses: Sequence[str], dcc_types: Sequence[str], seconds: float) -> str:
    """Return a code that enrols one machine. It holds a key that is good for nothing else."""
    if not _NAME.fullmatch(name):
        raise BusError("bad-request", f"A name is up to 63 of a-z, 0-9, '.', '_' and '-', not {name[:100]!r}.")
    addresses, known = [check_address(address) for address in addresses], nodes()
    if len(known) >= MAX_NODES:
        raise BusError("too-large", f"A gateway has at most {MAX_NODES} enrolled machines. Revoke some.")
    if any(node.name == name and node.expires_at is None for node in known):
        raise BusError("instance-conflict", f"{name} is enrolled already. Revoke it first, or choose another name.")
    for key in admitted_keys() - {node.key for node in known if node.name != name}:
        if _KEY.fullmatch(key) and read_record(f"{NODES}/{key}").get("expires_at"):  # Lapsed, or replaced by this.
            _remove(key)
    public_key, secret_key = key_pair()
    _save(Node(public_key, name, list(dcc_types), time.time(), time.time() + seconds))
    keys = bytes.fromhex(gateway_keys()["public_key"] + public_key + secret_key)
    return CODE_PREFIX + base64.urlsafe_b64encode(keys + " ".join(addresses).encode() + b".").decode().rstrip("=")


def read_code(code: str) -> dict[str, Any]:
    """Return what a link needs to reach the gateway as the invited."""
    text = "".join(code.split())  # A mail program may have wrapped it.
    with suppress(ValueError, BusError):
        packed = base64.urlsafe_b64decode(text[len(CODE_PREFIX) :] + "==")
        addresses = [check_address(each) for each in packed[96:-1].decode().split()]
        if text.startswith(CODE_PREFIX) and addresses and packed.endswith(b"."):
            keys = (packed[start : start + 32].hex() for start in (0, 32, 64))
            return dict(zip(("server_key", "public_key", "secret_key"), keys), addresses=addresses)
    raise BusError("bad-request", f"This is no whole code from `node invite`. One starts with {CODE_PREFIX}.")


def redeem(invitation: Node, key: str) -> None:
    """Put a machine's own key in the place of its invitation."""
    if not _KEY.fullmatch(key) or key in admitted_keys():
        raise BusError("bad-request", "A machine enrols with a new public key, as 64 hex digits.")
    if not _remove(invitation.key):
        raise BusError("unauthorized", "The invitation has been revoked.")
    _save(invitation._replace(key=key, since=time.time(), expires_at=None))


def revoke(name: str) -> None:
    if not [node for node in nodes() if node.name == name and _remove(node.key)]:
        raise BusError("not-found", f"No machine or invitation is named {name!r}. See `dcc-mcp-cli node list`.")


def joined() -> dict[str, Any]:
    """Return this machine's enrolment, or nothing if its hosts join its own daemon."""
    record = read_record(JOINED)
    keys = [str(record.get(name)) for name in ("server_key", "public_key", "secret_key")]
    if record and not (record.get("name") and record.get("addresses") and all(map(_KEY.fullmatch, keys))):
        raise OSError(f"{daemon_dir() / JOINED} is damaged. Run `dcc-mcp-cli node leave`, and enrol again.")
    return record


def refuse_if_joined(consequence: str) -> None:
    record = joined()
    if record:
        where = record["addresses"][0]
        raise BusError("not-ready", f"This machine is enrolled with the gateway at {where}, so {consequence}")


def _folder() -> Path:
    folder = daemon_dir() / NODES
    folder.mkdir(exist_ok=True)
    return folder


def _save(node: Node) -> None:
    write_private(f"{NODES}/{node.key}", json.dumps(dict(zip(node._fields[1:], node[1:]))))


def _remove(key: str) -> bool:
    try:
        (_folder() / key).unlink()
    except FileNotFoundError:
        return False
    return True
