"""The `selftest` command: what only a real, live host can prove."""

import base64
import io
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import urlencode

import typer
from PIL import Image

from dcc_bridges.cli.invocation import DccType, InstanceId, Invocation, Json, given, seconds_option
from dcc_bridges.cli.results import as_object
from dcc_bridges.cli.terminal import has_person, printable, say, styled, verdict
from dcc_bus.errors import BusError

SKILL = "dcc-selftest"
PROBE, MARK = "dcc_selftest__selftest_probe", "dcc_selftest__selftest_mark"
OVERVIEW_TOOLS = ("get_scene_info", "get_document_info")
PICTURE_TOOLS = ("capture_viewport", "capture_view", "playblast", "render_image")  # The quickest first.
PICTURE_PIXELS = 64
TEXT = "Größe 球体 Ωмега 🎬"
PASSED, FAILED, NOT_OFFERED = "passed", "failed", "not offered"

PLAN = {
    "main_thread": "Ask which thread runs tools.",
    "read": "Read the scene's overview.",
    "text": "Send text that is not ASCII, and have it printed and returned.",
    "request_id": "Repeat a read under one request id.",
    "cancel": "Start a job that only waits, watch its progress, and cancel it.",
    "picture": "Capture the viewport, or else render a very small picture. No file is kept.",
    "undo": (
        "Add one empty node or text block, and undo that; skipped where there is no undo. "
        "Like any edit, it ends what could be redone, and may mark the scene as changed."
    ),
}


class NotOffered(Exception):
    pass


class Failure(Exception):
    pass


def selftest(
    ctx: typer.Context,
    dcc_type: DccType = None,
    instance_id: InstanceId = None,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="CHECK", help=f"Leave one out: {', '.join(PLAN)}. Repeatable.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be done.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first on a terminal.")] = False,
    timeout_secs: Annotated[float, seconds_option("For each call.")] = 60,
) -> None:
    """Check that a live application works with the bus. Nothing is saved, and nothing stays in the scene.

    \b
    dcc-mcp-cli selftest --dcc-type maya
    dcc-mcp-cli selftest --skip undo --skip picture
    """
    run: Invocation = ctx.obj
    if unknown := set(skip or ()) - set(PLAN):
        raise typer.BadParameter(f"there is no check {min(unknown)!r}; they are {', '.join(PLAN)}", param_hint="--skip")
    plan = {name: step for name, step in PLAN.items() if name not in (skip or ())}
    checks = Checks(run, _only_host(run, dcc_type, instance_id), timeout_secs)
    about = {key: checks.host[key] for key in ("instance_id", "dcc_type", "version", "scene")}
    say(printable(f"In {checks.host['display_id']}, on {about['scene'] or 'an unsaved scene'}, this will:"), err=True)
    for name, step in plan.items():
        say(f"  {name:<12} {step}", err=True)
    if dry_run:
        return run.finish({"ok": True, **about, "plan": plan}, lambda _: None)
    if not yes and has_person() and not typer.confirm("Go on?", True, err=True):
        raise typer.Exit(1)
    results = checks.run(list(plan))
    statuses = {result["status"] for result in results}
    ok = FAILED not in statuses and PASSED in statuses
    return run.finish({"ok": ok, **about, "checks": results}, _show, ok)


def _only_host(run: Invocation, dcc_type: str | None, instance_id: str | None) -> Json:
    hosts = run.ask("GET", f"/v1/instances?{urlencode(given(dcc_type=dcc_type, instance_id=instance_id))}")["instances"]
    if not hosts:
        raise BusError("instance-offline", "No such application is connected. Open it, then run `dcc-mcp-cli list`.")
    if len(hosts) > 1:
        listing = "; ".join(f"{host['instance_short']} ({host['dcc_type']}, {host['scene']})" for host in hosts)
        raise BusError("ambiguous", f"Several hosts fit. Give an --instance-id: {listing}.")
    if hosts[0]["status"] == "paused":
        raise BusError("policy-denied", "The artist has paused agents in this application. Resume them first.")
    host: Json = hosts[0]
    return host


