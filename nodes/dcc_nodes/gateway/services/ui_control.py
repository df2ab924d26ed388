"""Serves the `ui-control` skill: sessions, their snapshots, and who holds an application's input."""

from __future__ import annotations

import asyncio
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dcc_bus.errors import BusError
from dcc_capture.clips import Clip
from dcc_capture.controls import IDLE_SECS, MAX_TEXT, off_limits, stale
from dcc_nodes.gateway.calls.queue import Call
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.requests import Json
from dcc_nodes.gateway.services import ui_input, windows
from dcc_nodes.host.results import skill_error, skill_image, skill_success

if TYPE_CHECKING:
    from dcc_nodes.gateway.gateway import Gateway

MAX_SESSIONS = 256
MAX_RECORDING = 4
SHOWN_CONTROLS = 150
SETTLE_SECS = 1
WATCH_SECS = 0.1

_ON_CONTROL = ("click", "toggle", "focus", "set_text", "select_option", "set_checked")
# Each action that is not raw input, with the arguments that it takes.
_NEEDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("click", "toggle", "focus"), ()),
    **dict.fromkeys(("restore_window", "show_window", "activate_window", "minimize_window"), ()),
    "set_text": ("text",),
    "select_option": ("text",),
    "set_checked": ("checked",),
    "invoke_menu": ("menu_path",),
    "set_frame": ("frame",),
}
_STATES = {"enabled": ("enabled", True), "disabled": ("enabled", False), "focused": ("focused", True)}


@dataclass
class Snapshot:
    layout: str
    controls: list[Json]
    size: tuple[int, int] | None  # Of its picture, if it has one.
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])


@dataclass
class Session:
    host: Instance
    name: str
    snapshot: Snapshot | None = None
    used_at: float = 0
    holds_input: bool = False
    ended: bool = False


