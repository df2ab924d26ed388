"""The running daemon: broker, gateway and edges on one event loop, until it is stopped, idle or replaced."""

from __future__ import annotations

import asyncio
import dataclasses
import functools
import json
import logging
import os
import secrets
import signal
import socket
import sys
import time
from typing import Any

from aiohttp import web

from dcc_bridges import loop
from dcc_bridges.admin import page
from dcc_bridges.admin.routes import Admin
from dcc_bridges.admin.updates import UpdateQuery, check_update
from dcc_bridges.daemon import flooding, handover, listening, memory
from dcc_bridges.daemon.guests import Guests
from dcc_bridges.daemon.ports import InstancePorts
from dcc_bridges.daemon.settings import Settings
from dcc_bridges.mcp.http import Mcp
from dcc_bridges.telemetry.integrations import Integrations
from dcc_bridges.telemetry.metrics import Metrics
from dcc_bridges.translate.registrations import Registrations
from dcc_bridges.web.admission import Admission
from dcc_bridges.web.connection import HttpRequest
from dcc_bridges.web.edge import Edge, json_response
from dcc_bridges.web.rest import Rest
from dcc_bridges.web.webhooks import Webhooks
from dcc_bus import __version__, artefacts, files, launch
from dcc_bus.errors import BusError
from dcc_bus.home import daemon_dir, owner_token, write_private
from dcc_bus.server import BrokerServer, ipc_works
from dcc_nodes.gateway.access.policy import Policy
from dcc_nodes.gateway.gateway import Gateway
from dcc_nodes.gateway.node import GatewayNode
from dcc_nodes.gateway.store import Store

log = logging.getLogger(__name__)

STOP_GRACE_SECS = 5  # For running calls to end when the daemon is told to stop.
DRAIN_SECS = 2  # The longest that new connections are kept waiting for a handover that may not come.
QUIET_SECS = 0.2  # With no request for this long, no client is about to reuse a connection.
SWEEP_EVERY_SECS = 600


def serve(settings: Settings, lock: int, listener: socket.socket) -> None:
    if sys.platform == "win32":
        from dcc_bridges.daemon.windows_access import keep_to_owner

        keep_to_owner(daemon_dir())

    async def run() -> None:
        daemon = Daemon(settings, listener)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: daemon.stop())
        await daemon.start()
        memory.tune()
        await daemon.run(lock)

    loop.run(run())


