"""Runs this Python's pip, which has the user's index and certificates. It never builds a source archive."""

import os
import subprocess
import sys

from dcc_bus import launch
from dcc_bus.errors import BusError
from dcc_nodes.gateway.masking import mask_text
from dcc_skills.pack_wheel import FETCH_TIMEOUT_SECS


def check_allowed() -> None:
    if os.environ.get("DCC_MCP_INSTALL_DISABLED", "").strip().lower() not in ("", *launch.NO):
        raise BusError("policy-denied", "DCC_MCP_INSTALL_DISABLED is set. Ask whoever looks after this machine.")


def install(purpose: str, *arguments: str) -> str:
    """Return what pip printed."""
    command = [sys.executable, "-P", "-m", "pip", "install", "--only-binary=:all:", "--quiet", "--no-input"]
    named = (os.environ.get(name) for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"))
    environment = os.environ | {"PYTHONUTF8": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    if index := next(filter(None, named), None):
        environment["PIP_INDEX_URL"] = index
    try:
        done = subprocess.run(
            [*command, *arguments],
            env=environment,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=FETCH_TIMEOUT_SECS,
        )
    except subprocess.TimeoutExpired:
        raise BusError("timeout", f"pip took more than {FETCH_TIMEOUT_SECS} s to {purpose}.") from None
    if done.returncode:
        said = mask_text("\n".join(done.stderr.strip().splitlines()[-6:]), 2000)
        raise BusError("install-failed", f"pip could not {purpose}.\n{said}")
    return done.stdout