class Service:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._windows = gateway.stand_ins.windows
        self._sessions: dict[tuple[str, str, str], Session] = {}
        self._recorders = asyncio.Semaphore(MAX_RECORDING)
        self._tools = {
            "snapshot": self._snapshot,
            "find": self._find,
            "act": self._act,
            "wait_for": self._wait_for,
            "record_clip": self._record_clip,
            "stop_computer_use": self._stop,
        }

    async def serve(self, tool: str, host: Instance, arguments: Json, call: Call) -> Json:
        if tool not in self._tools:
            raise BusError("not-found", f"UI control has no tool {tool!r}.")
        if arguments.get("process_id", host.hello.pid) != host.hello.pid:
            return skill_error(f"This instance is the process {host.hello.pid}, and reaches no other.", "wrong_target")
        now, name = time.monotonic(), arguments.get("session_id", "default")
        self._sessions = {
            key: each for key, each in self._sessions.items() if now - each.used_at < IDLE_SECS and not each.ended
        }
        key = host.id, call.record.origin.identity, name
        if key not in self._sessions and len(self._sessions) >= MAX_SESSIONS:
            raise BusError("throttled", f"{MAX_SESSIONS} sessions of UI control are open. Use the same session_id.")
        session = self._sessions.setdefault(key, Session(host, name))
        session.used_at = now
        return await windows.as_result(self._tools[tool](session, arguments, call))

    async def _ask(self, session: Session, request: Json, patience: float = windows.HOST_ANSWER_SECS) -> Json:
        """The host hears of every request, also one that it cannot serve, so that its pause switch holds at once."""
        if session.ended:
            raise BusError("session_stopped", "This session was stopped by stop_computer_use.")
        session.used_at = time.monotonic()
        answer = await self._windows.inside(session.host, request, patience)
        return await self._windows.outside(session.host, request) if answer is None else answer

    async def _snapshot(self, session: Session, arguments: Json, call: Call) -> Json:
        host, wanted = session.host, windows.picture_options(arguments)
        seen = await self._ask(session, {"op": "look", "resume": arguments.get("resume_computer_use")})
        picture = await self._windows.picture(host, wanted, None)  # No viewport's: its points are not the window's.
        source = picture["source_width"], picture["source_height"]
        if any(abs(side * seen["pixel_ratio"] - pixels) > 2 for side, pixels in zip(seen["size"], source, strict=True)):
            picture = await self._windows.drawn_by_host(host, wanted, None)  # The system added title bars or a tooltip.
        scale = picture["width"] / seen["size"][0]
        for control in seen["controls"]:
            control["rect"] = [round(number * scale) for number in control["rect"]]
        session.snapshot = Snapshot(seen["layout"], seen["controls"], (picture["width"], picture["height"]))
        ids: Json = {"session_id": session.name, "snapshot_id": session.snapshot.id}
        shown = seen["controls"][:SHOWN_CONTROLS]
        return skill_success(
            f"{len(seen['controls'])} controls." + " Use find for those not listed." * (shown != seen["controls"]),
            **ids,
            windows=seen["windows"],
            controls=shown,
            images=[skill_image(picture["data"], f"image/{wanted['format']}")],
            capture_provenance=windows.provenance(host, picture, time.time()) | ids,
        )

    async def _look(self, session: Session) -> Snapshot:
        seen = await self._ask(session, {"op": "look"})
        for control in seen["controls"]:
            del control["rect"]  # There is no picture for it to be a part of.
        earlier, session.snapshot = session.snapshot, Snapshot(seen["layout"], seen["controls"], None)
        if earlier and earlier.layout == seen["layout"]:  # Its id, and its picture, still hold.
            session.snapshot.id, session.snapshot.size = earlier.id, earlier.size
        return session.snapshot

    async def _find(self, session: Session, arguments: Json, call: Call) -> Json:
        snapshot = await self._look(session)
        found = _matching(snapshot.controls, arguments)
        shown = found[: int(arguments.get("limit", 10))]
        return skill_success(f"{len(found)} controls match.", snapshot_id=snapshot.id, matches=shown)

    async def _wait_for(self, session: Session, arguments: Json, call: Call) -> Json:
        condition = arguments["condition"]
        subject = condition["kind"].removesuffix("_equals")
        if subject != condition["kind"] and subject not in condition:
            raise BusError("invalid-params", f"{condition['kind']} needs `{subject}`.", fields=["condition"])
        began = time.monotonic()
        deadline = began + condition.get("timeout_ms", 5000) / 1000
        while True:
            try:
                snapshot = await self._look(session)
            except BusError as error:  # It may be at work on the very thing that is awaited.
                if error.kind != "host-busy" or time.monotonic() >= deadline:
                    raise
                continue
            found = _matching(snapshot.controls, condition)
            holding = [control for control in found if _holds(control, condition)]
            facts: Json = {"snapshot_id": snapshot.id, "elapsed_ms": round((time.monotonic() - began) * 1000)}
            if not found if condition["kind"] == "control_missing" else holding:
                return skill_success("The condition holds.", matches=holding[:10], **facts)
            if time.monotonic() >= deadline:
                return skill_error("The condition did not come true in time.", "timeout", matches=found[:10], **facts)
            await asyncio.sleep(min(condition.get("interval_ms", 100) / 1000, deadline - time.monotonic()))

    async def _act(self, session: Session, arguments: Json, call: Call) -> Json:
        if arguments["action"] == "get_window_state":
            return skill_success("Its windows.", windows=(await self._ask(session, {"op": "look"}))["windows"])
        snapshot = session.snapshot
        if any(each.holds_input for each in self._beside(session)):
            advice = f"It lets go with stop_computer_use, or after {IDLE_SECS} s without a call."
            raise BusError("input_owned", f"Another session holds this application's input. {advice}")
        if snapshot is None or snapshot.id != arguments.get("snapshot_id"):
            raise stale("snapshot_id is not that of this session's latest snapshot")
        action = self._action(session.host, snapshot, arguments)
        session.holds_input = True
        state = await self._ask(session, {"op": "act", "layout": snapshot.layout, "action": action})
        session.snapshot = None
        facts: Json = {"settled": False}
        with suppress(BusError):  # It has been sent. What follows only says more about it.
            deadline = time.monotonic() + SETTLE_SECS
            while state.get("pending") and time.monotonic() < deadline:
                state = await self._ask(session, {"op": "state"}, SETTLE_SECS)
            if state.get("failure"):
                return skill_error(state["failure"]["message"], state["failure"]["kind"])
            seen = await self._ask(session, {"op": "look"}, SETTLE_SECS)
            session.snapshot = Snapshot(seen["layout"], seen["controls"], None)
            after = _matching(seen["controls"], arguments)[:1] if "control_id" in action else []
            control = {name: value for each in after for name, value in each.items() if name != "rect"}
            if action["action"] == "set_text" and "value" in control:  # A result may be stored, or recorded.
                control["holds_text"] = control.pop("value") == action["text"][:MAX_TEXT]
            facts = {
                "settled": True,
                "snapshot_id": session.snapshot.id,
                "windows": seen["windows"],
                "control": control or None,
            }
        return skill_success(f"Sent {arguments['action']}.", **facts)

    def _action(self, host: Instance, snapshot: Snapshot, arguments: Json) -> Json:
        kind, policy = arguments["action"], self._gateway.policy
        is_raw = kind not in _NEEDS or (kind == "click" and "control_id" not in arguments)
        # Keys can open any console, and no name tells every field that runs its text, or is copied to one that does.
        if (is_raw or kind == "set_text") and (policy.disabled_scripts or host.hello.disabled_scripts):
            raise policy.denial("scripts-disabled", "send text or raw input through", host.dcc, "ui-control")
        if not is_raw:
            ui_input.need(arguments, *_NEEDS[kind], *["control_id"] * (kind in _ON_CONTROL))
            action = {name: arguments[name] for name in ("action", *_NEEDS[kind])}
            if kind not in _ON_CONTROL:
                return action
            control = next((each for each in snapshot.controls if each["id"] == arguments["control_id"]), None)
            if control is None:
                raise stale("the snapshot has no control with that id")
            if control.get("denied"):
                raise off_limits()
            return action | {"control_id": control["id"], "label": control["label"]}
        windows.require_opt_in(host, "DCC_MCP_COMPUTER_USE_ALLOW_RAW_INPUT", "Raw input")
        if "control_id" in arguments:
            raise BusError("invalid-params", f"{kind} takes x and y, or the focus, and no control_id.")
        if snapshot.size is None and {"x", "path"} & arguments.keys():
            raise stale("a point needs a snapshot with a picture")
        return {"action": kind, "events": ui_input.events(arguments, snapshot.size or (1, 1))}

    async def _record_clip(self, session: Session, arguments: Json, call: Call) -> Json:
        if self._recorders.locked():
            raise BusError("throttled", f"{MAX_RECORDING} clips are being recorded. Wait for one to end.")
        async with self._recorders:
            return await self._record(session, arguments)

    async def _record(self, session: Session, arguments: Json) -> Json:
        rate = int(arguments.get("frames_per_second", 10))
        count = max(round(arguments["duration_ms"] * rate / 1000), 1)
        wanted = windows.picture_options(arguments)
        await self._ask(session, {"op": "look"})
        await self._windows.picture(session.host, wanted, None)  # Starts the node, which would cost the first frames.
        clip, watcher = await asyncio.to_thread(Clip), asyncio.create_task(self._watch(session))
        began, began_at = time.monotonic(), time.time()
        try:
            while len(clip.frames) < count:
                await asyncio.wait([watcher], timeout=max(began + len(clip.frames) / rate - time.monotonic(), 0))
                if watcher.done():
                    watcher.result()
                picture = await self._windows.picture(session.host, wanted, None)
                until = min(max(int((time.monotonic() - began) * rate), len(clip.frames) + 1), count)
                facts = {name: picture[name] for name in ("sha256", "width", "height", "capture_backend")}
                await asyncio.to_thread(clip.add, picture["data"], facts, until)
            del picture["sha256"]
            summary: Json = {
                "frames_per_second": rate,
                "frame_count": count,
                "repeated_frames": count - len({frame["file"] for frame in clip.frames}),
                "capture_provenance": windows.provenance(session.host, picture, began_at)
                | {"session_id": session.name},
            }
            manifest = await asyncio.to_thread(clip.finish, summary)
        except BaseException:
            clip.discard()
            raise
        finally:
            watcher.cancel()
        return skill_success(f"Recorded {count} frames.", manifest_path=manifest, **summary)

    async def _watch(self, session: Session) -> None:
        """Raise once the artist or the agent has stopped the session."""
        while True:
            try:
                await self._ask(session, {"op": "state"})
            except BusError as error:
                if error.kind != "host-busy":
                    raise
            await asyncio.sleep(WATCH_SECS)

    async def _stop(self, session: Session, arguments: Json, call: Call) -> Json:
        session.ended = True
        if not self._beside(session):
            await self._windows.release(session.host)
        return skill_success("This session has let go of the application.", session_id=session.name)

    def _beside(self, session: Session) -> list[Session]:
        return [each for each in self._sessions.values() if each.host is session.host and each is not session]


def _matching(controls: list[Json], wanted: Json) -> list[Json]:
    """Those whose label is exactly what was asked for come first."""

    def plain(text: object) -> str:
        return str(text or "").casefold().strip(" :.\N{HORIZONTAL ELLIPSIS}")

    query, label = plain(wanted.get("query")), plain(wanted.get("label"))
    exact = {"id": wanted.get("control_id"), "role": wanted.get("role"), "object_name": wanted.get("object_name")}
    found = [
        control
        for control in controls
        if all(value in (None, control.get(name)) for name, value in exact.items())
        and label in plain(control["label"])
        and any(query in plain(control.get(name)) for name in ("label", "object_name", "role", "value"))
    ]
    return sorted(found, key=lambda control: plain(control["label"]) != (label or query))


def _holds(control: Json, condition: Json) -> bool:
    kind = condition["kind"]
    if kind in _STATES:
        return control.get(_STATES[kind][0], _STATES[kind][0] == "enabled") is _STATES[kind][1]
    if kind == "text_equals":
        return bool(condition["text"] == control.get("value", control["label"]))
    if kind == "value_equals":
        return str(condition["value"]) == control.get("value")
    return kind == "control_exists" or (kind == "checked_equals" and condition["checked"] is control.get("checked"))
