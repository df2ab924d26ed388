"""What an adapter for one application builds on."""

from __future__ import annotations

import logging
import os
from dataclasses import dataclass
from typing import Any, Callable, Iterable

from dcc_mcp_core.config import McpHttpConfig
from dcc_mcp_core.registry import Json, ToolRegistry
from dcc_mcp_core.server import McpHttpServer
from dcc_mcp_core.server_handle import McpServerHandle
from dcc_nodes.host.attach import absolute

log = logging.getLogger(__name__)


@dataclass
class DccServerOptions:
    dcc_name: str
    builtin_skills_dir: str | os.PathLike[str] | None
    config: McpHttpConfig

    def __init__(
        self, dcc_name: str, builtin_skills_dir: str | os.PathLike[str] | None = None, *args: Any, **settings: Any
    ) -> None:
        """The rest is for `McpHttpConfig`."""
        self.dcc_name, self.builtin_skills_dir = dcc_name, builtin_skills_dir
        self.config = McpHttpConfig(*args, dcc_type=dcc_name, **settings)

    @classmethod
    def from_env(
        cls, dcc_name: str, builtin_skills_dir: str | os.PathLike[str] | None = None, **settings: Any
    ) -> DccServerOptions:
        """`DCC_MCP_<DCC>_PORT` and `DCC_MCP_<DCC>_SERVER_NAME` stand in for what is not given."""
        prefix = f"DCC_MCP_{dcc_name.upper().replace('-', '_')}_"
        if settings.get("port") is None:
            port = os.environ.get(f"{prefix}PORT", "").strip() or "0"
            if not port.isdecimal():
                raise ValueError(f"{prefix}PORT is a number, not {port!r}.")
            settings["port"] = int(port)
        settings["server_name"] = settings.get("server_name") or os.environ.get(f"{prefix}SERVER_NAME") or None
        return cls(dcc_name, builtin_skills_dir, **settings)


class DccServerBase(McpHttpServer):
    def __init__(self, options: DccServerOptions | str | None = None, *args: Any, **settings: Any) -> None:
        """Takes `DccServerOptions`, or their arguments."""
        if not isinstance(options, DccServerOptions):
            options = DccServerOptions(options or settings.pop("dcc_name"), *args, **settings)
        elif args or settings:
            raise TypeError("Give DccServerOptions or their arguments, and not both.")
        super().__init__(ToolRegistry(), options.config)
        self.options = options
        self._own_skill_paths = absolute([options.builtin_skills_dir] if options.builtin_skills_dir else [])
        self._quit_hooks: list[Callable[[], object]] = []

    @property
    def mcp_url(self) -> str | None:
        return self._live.mcp_url() if self._live else None

    @property
    def instance_id(self) -> str | None:
        return self._live.instance_id if self._live else None

    def register_builtin_actions(
        self, extra_skill_paths: Iterable[str] | None = None, include_bundled: bool = True, minimal: bool | None = None
    ) -> DccServerBase:
        """Serve the adapter's skills and the user's. `minimal=False` lists every tool from the start."""
        self._include_bundled = include_bundled
        if minimal is not None:
            self.config.instance_metadata["minimal"] = "1" if minimal else "0"
        self.discover(extra_skill_paths)
        return self

    def register_quit_hook(self, callback: Callable[[], object]) -> Callable[[], object]:
        """It runs once, when the server has left the bus for any reason. The last registered runs first."""
        self._quit_hooks.append(callback)
        return callback

    def start(self) -> McpServerHandle:
        was_running = self.is_running
        handle = super().start()
        if not was_running:
            handle.methods.cleanup.callback(self._quit)
        return handle

    def stop(self) -> None:
        if self.handle is not None:
            self.handle.shutdown()

    def list_actions(self, dcc_name: str | None = None) -> list[Json]:
        return self.registry.list_actions(dcc_name)

    def is_skill_loaded(self, name: str) -> bool:
        return self.is_loaded(name)

    def _quit(self) -> None:
        while self._quit_hooks:
            try:
                self._quit_hooks.pop()()
            except Exception:
                log.exception("A quit hook failed")
