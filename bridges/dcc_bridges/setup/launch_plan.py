"""The launch plan that lets `start-instance` open Blender. One that the user wrote or changed is left alone."""

import json
from contextlib import suppress

from dcc_bridges.setup import dccs, steps
from dcc_bridges.setup.dccs import Installation


def _text(executable: str, version: str) -> bytes:
    plan = {"schema_version": 1, "dcc_type": "blender", "version": version, "executable": executable}
    return json.dumps(plan | {"argv": ["{executable}"], "script_argv": ["--python", "{script}"]}, indent=2).encode()


def _is_ours(content: bytes) -> bool:
    with suppress(ValueError, KeyError, TypeError):
        plan = json.loads(content)
        return content == _text(plan["executable"], plan["version"])
    return False


def step(hosts: list[Installation], remove: bool = False) -> steps.Step | None:
    """It opens the newest of these."""
    from dcc_nodes.supervisor.plans import installed_path

    blenders = [host for host in hosts if host.dcc == "blender"]
    if not blenders:
        return None
    newest = max(blenders, key=lambda host: dccs.numbers(host.version))
    summary = "Remove Blender's launch plan" if remove else f"Have start-instance open {newest}"
    text = None if remove else _text(newest.program, newest.version)
    return steps.edit(summary, installed_path("blender"), lambda old: text if old is None or _is_ours(old) else old)
