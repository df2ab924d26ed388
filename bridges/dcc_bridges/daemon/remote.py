"""The port for other machines: its settings, and the listener. Only a daemon that has one imports this."""

from __future__ import annotations

import asyncio
import ipaddress
import socket
import ssl
from typing import TYPE_CHECKING

from dcc_bridges.daemon import listening
from dcc_bridges.web.credentials import server_tls
from dcc_bridges.web.strangers import TOKEN_WITHIN_SECS, Strangers
from dcc_bus import launch
from dcc_bus.errors import BusError
from dcc_nodes.gateway.access import tokens

if TYPE_CHECKING:
    from dcc_bridges.daemon.settings import Settings
    from dcc_bridges.web.edge import Edge


def check(settings: Settings) -> None:
    """Tell an operator what would keep the port shut, before the running daemon is disturbed."""
    if not settings.is_remote:
        raise _refusal("There is nothing to announce without --host. Give it, or --no-advertise-mdns.")
    _tls(settings)
    if not tokens.read():
        raise _refusal("Other machines need a token. Run `dcc-mcp-cli gateway token create NAME` first.")
    if settings.advertise_mdns:
        from dcc_bridges.daemon import mdns

        mdns.require()
    is_ours = launch.running_endpoint().get("remote", {}).get("port") == settings.remote_port
    _bind(settings.host, 0 if is_ours else settings.remote_port).close()


class RemotePort:
    def __init__(self, settings: Settings, edge: Edge, named: tokens.Tokens) -> None:
        from dcc_bridges.web.admission import RemoteAdmission

        self._edge, self._settings = edge, settings
        self._tls = _tls(settings)
        self._listener = _bind(settings.host, settings.remote_port)
        listed = [name.strip().lower().rstrip(".") for name in settings.public_hosts.split(",") if name.strip()]
        machine = socket.gethostname().lower()
        names = [*listed, machine, f"{machine.partition('.')[0]}.local", settings.host.lower(), "localhost"]
        self._admission = RemoteAdmission(named, frozenset(names))
        self._strangers = Strangers()
        self._advertising: asyncio.Task[None] | None = None
        self.address, self.port = self._listener.getsockname()[:2]
        self.name = (
            listed[0] if listed else machine if ipaddress.ip_address(self.address).is_unspecified else settings.host
        )
        host = f"[{self.name}]" if ":" in self.name else self.name
        self.url = f"{'https' if self._tls else 'http'}://{host}:{self.port}"

    async def accept(self) -> None:
        self._accepting = await asyncio.get_running_loop().create_server(
            lambda: self._strangers.watch(self._edge.new_connection(admission=self._admission)),
            sock=self._listener.dup(),
            backlog=listening.BACKLOG,
            ssl=self._tls,
            ssl_handshake_timeout=TOKEN_WITHIN_SECS if self._tls else None,
        )
        if self._settings.advertise_mdns and self._advertising is None:
            from dcc_bridges.daemon import mdns

            self._advertising = asyncio.create_task(mdns.advertise(self.address, self.port, self.url))

    def pause(self) -> None:
        self._accepting.close()

    async def close(self) -> None:
        self._listener.close()
        if self._advertising is not None:
            self._advertising.cancel()
            await asyncio.wait([self._advertising])


def _tls(settings: Settings) -> ssl.SSLContext | None:
    if not settings.tls_cert:
        if settings.behind_tls_proxy:
            return None
        advice = "Give --tls-cert and --tls-key, or --behind-tls-proxy if a proxy in front ends TLS."
        raise _refusal(f"On {settings.host}, tokens would cross the network in clear. {advice}")
    return server_tls(settings.tls_cert, settings.tls_key)


def _bind(host: str, port: int) -> socket.socket:
    return listening.listen(host, port, "See --host and --remote-port.", "bad-request")


def _refusal(message: str) -> BusError:
    return BusError("bad-request", message)
