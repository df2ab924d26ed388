"""A studio's catalog of adapters. Our own host code connects a DCC, so an adapter adds only its skills, as a pack."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from dcc_bridges.setup import dccs
from dcc_bridges.setup.checkup import Finding
from dcc_bridges.setup.steps import Step
from dcc_bus.errors import BusError
from dcc_bus.urls import masked
from dcc_skills import packs
from dcc_skills.marketplace import installer, pack_install, sources
from dcc_skills.marketplace.sources import Market, Offer


def adapters(path: Path) -> dict[str, Offer]:
    """For each DCC, its first entry that can be installed. A wheel comes before any other package."""
    source = sources.named(str(path.absolute()))
    offers = [offer for offer in Market([source]).offers(source).values() if offer.entry.install]
    found: dict[str, Offer] = {}
    for offer in sorted(offers, key=lambda offer: bool(offer.entry.install and offer.entry.install.type != "pip")):
        for dcc in offer.entry.dcc:
            if dcc != "any":
                found.setdefault(dccs.canonical(dcc), offer)
    return found


def described(offer: Offer) -> dict[str, Any]:
    return {"name": offer.entry.name, "version": offer.entry.version}


def instructions(offer: Offer) -> list[dict[str, Any]]:
    """A step for a plan's `next_steps`, if the catalog gives the adapter a runbook."""
    how = offer.entry.written.get("install") or offer.entry.written.get("source")
    url = how.get("instructions_url") if isinstance(how, dict) else None
    return [{"name": "read-install-instructions", "url": masked(url)}] if url and isinstance(url, str) else []


def choose(path: Path, dcc: str) -> Offer:
    offers = adapters(path)
    if dcc not in offers:
        raise BusError("not-found", f"{path} has no adapter for {dcc}. It has: {', '.join(offers) or 'none'}.")
    installer.promised_pin(offers[dcc])
    return offers[dcc]


def step(offer: Offer, dcc: str) -> Step | None:
    """It has to be a plan's last: it is whole or not made, and so is never taken back."""

    def apply(_: ExitStack) -> None:
        installer.Installer(Market([offer.source])).install(offer, shelf)

    shelf = _shelf(offer, dcc)
    if _version_here(offer, dcc) == offer.entry.version:
        return None
    place = packs.marketplace_dir() / shelf / pack_install.folder_name(offer.entry.name)
    return Step(f"Install the skills of {offer.entry.name} {offer.entry.version}", place, apply)


def findings(path: Path) -> Iterator[Finding]:
    """An adapter that is absent is only noted: few machines have every DCC."""
    for dcc, offer in adapters(path).items():
        name, wanted, here = offer.entry.name, offer.entry.version, _version_here(offer, dcc)
        cure = f'dcc-mcp-cli install --dcc-type {dcc} --catalog "{path}" --execute'
        if here is None:
            yield Finding("note", name, f"It is not installed for {dcc}.", cure)
        elif here != wanted:
            yield Finding("problem", name, f"Version {here} is installed, and the catalog has {wanted}.", cure)
        else:
            yield Finding("ok", name, f"Version {here} is installed for {dcc}.")


def _shelf(offer: Offer, dcc: str) -> str:
    return dcc if dcc in offer.entry.dcc else "any"


def _version_here(offer: Offer, dcc: str) -> str | None:
    name = pack_install.folder_name(offer.entry.name)
    return next((pack.version for pack in packs.installed(dcc) if pack.name == name), None)
