"""The records in which a pack's tools describe a debugger session and an application's controls."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from dcc_mcp_core._record import Record


class DebugSessionStatus:
    UNAVAILABLE = "unavailable"
    AVAILABLE = "available"
    LISTENING = "listening"
    CLIENT_CONNECTED = "client_connected"
    ERROR = "error"


class UiActionKind:
    CLICK = "click"
    FOCUS = "focus"
    SELECT_OPTION = "select_option"
    SET_CHECKED = "set_checked"
    SET_TEXT = "set_text"
    TOGGLE = "toggle"


class UiErrorCode:
    NOT_FOUND = "not_found"
    STALE_CONTROL = "stale_control"
    UNSUPPORTED_ACTION = "unsupported_action"


@dataclass
class DebugPathMapping(Record):
    local_root: str
    remote_root: str


@dataclass
class DebugSessionDescriptor(Record):
    debugger_kind: str
    status: str = DebugSessionStatus.UNAVAILABLE
    host: str | None = None
    port: int | None = None
    runtime: str | None = None
    process_id: int | None = None
    path_mappings: list[DebugPathMapping] = field(default_factory=list)
    log_uri: str | None = None
    setup_instructions: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def unavailable(cls, debugger_kind: str, setup_instructions: str) -> DebugSessionDescriptor:
        return cls(debugger_kind, setup_instructions=setup_instructions)


@dataclass
class UiBounds(Record):
    x: float
    y: float
    width: float
    height: float


@dataclass
class UiControlNode(Record):
    id: str
    role: str
    label: str | None = None
    text: str | None = None
    object_name: str | None = None
    tooltip: str | None = None
    enabled: bool = True
    visible: bool = True
    bounds: UiBounds | None = None
    value: Any = None
    checked: bool | None = None
    children: list[UiControlNode] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass
class UiSnapshot(Record):
    root: UiControlNode
    session_id: str | None = None
    focus_id: str | None = None
    truncated: bool = False
    node_count: int = 1
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass
class UiActionRequest(Record):
    """Its `to_dict()` is the arguments of `ui_control__act`."""

    control_id: str | None
    action: str
    text: str | None = None
    checked: bool | None = None
    option: str | None = None
    x: float | None = None
    y: float | None = None
    button: str | None = None
    scroll_x: int | None = None
    scroll_y: int | None = None
    path: list[dict[str, float]] | None = None
    keys: list[str] | None = None
    menu_path: list[str] | None = None
    snapshot_id: str | None = None

    def to_dict(self) -> dict[str, Any]:
        arguments = super().to_dict()
        if "option" in arguments:
            arguments["text"] = arguments.pop("option")
        return arguments


@dataclass
class UiWaitCondition(Record):
    """Its `to_dict()` is the `condition` of `ui_control__wait_for`."""

    kind: str
    control_id: str | None = None
    query: str | None = None
    role: str | None = None
    label: str | None = None
    text: str | None = None
    value: str | None = None
    checked: bool | None = None
    timeout_ms: int = 5000
    interval_ms: int = 100


@dataclass
class UiArtifactRef(Record):
    uri: str
    mime: str | None = None


@dataclass
class UiActionResult(Record):
    success: bool
    control_id: str
    error_code: str | None = None
    message: str | None = None
    before_focus_id: str | None = None
    after_focus_id: str | None = None
    artifacts: list[UiArtifactRef] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def stale(cls, control_id: str) -> UiActionResult:
        return cls(False, control_id, UiErrorCode.STALE_CONTROL, "That control is gone. Take a new snapshot.")
