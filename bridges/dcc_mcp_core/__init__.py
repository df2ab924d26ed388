"""The public Python API. Names load on first use, so importing this inside a DCC costs nothing."""

from __future__ import annotations

import importlib
import os
from typing import Any

from dcc_bus import __version__ as __version__

_EXPORTS = {
    "dcc_nodes.host.attach": "attach",
    "dcc_mcp_core.adapter_contracts": "UiActionRequest UiSnapshot UiWaitCondition",
    "dcc_mcp_core.artefacts": "FileRef artefact_get_bytes artefact_put_bytes artefact_put_file",
    "dcc_mcp_core.cancellation": "CancelledError DccMcpCancelledError check_cancelled check_dcc_cancelled",
    "dcc_mcp_core.capabilities": "DccCapabilities",
    "dcc_mcp_core.capture": "CaptureFrame Capturer PySharedBuffer",
    "dcc_mcp_core.catalog": (
        "SkillCatalog SkillMetadata SkillScanner SkillSummary get_bundled_skill_paths get_bundled_skills_dir "
        "scan_and_load scan_and_load_lenient"
    ),
    "dcc_mcp_core.config": "McpHttpConfig",
    "dcc_mcp_core.definitions": (
        "PromptArgument PromptDefinition ResourceDefinition TOOL_NAME_RE ToolAnnotations ToolDeclaration "
        "ToolDefinition validate_action_id validate_tool_name"
    ),
    "dcc_mcp_core.dispatcher": "ToolDispatcher ToolValidator",
    "dcc_mcp_core.events": "EventBus",
    "dcc_mcp_core.pipeline": "ToolPipeline",
    "dcc_mcp_core.process": "PyCrashRecoveryPolicy PyDccLauncher PyProcessMonitor PyProcessWatcher",
    "dcc_mcp_core.recorder": "ToolMetrics ToolRecorder",
    "dcc_mcp_core.registry": "ToolRegistry",
    "dcc_mcp_core.results": "ToolResult error_result from_exception success_result",
    "dcc_mcp_core.sandbox": "AuditEntry AuditLog InputValidator SandboxContext SandboxPolicy",
    "dcc_mcp_core.schema": "derive_schema",
    "dcc_mcp_core.script_execution": "ScriptExecutionCapture normalize_script_execution_params",
    "dcc_mcp_core.server": "McpHttpServer create_skill_server",
    "dcc_mcp_core.server_base": "DccServerBase DccServerOptions",
    "dcc_mcp_core.server_handle": "McpServerHandle",
    "dcc_mcp_core.skill": (
        "ask_user confirm report_log report_progress run_main skill_entry skill_error skill_exception skill_image "
        "skill_success skill_warning"
    ),
    "dcc_mcp_core.telemetry": "TelemetryConfig",
    "dcc_mcp_core.watcher": "SkillWatcher",
    "dcc_mcp_core.workflows": "BackoffKind RetryPolicy StepPolicy WorkflowSpec",
}
_REPLACED = {
    "IpcChannelAdapter GracefulIpcChannelAdapter SocketServerAdapter DccLinkFrame TransportAddress TransportScheme": (
        "Use dcc_mcp_core.attach() in the application, and dcc_bus.client.Client to call its tools."
    ),
    "FileRegistry ServiceEntry ServiceStatus": "Use dcc_bus.client.Client().instances(), or `dcc-mcp-cli list`.",
    "DccGatewayElection": "Use attach() or a server's start(): either starts the one daemon if none runs.",
    "HostExecutionBridge": "Leave it out: a server runs its tools on the main thread by itself.",
    "ScheduleSpec TriggerSpec": "Write a schedules.yaml, which the daemon runs.",
    "FileLoggingConfig": "The daemon keeps log files. For this process, give the logger `dcc_nodes` a handler.",
    "CapabilityRecord": "dcc_bus.client.Client's search() and describe() return records as dictionaries.",
    "WindowFinder": "Use Capturer(instance_id), which finds that application's window.",
    "PySharedSceneBuffer": "Use PySharedBuffer.create(data), or artefact_put_bytes(data).",
    "UsdStage UsdPrim scene_info_json_to_stage": "Use the tools of the `usd` skill, or pxr itself.",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
# `import *` must work inside a DCC, where the process and workflow classes cannot be imported.
__all__ = sorted(name for name, module in _MODULES.items() if not module.endswith((".process", ".workflows")))


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        for names, advice in _REPLACED.items():
            if name in names.split():  # `from ... import` would drop the message of an AttributeError.
                raise ImportError(f"{name} is replaced. {advice}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_MODULES[name]), name)
    return value


if os.environ.get("DCC_MCP_LOG", "").strip():
    importlib.import_module("dcc_mcp_core.telemetry").set_level(os.environ["DCC_MCP_LOG"])
