"""What the gateway knows of workflows before it has one: the requests, and when to load `dcc_nodes.workflow`."""

from __future__ import annotations

import functools
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct, field

from dcc_nodes.gateway.requests import Caller, CallMeta, Json, Name, Selector

if TYPE_CHECKING:
    from dcc_nodes.gateway.gateway import Gateway
    from dcc_nodes.workflow.service import Service

RUN_PREFIX = "wf-"


class RunRequest(Selector, kw_only=True, forbid_unknown_fields=True):
    spec: str | Json | None = None
    file: Name = "workflow"  # What errors call the spec.
    skill: Name | None = None
    name: Name | None = None
    inputs: Json = field(default_factory=dict)
    parent_job_id: Name | None = None
    meta: CallMeta | None = None


class ResumeRequest(Selector, kw_only=True, forbid_unknown_fields=True):
    workflow_id: Name
    force_steps: Annotated[list[Name], Meta(max_length=1000)] = field(default_factory=list)
    inputs: Json = field(default_factory=dict)  # Those with secrets, which were erased when the run ended.
    spec: str | Json | None = None  # Likewise, if it holds a secret.
    expected_spec_hash: Name | None = None
    strict: bool = False
    meta: CallMeta | None = None


class ApproveRequest(Struct, forbid_unknown_fields=True):
    workflow_id: Name
    step_id: str
    approved: bool
    reason: Annotated[str, Meta(max_length=2000)] = ""
    prompt: str | None = None  # What the person read. The decision holds for no other.
    meta: CallMeta | None = None


class CancelRequest(Struct):
    workflow_id: Name
    meta: CallMeta | None = None


class StatusRequest(Struct):
    workflow_id: Name
    wait_secs: Annotated[float, Meta(ge=0, le=45)] = 0
    include_outputs: bool = True


class ListRequest(Struct):
    pass


_METHODS: dict[str, type[Any]] = {
    "run_workflow": RunRequest,
    "resume_workflow": ResumeRequest,
    "approve_workflow": ApproveRequest,
    "cancel_workflow": CancelRequest,
    "workflow": StatusRequest,
    "list_workflows": ListRequest,
    "list_schedules": ListRequest,
}


class Workflows:
    def __init__(self, gateway: Gateway) -> None:
        self.service: Service | None = None  # It sets this itself, however it comes to be loaded.
        self.schedules_folder: Path | None = None  # Only a daemon has one.
        self.methods = {name: (shape, functools.partial(self._ask, name)) for name, shape in _METHODS.items()}
        self._load = functools.partial(gateway.stand_ins.service, "workflow")
        self._has_runs = bool(gateway.store.select("SELECT 1 FROM workflow_runs WHERE completed_at IS NULL LIMIT 1"))

    def load_if_needed(self) -> None:
        folder = self.schedules_folder
        with suppress(OSError):
            if self.service is None and (self._has_runs or (folder and os.path.isdir(folder) and os.listdir(folder))):
                self._load()

    async def as_job(self, tool: str, given: Json, caller: Caller) -> Json:
        answer: Json = await self._load().as_job(tool, given, caller)
        return answer

    async def _ask(self, method: str, request: Any, caller: Caller) -> Json:
        answer: Json = await getattr(self._load(), method)(request, caller)
        return answer
