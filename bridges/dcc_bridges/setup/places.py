"""The folders in which each system keeps programs and a user's settings."""

import os
import sys
from pathlib import Path
from typing import TypeVar

from dcc_bus.home import home_dir

T = TypeVar("T")
SYSTEM: str = sys.platform


def by_system(linux: T, windows: T, macos: T) -> T:
    return {"win32": windows, "darwin": macos}.get(SYSTEM, linux)


def named_by(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def hosts_dir() -> Path:
    return home_dir() / "hosts"


def settings_dir(on_linux: tuple[str, str] = ("XDG_CONFIG_HOME", ".config")) -> Path:
    home = Path.home()
    linux, windows = named_by(on_linux[0], home / on_linux[1]), named_by("APPDATA", home / "AppData/Roaming")
    return by_system(linux, windows, home / "Library/Application Support")


def local_app_data() -> Path:
    return named_by("LOCALAPPDATA", Path.home() / "AppData/Local")


def documents() -> Path:
    if sys.platform == "win32":  # OneDrive and studios move this folder.
        import ctypes

        personal, found = 5, ctypes.create_unicode_buffer(260)
        if ctypes.windll.shell32.SHGetFolderPathW(None, personal, None, 0, found) == 0:
            return Path(found.value)
    return Path.home() / "Documents"
