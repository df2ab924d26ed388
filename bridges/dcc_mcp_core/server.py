"""A server, as programs know it. It only declares tools and skill folders: the daemon does the serving."""

from __future__ import annotations

import functools
import logging
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Iterable

from dcc_bus import home, launch
from dcc_bus.errors import BusError
from dcc_mcp_core._install import full_install
from dcc_mcp_core.catalog import SkillCatalog, SkillSummary, with_status
from dcc_mcp_core.config import McpHttpConfig
from dcc_mcp_core.dispatcher import ToolDispatcher
from dcc_mcp_core.events import EventBus
from dcc_mcp_core.registry import Handler, Json, ToolRegistry
from dcc_mcp_core.server_handle import McpServerHandle, ServerMethods
from dcc_nodes.host import findings
from dcc_nodes.host.application import Application
from dcc_nodes.host.attach import SWITCH_VARIABLES, absolute, application_for, host_facts
from dcc_nodes.host.skill_folders import SkillFolders
from dcc_skills import discovery

log = logging.getLogger(__name__)


class McpHttpServer:
    def __init__(self, registry: ToolRegistry, config: McpHttpConfig | None = None) -> None:
        self.registry = registry
        self.config = config or McpHttpConfig()
        self.handle: McpServerHandle | None = None
        self._dcc = self.config.dcc_type
        self._skill_paths: list[str] | None = None  # None: it looks for no skills.
        self._own_skill_paths: list[str] = []  # An adapter's, which the user's outrank.
        self._include_bundled = True
        self._first_skills: list[str] = []

    @property
    def is_running(self) -> bool:
        return self._live is not None

    @property
    def _live(self) -> McpServerHandle | None:
        return None if self.handle is None or self.handle.closed else self.handle

    def create_application(self) -> Application:
        """An adapter overrides this, to give its DCC's event loop, scene and undo."""
        dcc = self._dcc or self.config.dcc_type
        application = application_for(dcc)
        if type(application) is not Application:
            return application
        named = {tool["dcc"] for tool in self.registry.list_actions()} - {"python", ""}
        name = dcc or (named.pop() if len(named) == 1 else application.name)
        return Application(name, self.config.dcc_version, self.config.scene)

    def start(self) -> McpServerHandle:
        """Return once the URL answers. While the server runs, a second call returns the same handle."""
        if self._live:
            return self._live
        with findings.reporting("Call the server's start().", self._dcc or self.config.dcc_type):
            application = application_for(self.create_application())
        with findings.reporting("Call the server's start().", application.name, application.version):
            return self._start(application)

    def _start(self, application: Application) -> McpServerHandle:
        if application.has_main_thread_api and threading.current_thread() is not threading.main_thread():
            raise RuntimeError(f"In {application.name}, call start() on the main thread.")
        dcc, facts = application.name, self._facts(application.name)
        with ExitStack() as cleanup:
            private_home, gateway_url = self._daemon(cleanup)
            folders = SkillFolders(dcc, functools.partial(self._roots, dcc, private_home))
            methods = ServerMethods(application, folders, private_home)

            def declare() -> None:
                entries = self.registry.entries(dcc)
                methods.declare((entry, functools.partial(self.registry.run, entry["name"])) for entry in entries)

            self.registry.watchers.append(declare)
            cleanup.callback(self.registry.watchers.remove, declare)
            declare()
            handle = self.handle = McpServerHandle(application, methods, facts, gateway_url)
            methods.cleanup.push(cleanup.pop_all())
        try:
            handle.wait_until_ready()
            for name in dict.fromkeys([*self.registry.skill_folders, *self._first_skills]):
                self._load_first(handle, name)
        except BaseException:
            handle.shutdown()
            raise
        log.info("Serving %s at %s", dcc, handle.mcp_url())
        return handle

    def register_handler(self, action_name: str, handler: Handler, thread_affinity: str | None = None) -> None:
        ToolDispatcher(self.registry).register_handler(action_name, handler)
        tool = self.registry.get_action(action_name)
        if tool is None or thread_affinity:
            self.registry.register(**{**(tool or {"name": action_name}), "affinity": thread_affinity})

    def has_handler(self, action_name: str) -> bool:
        return action_name in self.registry.handlers

    def event_bus(self) -> EventBus:
        return self.registry.events

    def discover(self, extra_paths: Iterable[str] | None = None, dcc_name: str | None = None) -> None:
        """Serve the skills on the usual search paths, and on these."""
        self._dcc = self._dcc or dcc_name
        self._skill_paths = [*(self._skill_paths or ()), *absolute(extra_paths or ())]
        if self._live:
            self._live.request("reload_skills")

    def load_skill(self, skill_name: str) -> list[str]:
        """Return its tools' names. Before the start it only notes the wish, and returns none."""
        if not self._live:
            self._first_skills.append(skill_name)
            return []
        return list(self._live.request("load_skill", skill_name=skill_name)["registered_tools"])

    def unload_skill(self, skill_name: str) -> int:
        self._first_skills = [name for name in self._first_skills if name != skill_name]
        if not self._live:
            return 0
        return int(self._live.request("unload_skill", skill_name=skill_name)["removed"])

    def is_loaded(self, skill_name: str) -> bool:
        return any(skill.name == skill_name for skill in self.list_skills("loaded"))

    def list_skills(self, status: str | None = None) -> list[SkillSummary]:
        """A running server asks its gateway. Before that, the files are read here, which needs the full install."""
        if not self._live:
            dcc = application_for(self._dcc or self.config.dcc_type or "python").name
            catalog = SkillCatalog()
            catalog.read(self._roots(dcc, None), dcc)
            for name in (*self.registry.skill_folders, *self._first_skills):
                catalog.load_skill(name)
            return catalog.list_skills(status)
        rows = self._live.request("list_skills", limit=10_000)["skills"]
        keys = ("name", "summary", "dcc", "tool_count", "loaded")
        return with_status((SkillSummary(*(row[key] for key in keys)) for row in rows), status)

    def _facts(self, dcc: str) -> Json:
        config = self.config
        facts = host_facts(dcc, config.server_name, config.job_recovery)
        metadata = facts["metadata"]
        metadata.update((str(name), str(value)) for name, value in config.instance_metadata.items())
        if config.server_version:
            facts["adapter_version"] = str(config.server_version)
        if config.port:
            metadata["listen_port"] = str(config.port)
        return facts

    def _daemon(self, cleanup: ExitStack) -> tuple[Path | None, str]:
        """Return the private home, if there is one, and the gateway's URL."""
        port = self.config.gateway_port
        if port == 0:
            with full_install("gateway_port=0"):
                from dcc_bridges.daemon.private import PrivateDaemon
            daemon = PrivateDaemon()
            cleanup.callback(daemon.close)
            with home.using(daemon.home):
                return daemon.home, launch.running_endpoint()["url"]
        url: str = launch.ensure_daemon(SWITCH_VARIABLES, port)["url"]
        if port is not None and not url.endswith(f":{port}"):
            log.warning("gateway_port is %s, but your daemon already runs at %s, and the server joins it.", port, url)
        return None, url

    def _roots(self, dcc: str, private_home: Path | None) -> list[str]:
        loaded, explicit = list(self.registry.skill_folders.values()), self._skill_paths
        if explicit is None:
            return loaded
        with home.using(private_home):
            users = discovery.search_paths(dcc, explicit, include_bundled=False)
            with_bundled = discovery.search_paths(dcc, explicit, self._include_bundled)
        return list(dict.fromkeys([*loaded, *users, *self._own_skill_paths, *with_bundled]))

    def _load_first(self, handle: McpServerHandle, name: str) -> None:
        try:
            handle.request("load_skill", skill_name=name)
        except BusError as error:
            if error.kind != "policy-denied":  # A read-only gateway refuses, and still serves the skill's reads.
                raise
            log.warning("%s", error.message)


def create_skill_server(
    app_name: str,
    config: McpHttpConfig | None = None,
    extra_paths: Iterable[str] | None = None,
    dcc_name: str | None = None,
) -> McpHttpServer:
    server = McpHttpServer(ToolRegistry(), config)
    server.discover(extra_paths, dcc_name or app_name)
    return server
