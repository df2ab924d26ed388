"""The skills of this machine, for a far side that cannot list its own tools."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path

from dcc_bridges.bridge.exchange import Exchange, Json
from dcc_bridges.bridge.offer import Action, Offer
from dcc_bus.errors import BusError
from dcc_nodes.host.methods import MAX_RESOURCE_BYTES
from dcc_skills import discovery
from dcc_skills.model import SkillError


def add_to(offer: Offer, paths: list[str], actions_of: Callable[[Json], dict[str, Action] | None]) -> None:
    """`actions_of` is given each skill's source, and returns None to leave that skill out. This reads the disk."""
    for folder in discovery.scan(discovery.search_paths(offer.dcc, paths, include_bundled=False)):
        try:
            actions = actions_of(folder.source)
        except SkillError:  # The gateway lists it among the instance's problems.
            actions = {}
        if actions is not None:
            names = folder.source["listing"]
            files: dict[str, Action] = {name: partial(_read, Path(folder.path, name)) for name in names}
            offer.add_skill(discovery.printable(folder.path), folder.source, actions, files)


async def _read(path: Path, arguments: Json, exchange: Exchange) -> bytes:
    try:
        if not path.is_file() or path.stat().st_size > MAX_RESOURCE_BYTES:
            raise BusError("not-found", f"{path.name} is no longer a file of up to {MAX_RESOURCE_BYTES >> 20} MiB.")
        return await asyncio.to_thread(path.read_bytes)
    except OSError as error:
        raise BusError("backend-error", f"The skill's file {path.name} cannot be read: {error.strerror}") from None
