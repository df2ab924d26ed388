"""Lets a tool ask the gateway about this host's skills, which only the gateway has parsed."""

from __future__ import annotations

import os
from contextlib import contextmanager
from typing import Any, Callable, Iterator

from dcc_bus import enrolment, launch
from dcc_bus.client import Client
from dcc_skills.library.refusal import Refusal


def connect() -> Client:
    if enrolment.joined() and not launch.is_running():
        raise Refusal("This tool asks the gateway, which a host on an enrolled machine may not.", "remote_host")
    return Client(start_daemon=False)


def own_row(client: Client) -> dict[str, Any]:
    own = [row for row in client.request("instances", {})["instances"] if row["pid"] == os.getpid()]
    if len(own) != 1:
        raise Refusal(f"This process is on the bus {len(own)} times, and not once.", "ambiguous_host")
    return own[0]


@contextmanager
def asking() -> Iterator[Callable[..., dict[str, Any]]]:
    """On the main thread, ask only what the gateway answers without the host."""
    with connect() as client:
        own = own_row(client)["instance_id"]
        yield lambda method, **params: client.request(method, {**params, "instance_id": own})
