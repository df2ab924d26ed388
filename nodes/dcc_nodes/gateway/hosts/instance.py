"""A host as the gateway sees it: what it announced, whether it answers, and what it is doing."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, structs

from dcc_bus import launch
from dcc_bus.errors import BusError
from dcc_bus.wire import Message
from dcc_nodes import limits
from dcc_nodes.gateway.calls.queue import HostQueue
from dcc_nodes.gateway.record import Record, Target
from dcc_nodes.gateway.requests import Json
from dcc_nodes.gateway.skills.catalog import Announced, Toolset
from dcc_nodes.supervisor.processes import Identity
from dcc_skills.model import Problem, Skill

BUSY_AFTER_SECS = 1.0

Text = Annotated[str, Meta(max_length=4096)]


class Held(Struct):
    id: str
    tool: Text = ""
    affinity: str = "main"
    deadline: float = float("inf")


class Heartbeat(Struct, kw_only=True):
    scene: Text | None = None
    documents: list[Text] = []
    revision: int = 0  # Changes with the scene's content.
    paused: bool = False
    clock: float | None = None
    overrun_cycles: Annotated[int, Meta(ge=0)] = 0  # Tools that kept the main thread for over 16 ms, since it started.
    skills: list[Announced] | None = None  # These two come only when either has changed.
    tools: list[dict[str, Any]] | None = None


class Hello(Heartbeat, kw_only=True):
    dcc: Annotated[str, Meta(pattern=r"^[a-z0-9_-]{1,32}\Z")]
    attempt: int = 0
    version: Text | None = None
    adapter_version: Text | None = None
    core_version: Text | None = None  # Of our own code in the host. A bridged host has none.
    display_name: Text | None = None
    pid: Annotated[int, Meta(gt=0, lt=1 << 31)] | None = None
    machine: Text | None = None
    undo: bool = False
    window: bool = False
    job_recovery: Literal["drop", "requeue"] = "drop"
    disabled_scripts: list[str] = []
    metadata: dict[str, str] = {}
    desktop: dict[str, str] = {}  # Those of its environment variables that capture needs.
    skills: list[Announced] = []
    tools: list[dict[str, Any]] = []
    calls: list[Held] = []


class Remote(Struct):
    """The enrolled machine that a host runs on."""

    key: str
    name: str
    pid: int | None  # There, by its own word.
    size: int = 0  # Of its largest hello or heartbeat, which the gateway keeps.


class Remembered(Struct):
    """What the next daemon needs, to expect this host back and to notice if it has died."""

    id: str
    hello: Hello
    process: Identity | None = None
    loaded: dict[str, set[str]] = {}  # Skills, each with its active groups.
    joined_at: float = field(default_factory=lambda: time.time())
    left: tuple[str, float] | None = None  # Why, and when it was last heard.
    remote: Remote | None = None


def located(problem: Problem, folder: str) -> str:
    """With the file's whole path, as the host's system writes it. That may not be the gateway's."""
    is_windows = folder[1:2] == ":" or folder.startswith("\\\\")
    file = str(PureWindowsPath(folder, problem.file)) if is_windows else f"{folder}/{problem.file}"
    return str(replace(problem, file=file))