class Daemon:
    """It changes nothing that is the whole process's, so it can also run inside another program."""

    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings = settings
        self._listener = listener
        self._loop = asyncio.get_running_loop()
        self._stopping = self._replaced = False
        self._successor: socket.socket | None = None
        self._token = owner_token()
        self._store = Store(daemon_dir() / "state.db")
        self.bus = BrokerServer(lambda message: self._node.receive(message))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._gateway = Gateway(secrets.token_hex(5), url, self._store, _policy(settings), self.bus.send)
        self._gateway.workflows.schedules_folder = daemon_dir().parent / "schedules"
        self._node = GatewayNode(self._gateway)
        self._registrations = Registrations(self._gateway, self.bus)
        self._gateway.methods.update(self._registrations.methods)
        self._gateway.methods["check_update"] = (
            UpdateQuery,
            functools.partial(check_update, settings.update_manifest_url),
        )
        if settings.gateway_audit_dir:
            from dcc_nodes.gateway.audit.files import AuditFiles

            self._gateway.audit.files = AuditFiles(settings.gateway_audit_dir, settings.gateway_audit_max_rows)
        self._traffic = None
        if settings.traffic_capture or settings.traffic_config:
            from dcc_bridges.daemon.traffic import Traffic

            self._traffic = Traffic(settings, self._gateway, self._token)
        self._guests, needs_token = Guests(self._gateway), settings.require_token or settings.behind_tls_proxy
        admission = Admission(self._token, str(daemon_dir() / "token"), needs_token, self._guests.tokens)
        self._edge = Edge(admission, Webhooks(self._gateway).receive)
        rest, mcp = Rest(self._gateway, self._edge, settings.response_format), Mcp(self._gateway, self._edge)
        served = [*rest.routes(), *self._guests.routes(), *(self._traffic.routes if self._traffic else [])]
        admin = Admin(self._gateway, self._edge, settings)
        admin.integrations = self._integrations = Integrations(self._gateway, url + settings.admin_path)
        served += [*admin.routes(served), *Metrics(self._gateway, self._integrations.deliveries).routes()]
        served += [*mcp.routes(), ("POST", handover.STOP_PATH, self._on_stop_request)]
        self._edge.open(served, [] if settings.no_admin else page.routes(settings.admin_path), settings.admin_path)

    def stop(self) -> None:
        """Any thread, or a signal handler, may call this."""
        self._stopping = True

    async def run(self, lock: int) -> None:
        chores = [asyncio.create_task(_sweep_artefacts())]
        if self._settings.bus_listen:
            chores.append(asyncio.create_task(flooding.guard(self.bus.close_enrolled, self._listen_for_enrolled)))
        while not self._stopping and not ((self._replaced or self._is_idle()) and await self._drain()):
            await asyncio.sleep(0.02 if self._replaced else 0.1)
            self._gateway.workflows.load_if_needed()
            self._guests.refresh()
        if self._stopping:
            write_private(launch.STOPPED, "")
            self._accepting.close()
            self._guests.pause()
            self._node.admitting.clear()
            self._gateway.turn_away()
            await loop.until(lambda: not self._requests_open(), STOP_GRACE_SECS)
        for chore in chores:
            chore.cancel()
        await self._ports.close()
        await self._guests.close()
        await self._registrations.close()
        self._node.close()
        await self._edge.close()
        await self._gateway.close()
        await self._integrations.close()
        await asyncio.sleep(0.05)  # A node drops what it has not read when its link goes.
        self.bus.close()
        self._store.close()
        if self._traffic is not None:
            self._traffic.close()
        log.info("Stopped")
        if self._successor is not None:
            handover.hand_over(self._successor, lock, self._listener)
        elif not self._replaced:
            files.patiently(lambda: (daemon_dir() / launch.ENDPOINT).unlink(missing_ok=True))
            # Staying up and recording were choices for this run. The next daemon that starts on demand exits when idle.
            lifetime = ("gateway_persist", "gateway_idle_timeout_secs", "pidfile", "traffic_capture", "traffic_config")
            launch.record_launch({k: v for k, v in dataclasses.asdict(self._settings).items() if k not in lifetime})

    async def start(self) -> None:
        launch.record_launch(dataclasses.asdict(self._settings))
        path = daemon_dir() / "bus.sock"
        use_ipc = self._settings.bus_transport == "auto" and ipc_works(path)
        bus = self.bus.bind_ipc(path) if use_ipc else self.bus.bind_tcp()
        if self._settings.bus_listen:
            self._listen_for_enrolled()
            self._node.serve_enrolled(self._settings.guards_off())
        remote = self._guests.open(self._settings, self._edge)
        await self._accept()
        self._gateway.workflows.load_if_needed()
        self._guests.end_inherited_work()
        self._ports = InstancePorts(self._gateway.registry, self._edge)
        gateway = self._gateway
        endpoint: dict[str, Any] = {"url": gateway.base_url, "token": self._token, "bus": bus, "epoch": gateway.epoch}
        endpoint |= remote | {"guards_off": self._settings.guards_off()}
        write_private(launch.ENDPOINT, json.dumps(endpoint | {"pid": os.getpid(), "version": __version__}, indent=2))
        (daemon_dir() / launch.STOPPED).unlink(missing_ok=True)
        log.info(
            "Serving %s/mcp and %s (version %s, pid %s)", gateway.base_url, bus["address"], __version__, os.getpid()
        )

    def _listen_for_enrolled(self) -> None:
        self.bus.bind_enrolled(self._settings.bus_listen, lambda: self._gateway.dispatcher.calls)

    async def _accept(self) -> None:
        # On a copy of the socket: closing it stops accepting, while connections still queue on the original.
        self._accepting = await self._loop.create_server(
            self._edge.new_connection, sock=self._listener.dup(), backlog=listening.BACKLOG
        )
        await self._guests.accept()

    def _requests_open(self) -> int:
        return self._edge.serving + self._node.serving

    def _is_idle(self) -> bool:
        edge, timeout = self._edge, self._settings.gateway_idle_timeout_secs
        if (
            self._gateway.registry.hosts
            or self._node.clients
            or self._settings.bus_listen  # A host on another machine cannot start the next daemon.
            or self._gateway.dispatcher.calls
            or (self._gateway.workflows.service and self._gateway.workflows.service.is_needed)
            or self._settings.is_remote
            or edge.serving
            or edge.listening
        ):
            edge.active_at = time.monotonic()
        return bool(timeout) and not self._settings.gateway_persist and time.monotonic() - edge.active_at > timeout

    async def _drain(self) -> bool:
        """Take no new work and finish the old. If that takes long, carry on serving, and return False."""

        def drained() -> bool:
            quiet = time.monotonic() - self._edge.active_at > QUIET_SECS and time.monotonic() - began > QUIET_SECS
            return quiet and not self._requests_open() and self._gateway.is_quiet()

        if not self._gateway.is_quiet(for_secs=0.5):
            return False
        began = time.monotonic()
        self._accepting.close()
        self._guests.pause()
        self._edge.closing = True
        self._node.admitting.clear()
        if await loop.until(drained, DRAIN_SECS):
            return True
        self._edge.closing = False
        self._node.admitting.set()
        await self._accept()
        await asyncio.sleep(0.5)
        return False

    async def _on_stop_request(self, request: HttpRequest) -> web.StreamResponse:
        body = await self._edge.read_json(request)
        successor = body.get("successor") if isinstance(body, dict) else None
        if not isinstance(successor, int):
            self._stopping = True
        elif self._replaced:
            raise BusError("not-ready", "Another daemon is already taking over.")
        else:
            self._adopt_guards(body.get("guards", {}))
            self._successor, self._replaced = handover.meet_successor(successor), True
            log.info("Handing over to pid %s once the calls under way have ended", successor)
        return json_response({"ok": True, "pid": os.getpid()})

    def _adopt_guards(self, guards: dict[str, Any]) -> None:
        """A long call can hold a handover up, and the successor's policy must not wait for it."""
        known = {name: guards.get(name, value) for name, value in self._settings.guards().items()}
        vars(self._gateway.policy).update(vars(_policy(dataclasses.replace(self._settings, **known))))
        self._gateway.registry.generation += 1


async def _sweep_artefacts() -> None:
    while True:
        try:
            await asyncio.to_thread(artefacts.sweep)
        except OSError as error:
            log.warning("Cannot remove expired artefacts: %s", error)
        await asyncio.sleep(SWEEP_EVERY_SECS)


def _policy(settings: Settings) -> Policy:
    lists = {
        name: tuple(entry.strip().lower() for entry in text.split(",") if entry.strip())
        for name, text in dataclasses.asdict(settings).items()
        if name.startswith("allowed_")
    }
    switches = tuple(
        name.removeprefix("disable_") for name, on in vars(settings).items() if name.startswith("disable_") and on
    )
    rate = settings.rate_limit_per_minute
    return Policy(settings.read_only, disabled_scripts=switches, rate_limit_per_minute=rate, **lists)  # type: ignore[arg-type]
