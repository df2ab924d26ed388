"""Finding gateways on a local network. Anyone there can announce anything, so an announcement grants nothing."""

from __future__ import annotations

import asyncio
import importlib.util
import ipaddress
import logging
import socket
import time
from typing import Any

from dcc_bus import __version__
from dcc_bus.errors import BusError

log = logging.getLogger(__name__)

SERVICE = "_dcc-mcp._tcp.local."
MAX_FOUND = 200


def require() -> None:
    if importlib.util.find_spec("zeroconf") is None:
        raise BusError("bad-request", "mDNS needs the `mdns` extra: dcc-mcp-cli components ensure mdns --yes")


async def advertise(address: str, port: int, url: str) -> None:
    """Until cancelled, and only on the interfaces that the port listens on. It names no host, scene or token."""
    try:
        import psutil
        from zeroconf import InterfaceChoice, ServiceInfo
        from zeroconf.asyncio import AsyncZeroconf

        addresses, is_everywhere = [address], ipaddress.ip_address(address).is_unspecified
        if is_everywhere:
            own = (each for interface in psutil.net_if_addrs().values() for each in interface)
            addresses = [a.address for a in own if a.family == socket.AF_INET and not a.address.startswith("127.")]
        name = f"{socket.gethostname().partition('.')[0][:40]}-{port}"
        facts = {"url": url, "version": __version__}
        service = ServiceInfo(
            SERVICE, f"{name}.{SERVICE}", port, properties=facts, parsed_addresses=addresses, server=f"{name}.local."
        )
        async with AsyncZeroconf(InterfaceChoice.All if is_everywhere else addresses) as responder:
            await responder.async_register_service(service, allow_name_change=True)
            await asyncio.Future()
    except Exception as error:
        log.error("Cannot advertise by mDNS: %r", error)


def discover(seconds: float) -> list[dict[str, Any]]:
    require()
    from zeroconf import ServiceBrowser, ServiceInfo, Zeroconf

    names: set[str] = set()
    found = []
    with Zeroconf() as network:
        browser = ServiceBrowser(network, SERVICE, handlers=[lambda name, **_: names.add(name)])
        time.sleep(seconds)
        browser.cancel()
        for name in sorted(names)[:MAX_FOUND]:
            service = ServiceInfo(SERVICE, name)
            if service.load_from_cache(network):
                facts = {key: service.decoded_properties.get(key) for key in ("url", "version")}
                found.append(
                    {"name": name.removesuffix(f".{SERVICE}"), "addresses": service.parsed_addresses(), **facts}
                )
    return found
