"""The working set that is kept beside a scene, in `.dcc-mcp/project.json`."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any

from dcc_nodes.host.node import HEARTBEAT_SECS
from dcc_skills.library.gateway import connect, own_row
from dcc_skills.library.paths import absolute
from dcc_skills.library.refusal import Refusal

_LISTS = ("loaded_assets", "active_skills", "active_tool_groups", "checkpoint_ids")


def open_scene() -> str | None:
    """Only the main thread may ask the application, so wait for the heartbeat in which it next tells the gateway."""
    time.sleep(1.2 * HEARTBEAT_SECS)
    with connect() as client:
        row = own_row(client)
    if row["status"] == "busy":
        raise Refusal("The application is too busy to say which scene is open. Try again later.", "host_busy")
    return row["scene"]


def locate(scene_path: str | None, project_dir: str | None) -> Path:
    if not (scene_path or project_dir):
        raise Refusal("No saved scene is open. Save it, or give `scene_path` or `project_dir`.", "path_required")
    return (absolute(project_dir) if project_dir else absolute(scene_path).parent) / ".dcc-mcp" / "project.json"


def read(file: Path) -> dict[str, Any]:
    try:
        record = json.loads(file.read_bytes())
    except FileNotFoundError:
        raise Refusal(f"There is no {file}. project_save makes it.", "not_found") from None
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{file} is not JSON: {error}. Mend it or remove it.", "invalid_project") from None
    if not isinstance(record, dict) or not isinstance(record.get("metadata") or {}, dict):
        raise Refusal(f"{file} must hold an object, and so must its `metadata`.", "invalid_project")
    for key in _LISTS:
        items = record[key] = record.get(key) or []
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            raise Refusal(f"In {file}, `{key}` must be a list of strings.", "invalid_project")
    return record