class Checks:
    """Each check returns what it saw, or raises `Failure` or `NotOffered`."""

    def __init__(self, run: Invocation, host: Json, timeout: float) -> None:
        self.host = host
        self._run = run
        self._timeout = timeout
        self._own = {"instance_id": host["instance_id"]}
        # A session of its own, so that its undo can never take an agent's step.
        self._meta = {
            "timeout_secs": timeout,
            "agent_context": {"agent_id": "selftest", "session_id": uuid.uuid4().hex},
        }
        self._tools: list[str] = []

    def run(self, names: list[str]) -> list[Json]:
        listing = f"/v1/skills?loaded_only=false&instance_id={self.host['instance_id']}"
        self._tools = [row["action"] for row in self._run.ask("GET", listing)["skills"]]
        if PROBE not in self._tools:
            message = f"This host does not offer the skill {SKILL}: it has no bundled skills, or policy hides it."
            raise BusError("not-found", message)
        try:
            return [self._attempt(name, getattr(self, name)) for name in names]
        finally:
            with suppress(BusError):  # Calling loaded it, and an agent has no use for it.
                self._run.ask("POST", "/v1/unload_skill", {"skill_name": SKILL, **self._own}, self._timeout)

    def main_thread(self) -> str:
        thread = self._probe()["thread"]
        if thread == "dcc-mcp":
            raise NotOffered("This program has no event loop, and is served from a thread.")
        _require(thread == "main", f"Tools run on the thread {thread!r}.")
        return "Tools run on the main thread."

    def read(self) -> str:
        for tool in self._readers(OVERVIEW_TOOLS):
            return str(_succeeded(self._call(tool["name"])).get("message"))
        raise NotOffered("This host has no read-only tool that gives an overview.")

    def text(self) -> str:
        answer = self._call(PROBE, {"text": TEXT})
        facts = _succeeded(answer)["context"]
        _require(facts["code_points"] == list(map(ord, TEXT)), "The text was changed on its way to the host.")
        _require(facts["text"] == TEXT, f"It came back as {facts['text']!r}.")
        _require(answer.get("stdout") == TEXT, f"It was printed as {answer.get('stdout')!r}.")
        return "It arrived, was printed and came back unchanged."

    def request_id(self) -> str:
        ids = [uuid.uuid4().hex] * 2 + [uuid.uuid4().hex]
        first, repeat, other = (_succeeded(self._call(PROBE, request_id=each))["context"]["run"] for each in ids)
        _require(repeat == first, "The repeat ran the tool again.")
        _require(other != first, "A new id got the first call's result.")
        return "The repeat got the first result."

    def cancel(self) -> str:
        path = "/v1/jobs/" + self._call(PROBE, {"seconds": 60}, dcc={"async": True})["output"]["job_id"]
        try:
            self._await(lambda: self._run.ask("GET", path).get("progress"), "No progress was reported.")
        finally:
            self._run.ask("DELETE", path)
        self._await(lambda: self._run.ask("GET", path)["status"] not in ("pending", "running"), "The job went on.")
        status = self._run.ask("GET", path)["status"]
        _require(status == "cancelled", f"The job ended as {status}.")
        self._await(lambda: not self._probe()["waiting"], "The tool went on after the cancel.")
        return "Progress arrived, and the tool stopped."

    def picture(self) -> str:
        refusal = NotOffered("This host has no read-only tool that returns a picture.")
        for tool in self._readers(PICTURE_TOOLS):
            name = tool["name"].rpartition("__")[2]
            size = {side: PICTURE_PIXELS for side in ("width", "height") if side in tool["takes"]}
            answer = self._call(tool["name"], size)
            output = as_object(answer["output"])
            if output.get("success") is False and "dcc.error" not in as_object(output.get("_meta")):
                refusal = NotOffered(output.get("message"))  # Such as for want of a window or a camera.
                continue
            images = as_object(_succeeded(answer).get("context")).get("images") or [{}]
            try:
                with Image.open(io.BytesIO(base64.b64decode(images[0]["data"]))) as image:
                    image.load()
                    return f"{name} gave a {image.format} of {image.width} by {image.height}."
            except (KeyError, OSError, ValueError) as error:
                raise Failure(f"{name} gave no picture that can be read: {error!r}") from None
        raise refusal

    def undo(self) -> str:
        marker = {"dcc": self.host["dcc_type"], "marker": f"dccMcpSelftest{uuid.uuid4().hex[:8]}"}
        if not self.host["undo"]:
            raise NotOffered("This host has no undo, so nothing was edited.")
        if self._probe(**marker)["exists"] is None:
            raise NotOffered("No harmless edit is known here, or no document is open.")
        # An atomic batch is refused before it runs if undo is switched off.
        batch = {"calls": [{"tool_slug": self._slug(MARK), "arguments": marker}], "atomic": True, "meta": self._meta}
        try:
            edit = self._run.ask("POST", "/v1/call_batch", batch, self._timeout + 5)["results"][0]
            if "error" in edit:
                raise BusError.from_dict(edit["error"])
            _require(_succeeded(edit["result"])["context"]["exists"], "The edit added nothing.")
            _succeeded(self._call("undo"))
            _require(not self._probe(**marker)["exists"], "The undo did not take the edit back.")
        finally:
            self._remove(marker)
        return "The edit was made, and undone."

    def _remove(self, marker: Json) -> None:
        try:
            if self._probe(**marker)["exists"]:
                _require(not _succeeded(self._call(MARK, marker | {"remove": True}))["context"]["exists"], "It stayed.")
        except (BusError, Failure) as error:
            raise Failure(f"If {marker['marker']} is in the scene, delete it: this could not. {error}") from None

    def _attempt(self, name: str, check: Callable[[], str]) -> Json:
        try:
            status, detail = PASSED, check()
        except NotOffered as reason:
            status, detail = NOT_OFFERED, str(reason)
        except Failure as reason:
            status, detail = FAILED, str(reason)
        except BusError as error:
            status = NOT_OFFERED if error.kind in ("policy-denied", "undo-unsupported") else FAILED
            detail = error.message
        return {"name": name, "status": status, "detail": detail}

    def _readers(self, names: tuple[str, ...]) -> Iterator[Json]:
        """The host's tools of these names that change nothing and need no argument."""
        for action in (each for name in names for each in self._tools if each.rpartition("__")[2] == name):
            tool = self._run.ask("POST", "/v1/describe", {"tool_slug": self._slug(action)})["tool"]
            schema = tool["inputSchema"]
            if as_object(tool.get("annotations")).get("readOnlyHint") and not schema.get("required"):
                yield {"name": action, "takes": schema.get("properties", {})}

    def _slug(self, tool: str) -> str:
        return f"{self.host['dcc_type']}.{self.host['instance_short']}.{tool}"

    def _call(self, tool: str, arguments: Json | None = None, **meta: Any) -> Json:
        meta = {**self._meta, "dcc": {"wait_for_terminal": True}, **meta}
        body = given(tool_slug=self._slug(tool), arguments=arguments, meta=meta)
        return self._run.ask("POST", "/v1/call", body, self._timeout + 5)

    def _probe(self, **arguments: Any) -> Json:
        return as_object(_succeeded(self._call(PROBE, arguments))["context"])

    def _await(self, condition: Callable[[], object], otherwise: str) -> None:
        deadline = time.monotonic() + self._timeout
        while not condition():
            _require(time.monotonic() < deadline, otherwise)
            time.sleep(0.02)


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failure(otherwise)


def _succeeded(answer: Json) -> Json:
    output = as_object(answer["output"])
    _require(output.get("success") is not False, str(output.get("message")))
    return output


def _show(report: Json) -> None:
    for check in report["checks"]:
        if check["status"] == NOT_OFFERED:
            say(f"- {check['name']}  {styled('not offered. ' + check['detail'], dim=True)}")
        else:
            verdict(check["status"] == PASSED, check["name"], check["detail"])
