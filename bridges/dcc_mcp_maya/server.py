"""A Maya on the bus, with a fixed port of its own if that is free."""

from __future__ import annotations

import faulthandler
import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Iterable

from dcc_bus import home, launch
from dcc_mcp_core.catalog import get_bundled_skills_dir
from dcc_mcp_core.server_base import DccServerBase, DccServerOptions
from dcc_mcp_core.server_handle import McpServerHandle
from dcc_mcp_maya.dispatcher import MayaUiPump
from dcc_nodes.host.application import Application
from dcc_nodes.host.detect import detect

log = logging.getLogger(__name__)

DEFAULT_PORT = 8765

_server: MayaMcpServer | None = None


class MayaMcpServer(DccServerBase):
    def __init__(
        self, port: int | None = None, server_name: str | None = None, metrics_enabled: bool = False, **settings: Any
    ) -> None:
        """The rest is for `McpHttpConfig`. `metrics_enabled` changes nothing: `/metrics` is always served."""
        self._may_move = port in (None, DEFAULT_PORT)  # Every Maya of a user asks for this port, or the variable's.
        if port is None and not os.environ.get("DCC_MCP_MAYA_PORT", "").strip():
            port = DEFAULT_PORT
        own_skills = Path(get_bundled_skills_dir()).with_name("maya")  # `include_bundled=False` keeps these.
        super().__init__(DccServerOptions.from_env("maya", own_skills, port=port, server_name=server_name, **settings))
        self.config.server_name = self.config.server_name or "maya-mcp"

    @property
    def pump(self) -> MayaUiPump | None:
        return None if self.handle is None else MayaUiPump(self.handle)

    def create_application(self) -> Application:
        application = detect()
        if application.name != "maya":
            raise RuntimeError("This is not a running Maya. In mayapy, call maya.standalone.initialize() first.")
        return application

    def start(self) -> McpServerHandle:
        if self.is_running:
            return super().start()
        wanted = self.config.port
        try:
            handle = super().start()
        except OSError as error:
            if not (wanted and self._may_move):
                raise
            self.config.port = 0
            try:
                handle = super().start()
            finally:
                self.config.port = wanted
            log.warning("Port %s is taken, perhaps by another Maya. This one is at %s", wanted, handle.mcp_url())
            log.debug("The first start failed: %s", error)
        _log_crashes(handle.methods.cleanup)
        return handle


def start_server(
    port: int | None = None,
    server_name: str | None = None,
    *,
    extra_skill_paths: Iterable[str] | None = None,
    include_bundled: bool = True,
    minimal: bool | None = None,
    **settings: Any,
) -> McpServerHandle:
    """Serve this Maya's skills. While it serves, a second call returns the same handle and changes nothing."""
    global _server
    if _server is None or not _server.is_running:
        _server = MayaMcpServer(port, server_name, **settings)
        _server.register_builtin_actions(extra_skill_paths, include_bundled, minimal)
    return _server.start()


def stop_server() -> None:
    """Stop what `start_server` started, if anything."""
    if _server is not None:
        _server.stop()


def _log_crashes(cleanup: ExitStack) -> None:
    """Python's stack is written first, and then Maya's own handler runs and tries to save the scene."""
    if faulthandler.is_enabled() or os.environ.get("DCC_MCP_MAYA_FAULTHANDLER", "").strip().lower() in launch.NO:
        return
    try:
        file = cleanup.enter_context((home.home_dir() / "maya-crashes.log").open("ab"))
    except OSError as error:
        log.warning("Crashes will not be logged: %s", error)
        return
    faulthandler.enable(file)
    cleanup.callback(faulthandler.disable)