class Instance:
    deliver: Callable[[Message], None] | None = None  # Takes the place of the bus, for a stand-in.

    def __init__(self, known: Remembered) -> None:
        self.id, self.short = known.id, known.id[:8]
        self.hello = known.hello
        self.dcc = known.hello.dcc
        self.process = known.process  # None: it cannot be seen from here.
        self.remote, self.key = known.remote, known.remote.key if known.remote else ""
        self.loaded = known.loaded
        self.target = Target(
            self.dcc, self.id, self.short, f"{self.dcc}@{known.hello.version or 'unknown'}-{self.short}"
        )
        self.state: Heartbeat = known.hello
        self.queue = HostQueue()
        self.toolset: Toolset | None = None
        self.folders: dict[str, str] = {}  # Each skill's path on the host.
        self.cataloguing: asyncio.Task[None] | None = None
        self.linked = False
        self.joined_at = known.joined_at
        self.heard_at = self.free_at = time.monotonic()  # `heard_at` is also when its link was lost.
        self.left = known.left
        self.clock_offset: float | None = None
        self.unacknowledged: list[str] = []
        self.last_edit: Record | None = None
        self.published_scene = self.scene_version()
        self.scene_has_changed = False  # A heartbeat has shown it, and nobody has been told yet.
        self.loaded_quietly = False  # A call has loaded a skill or group, and nobody has been told yet.

    def remembered(self) -> Remembered:
        hello = structs.replace(self.hello, scene=self.state.scene, documents=self.state.documents, calls=[])
        if self.left:
            hello.skills, hello.tools = [], []
        return Remembered(self.id, hello, self.process, self.loaded, self.joined_at, self.left, self.remote)

    def slug(self, tool: str) -> str:
        return f"{self.dcc}.{self.short}.{tool}"

    def beat(self, heartbeat: Heartbeat) -> None:
        self.state = heartbeat
        if heartbeat.clock is not None:  # Too low by the message's travel time, so deadlines err on the early side.
            self.clock_offset = heartbeat.clock - time.monotonic()

    def scene_version(self) -> tuple[object, ...]:
        return self.state.scene, self.state.documents, self.state.revision, self.last_edit and self.last_edit.id

    def has_died(self) -> bool:
        return self.process is not None and self.process.has_ended()

    def is_responsive(self, now: float) -> bool:
        return self.linked and now - self.heard_at < limits.SILENT_AFTER_SECS

    def busy_with(self) -> Json | None:
        """Say what holds the main thread, and for how long. A `tool` of None is the artist's own work, or a dialog."""
        now = time.monotonic()
        held = self.queue.held.values()  # An edit that goes on in steps lets reads through, but no other edit.
        call = next((call for call in held if call.blocks_host or call.record.lane == "edit"), None)
        # A host reports when it starts an edit, so one that it has not reported is stuck behind something else.
        if call is not None and call.sent_at is not None and (call.record.started_at is not None or not call.keep):
            seconds = now - max(call.sent_at, 0 if call.paused else self.free_at)
            if seconds >= BUSY_AFTER_SECS:
                request_id = call.record.request_id or call.record.id
                return {"tool": call.record.steps[0].tool, "request_id": request_id, "seconds": round(seconds, 1)}
        if self.linked and not self.is_responsive(now):
            return {"tool": None, "request_id": None, "seconds": round(now - self.heard_at, 1)}
        return None

    @property
    def status(self) -> str:
        if not self.linked:
            return "unreachable"
        if self.state.paused:
            return "paused"
        if self.busy_with():
            return "busy"
        return "booting" if self.toolset is None else "available"

    def readiness(self) -> dict[str, bool]:
        responsive = self.is_responsive(time.monotonic())
        return {
            "process": self.linked,
            "dcc": responsive,
            "skill_catalog": self.toolset is not None,
            "dispatcher": self.linked,
            "host_execution_bridge": self.linked,
            "main_thread_executor": responsive,
        }

    def activate(self, skill: Skill, every_group: bool = True) -> list[str]:
        """Load a skill after those it depends on. Return the names of all that were not loaded before."""
        assert self.toolset is not None
        newly_loaded = []
        for needed in self.toolset.with_dependencies(skill):
            if needed.name not in self.loaded:
                newly_loaded.append(needed.name)
            groups = self.loaded.setdefault(needed.name, set())
            groups.update(group.name for group in needed.groups if every_group or group.default_active)
        return newly_loaded

    def candidate(self) -> Json:
        return {
            "instance_id": self.id,
            "dcc_type": self.dcc,
            "scene": self.state.scene,
            "name": self.hello.display_name,
        }

    def row(self, base_url: str) -> Json:
        status, hello = self.status, self.hello
        ready = self.linked and self.toolset is not None
        address, _, port = base_url.partition("//")[2].rpartition(":")
        job = next((call.record.id for call in self.queue.held.values() if call.record.job), None)
        return {
            "instance_id": self.id,
            "instance_short": self.short,
            "display_id": self.target.display_id,
            "dcc_type": self.dcc,
            "status": status,
            "busy": self.busy_with() if status == "busy" else None,
            "scene": self.state.scene,
            "documents": self.state.documents,
            "display_name": hello.display_name,
            "version": hello.version,
            "adapter_version": hello.adapter_version,
            "core_version": hello.core_version,
            "host_code_outdated": hello.core_version is not None and launch.is_newer_than(hello.core_version),
            "remote": self.remote and {"name": self.remote.name, "pid": self.remote.pid},
            "pid": hello.pid,
            "host_pid": hello.pid,
            "host": address,
            "port": int(port),
            "mcp_url": f"{base_url}/mcp/{self.id}",
            "source": "bus",
            "stale": not self.linked,
            "undo": hello.undo,
            "metadata": hello.metadata,
            "queue": {"waiting": self.queue.waiting, "held": len(self.queue.held)},
            "pool": {"capacity": 1, "current_job_id": job, "available": status == "available"},
            "dispatch": {"reported": True, "status": "ready" if ready else "unavailable", "ready": ready},
            "readiness": self.readiness(),
            "skill_problems": self.skill_problems(),
        }

    def skill_problems(self) -> list[str]:
        paths = {announced.digest: announced.path for announced in self.hello.skills}
        problems = self.toolset.problems if self.toolset else ()
        return [located(problem, paths.get(digest, "")) for digest, problem in problems]


def offline(target: Target, reason: str, started: bool | str = False) -> BusError:
    what, advice = {
        "host-died": ("died (host-died)", "Its unsaved work is lost. List the instances to see which remain."),
        "exited": ("has exited", "List the instances to see which remain."),
        "heartbeat-timeout": ("has been out of reach for too long", "List the instances to see which remain."),
        "revoked": ("is on a machine whose enrolment was revoked", "List the instances to see which remain."),
        "unreachable": ("is out of reach", "It may come back: repeat the call with the same request_id."),
    }[reason]
    outcome = {False: "The tool did not start.", True: "The tool had started."}.get(started, "The tool may have run.")  # type: ignore[arg-type]
    message = f"The host {target.display_id} {what}. {outcome} {advice}"
    return BusError("instance-offline", message, started, previous_status=reason, instance_id=target.instance_id)
