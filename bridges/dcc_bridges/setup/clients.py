"""Where each MCP client lists its servers, and our entry in that list."""

import os
import shutil
import sys
import sysconfig
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dcc_bridges.daemon.settings import Settings
from dcc_bridges.setup import config_text, running, steps
from dcc_bridges.setup.places import by_system, local_app_data, named_by, settings_dir
from dcc_bus.errors import BusError
from dcc_bus.home import home_dir

ENTRY = "dcc-mcp"
SERVER = "dcc-mcp-server"
_HOME, _PORT = "DCC_MCP_HOME", "DCC_MCP_GATEWAY_PORT"


@dataclass(frozen=True)
class Client:
    title: str
    file: Path
    syntax: config_text.Syntax
    table: str = "mcpServers"
    command: str = ""  # Its program on PATH, which shows that it is installed before it has any settings.
    names_type: bool = False
    overwriter: str = ""  # Its process, if that may write its old settings back.

    def is_installed(self) -> bool:
        has_folder = self.file.parent != Path.home() and self.file.parent.is_dir()
        return has_folder or self.file.exists() or bool(self.command and shutil.which(self.command))

    def entry_in(self, content: bytes | None) -> Any:
        return config_text.get(content, self.syntax, self.table, ENTRY)

    def is_connected(self) -> bool:
        with suppress(BusError, OSError, ValueError):
            return is_ours(self.entry_in(steps.read(self.file)))
        return False

    def may_overwrite(self) -> bool:
        return bool(self.overwriter) and running.is_open(self.overwriter)

    def snippet(self, port: int) -> str:
        """What `connect` would write into an empty file."""
        return config_text.put(None, self.syntax, self.table, ENTRY, self._entry(server_path(), port, {})).decode()

    def _entry(self, command: str, port: int, old: dict[str, Any]) -> dict[str, Any]:
        new = {**({"type": "stdio"} if self.names_type else {}), **old, "command": command}
        new["args"] = new.get("args") or ["stdio"]
        theirs = {name: value for name, value in new.pop("env", {}).items() if name not in (_HOME, _PORT)}
        if variables := theirs | _variables(port):
            new["env"] = variables
        return new

    def connect(self, port: int) -> steps.Step | None:
        command = server_path()

        def change(content: bytes | None) -> bytes | None:
            """What the user added to the entry stays: it may be a restriction."""
            old = self.entry_in(content)
            if old is not None and not is_ours(old):
                raise ValueError(f"it has another server named {ENTRY}. Rename or remove that")
            new = self._entry(command, port, old or {})
            if old is not None and {"env": {}} | new == {"env": {}} | old:
                return content
            return config_text.put(content, self.syntax, self.table, ENTRY, new)

        return steps.edit(f"Add the server {ENTRY} to {self.title}", self.file, change, users=True)

    def disconnect(self) -> steps.Step | None:
        def change(content: bytes | None) -> bytes | None:
            if ENTRY.encode() not in (content or b"") or not is_ours(self.entry_in(content)):
                return content
            return config_text.put(content, self.syntax, self.table, ENTRY, None) or None

        return steps.edit(f"Remove the server {ENTRY} from {self.title}", self.file, change, users=True)


def known() -> dict[str, Client]:
    home = Path.home()
    # Installed as a Windows package, Claude Desktop reads a copy of its folder that only it sees.
    packaged = by_system([], sorted(local_app_data().glob("Packages/Claude_*/LocalCache/Roaming/Claude")), [])
    desktop = packaged[0] if packaged else settings_dir() / "Claude"
    claude, codex = named_by("CLAUDE_CONFIG_DIR", home), named_by("CODEX_HOME", home / ".codex")
    gemini = named_by("GEMINI_CLI_HOME", home) / ".gemini"
    return {
        "claude-desktop": Client(
            "Claude Desktop", desktop / "claude_desktop_config.json", "json", overwriter=running.CLAUDE_DESKTOP
        ),
        "claude-code": Client("Claude Code", claude / ".claude.json", "json", command="claude", names_type=True),
        "cursor": Client("Cursor", home / ".cursor/mcp.json", "jsonc", command="cursor", names_type=True),
        "vscode": Client("VS Code", settings_dir() / "Code/User/mcp.json", "jsonc", "servers", "code", names_type=True),
        "codex": Client("Codex", codex / "config.toml", "toml", "mcp_servers", "codex"),
        "gemini": Client("Gemini CLI", gemini / "settings.json", "jsonc", command="gemini", overwriter=running.GEMINI),
    }


def is_ours(entry: Any) -> bool:
    if not isinstance(entry, dict) or not isinstance(entry.get("env", {}), dict):
        return False
    return Path(str(entry.get("command"))).stem == SERVER


def server_path() -> str:
    """It is absolute, since a client started from the desktop has next to nothing on its PATH."""
    folders = (sysconfig.get_path("scripts"), os.path.dirname(os.path.abspath(sys.argv[0])))
    found = shutil.which(SERVER, path=os.pathsep.join(folders))
    if found is None:
        raise BusError("not-found", f"{SERVER} is in neither {' nor '.join(folders)}. Install dcc-mcp-bus again.")
    return os.path.abspath(found)


def _variables(port: int) -> dict[str, str]:
    variables = {} if home_dir() == Path.home() / ".dcc-mcp" else {_HOME: str(home_dir())}
    return variables if port == Settings.port else variables | {_PORT: str(port)}
