"""Installs with this Python's pip, which has the user's index and certificates."""

from dcc_bus import launch
from dcc_bus.errors import BusError
from dcc_nodes.masking import mask_text
from dcc_skills.marketplace.pack_wheel import run_pip


def check_allowed() -> None:
    if launch.is_set("DCC_MCP_INSTALL_DISABLED"):
        raise BusError("policy-denied", "DCC_MCP_INSTALL_DISABLED is set. Ask whoever looks after this machine.")


def install(purpose: str, *arguments: str) -> str:
    """Return what pip printed."""
    printed, complaint = run_pip(purpose, ["install", "--quiet", *arguments])
    if complaint is not None:
        raise BusError("install-failed", f"pip could not {purpose}.\n{mask_text(complaint, 2000)}")
    return printed
