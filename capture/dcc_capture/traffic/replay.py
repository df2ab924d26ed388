"""Sends a recording's requests again, in order. All that can be checked is checked before the first is sent."""

from __future__ import annotations

import collections
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from dcc_bus.errors import BusError
from dcc_capture.traffic import frames
from dcc_capture.traffic.frames import Attributes, Frame, Json, as_object

Post = Callable[[str, Json], tuple[int, Json]]  # Sends one of the gateway's methods. Gives the status and the answer.

CALLS, LOOKUPS, LOADS = ("call", "call_batch"), ("search", "describe"), ("load_skill", "unload_skill")
# Their ids meant something only to that run.
_FOLLOW_UPS = ("jobs_get_status", "jobs_cleanup", "artefact_read", "workflows_get_status")
_WORKFLOWS = ("run_workflow", "resume_workflow", "workflows_run", "workflows_resume", "workflows_cancel")
_HOST_IN_SLUG = re.compile(r"(?<=\w\.)[0-9a-f]{8}(?=\.[A-Za-z_])")
_BAD_INPUT = ("invalid-params", "bad-request")  # Refused again wherever it is sent.
# For recordings whose errors do not say whether the tool started.
_REFUSALS = ("unknown-slug", "ambiguous", "policy-denied", "skill-not-loaded", "instance-offline", "throttled")


@dataclass(slots=True)
class Step:
    place: str
    method: str
    params: Any
    request: Attributes
    response: Attributes | None = None
    answer: Any = None
    lost_calls: bool = False

    def keep_what_started(self) -> None:
        """What a batch never started must not run now. An atomic one stands or falls whole."""
        results = as_object(self.answer).get("results")
        if self.method == "call_batch" and isinstance(results, list) and results and not self.params.get("atomic"):
            ended = zip(self.params["calls"], results, _answers(self.answer), strict=False)
            kept = [(call, result) for call, result, answer in ended if not _was_refused(answer)]
            self.lost_calls = len(kept) < len(results)
            self.params["calls"], self.answer["results"] = [call for call, _ in kept], [result for _, result in kept]

    def parts(self) -> list[tuple[Json, Json]]:
        """Each call or lookup in it, with its recorded answer."""
        if self.method != "call_batch":
            return [(self.params, as_object(self.answer))]
        answers = dict(enumerate(_answers(self.answer)))
        return [(call, answers.get(index, {})) for index, call in enumerate(self.params["calls"])]


class Replay:
    def __init__(self, recording: Iterable[tuple[str, Frame]], skip_incomplete: bool = False) -> None:
        self.steps: list[Step] = []
        self.skipped: collections.Counter[str] = collections.Counter()
        self.incomplete: list[str] = []
        self.edits = 0
        self.hosts: dict[str, Json] = {}  # The live instance for each recorded one.
        self._run = os.urandom(6).hex()
        for step in self._pair(recording):
            if reason := _needless(step):
                self.skipped[reason] += 1
            elif fault := _fault(step):
                self.incomplete.append(f"{step.place}: {fault}")
            else:
                step.keep_what_started()
                self.steps.append(step)
        if self.incomplete and not skip_incomplete:
            listing = "\n".join(self.incomplete[:20])
            cure = f"Nothing was sent. --skip-incomplete replays without these {len(self.incomplete)}."
            raise BusError("bad-request", f"The recording cannot be replayed faithfully:\n{listing}\n{cure}")
        if not self.steps:
            raise BusError("bad-request", "The recording has no request that can be replayed.")

    def _pair(self, recording: Iterable[tuple[str, Frame]]) -> list[Step]:
        steps, waiting = [], {}
        for place, frame in recording:
            facts, key = frame.attributes, frame.correlation.trace_id or frame.correlation.request_id
            if facts.dropped_before:
                self.incomplete.append(f"{place}: the recorder lost {facts.dropped_before} frames before it")
            method, payload = frames.unwrap(facts)
            if facts.leg == frames.REQUEST:
                waiting[key] = Step(place, method, payload, facts)
                steps.append(waiting[key])
            elif facts.leg == frames.RESPONSE and (step := waiting.pop(key, None)):
                step.response, step.answer = facts, payload
        return steps

    def aim(self, live: list[Json], rebind: list[str], post: Post) -> None:
        """Point every step at its live host, see that the host has the tool, and count the edits."""
        used = {_host(*part) for step in self.steps if step.method not in LOOKUPS for part in step.parts()}
        self.hosts = _bind(used, rebind, live)
        read_only: dict[str, bool] = {}
        sent, edits = [], set()
        for step in self.steps:
            for index, (params, answer) in enumerate(step.parts()):
                old = _host(params, answer if step.method not in LOOKUPS else {})
                host = next((row for name, row in self.hosts.items() if _same(name, old)), None)
                if step.method in LOOKUPS and old and host is None:
                    self.skipped["lookups on other hosts"] += 1
                    break
                if host is not None and (old or step.method not in LOOKUPS):
                    _point(step.place, params, answer, old, host)
                if step.method in CALLS:
                    if rebind:
                        self._rebind_arguments(step.place, params, live)
                    slug = params["tool_slug"]
                    if slug not in read_only:
                        read_only[slug] = _is_read_only(step.place, slug, post, must_exist="error" not in answer)
                    error = as_object(as_object(step.answer).get("error"))
                    if not read_only[slug] and (not error or error.get("started")):
                        edits.add((self._request_id(step, step.params) or step.place, index))
            else:
                sent.append(step)
        self.steps, self.edits = sent, len(edits)

    def _rebind_arguments(self, place: str, params: Json, live: list[Json]) -> None:
        """A tool such as `run_chain` is given slugs, which would lead back to the recorded host."""
        new = {old: row["instance_id"][:8] for old, row in self.hosts.items()}
        text = _HOST_IN_SLUG.sub(lambda found: new.get(found[0], found[0]), json.dumps(params.get("arguments")))
        for other in {row["instance_id"][:8] for row in live}.difference(new.values()):
            if re.search(rf'[".]{other}[-".]', text):
                raise BusError("ambiguous", f"{place} names the host {other} in its arguments. Nothing was sent.")
        if "arguments" in params:
            params["arguments"] = json.loads(text)

    def send(self, post: Post, mode: str) -> Json:
        """Stop at the first answer that does not match: later edits would land on another scene."""
        report: Json = {"ok": True, "sent": 0, "compared": 0, "compared_in_part": 0, "failed": 0}
        for step in self.steps:
            try:
                status, answer = post(step.method, self._body(step))
            except BusError as error:
                return report | {"ok": False, "stopped_at": step.place, "error": error.to_dict()}
            report["sent"] += 1
            report["failed"] += status >= 400 or any(_shape(each) != "success" for each in _answers(answer))
            if mode != "outputs-ignored" and step.response is not None:
                report["compared" if _is_whole(step) else "compared_in_part"] += 1
                if difference := _mismatch(step, status, answer, exact=mode == "outputs-equal"):
                    return report | {"ok": False, "stopped_at": step.place, "mismatch": difference}
        return report

    def _body(self, step: Step) -> Json:
        body = {key: value for key, value in step.params.items() if key not in ("response_format", "compact")}
        if step.method in CALLS:
            body["meta"] = self._meta(step, body)
        if _tool(body) == "undo" and list(map(_shape, _answers(step.answer))) == ["success"]:
            # The call that it named has another id now, and was the latest.
            body["arguments"] = {
                key: value for key, value in as_object(body.get("arguments")).items() if key == "steps"
            }
        if step.method == "call_batch":  # A call with a `meta` of its own cannot be part of one undo step.
            body["calls"] = [c | {"meta": self._meta(step, c)} if c.get("meta") else c for c in body["calls"]]
        return body

    def _meta(self, step: Step, params: Json) -> Json:
        """A job is waited for, since the next step may need its work."""
        given = as_object(params.get("meta"))
        is_job = any(_is_job(answer) for answer in _answers(step.answer))
        return {
            "request_id": self._request_id(step, params),
            "timeout_secs": given.get("timeout_secs"),
            "agent_context": {"agent_id": "replay", "session_id": self._renamed(_client(step))},
            "dcc": {"wait_for_terminal": True, "async": is_job},
        }

    def _request_id(self, step: Step, params: Json) -> str | None:
        """New in each replay, so that it runs. A retry shares its first attempt's, so that it runs only once."""
        given = as_object(params.get("meta"))
        header = step.request.http.headers.get("x-request-id") if "calls" in params or step.method == "call" else None
        recorded = given.get("request_id") or given.get("idempotency_key") or header
        return self._renamed([_client(step), recorded]) if recorded and step.request.via else None

    def _renamed(self, name: object) -> str:
        return f"{self._run}-{hashlib.sha256(json.dumps(name).encode()).hexdigest()[:24]}"


def _client(step: Step) -> list[Any]:
    """Whose edits an `undo` takes back."""
    context, headers = as_object(as_object(step.params.get("meta")).get("agent_context")), step.request.http.headers
    agent = context.get("agent_id") or headers.get("x-dcc-mcp-agent-id")
    return [agent, context.get("session_id") or headers.get("x-dcc-mcp-agent-session-id")]


def _tool(params: Any) -> str:
    return str(as_object(params).get("tool_slug")).rpartition(".")[2]


def _was_refused(answer: Json) -> bool:
    error = as_object(answer.get("error"))
    return error.get("started", error.get("kind") not in _REFUSALS) is False and error.get("kind") not in _BAD_INPUT


def _needless(step: Step) -> str | None:
    if (answers := _answers(step.answer)) and all(map(_was_refused, answers)):
        return "refused when recorded"
    if step.method not in (*CALLS, *LOOKUPS, *LOADS, *_WORKFLOWS, "cancel_job") and step.request.body.data is not None:
        return "not about tools"
    return "job polls and artefact reads" if _tool(step.params) in _FOLLOW_UPS else None


def _fault(step: Step) -> str | None:
    body = step.request.body
    if masked := [path for path in body.redacted_paths if path.startswith("body") and ".agent_context." not in path]:
        return f"{', '.join(masked[:5])} was masked"
    if body.encoding != "json" or not isinstance(step.params, dict):
        return f"the request was not kept: {body.omission_reason or 'it is no JSON object'}"
    if step.method == "cancel_job" or _tool(step.params) == "jobs_cancel":
        return "a job was cancelled, which a replay would run to its end"
    if as_object(as_object(step.answer).get("error")).get("kind") == "abandoned":
        return "its caller left, so it may or may not have run"
    calls = step.params.get("calls") if step.method == "call_batch" else [step.params]
    if step.method in CALLS and not (
        isinstance(calls, list) and calls and all(isinstance(as_object(c).get("tool_slug"), str) for c in calls)
    ):
        return "it names no tool"
    if step.method in _WORKFLOWS or (step.method in CALLS and any(_tool(call) in _WORKFLOWS for call in calls or ())):
        return "it is about a workflow, which chooses its own hosts and whose steps are not recorded"
    return None


def _host(params: Json, answer: Json) -> str:
    """The start of the id of the host that a request went to. Empty if the recording does not say."""
    slug = str(params.get("tool_slug")).split(".")
    served = as_object(as_object(answer.get("_meta")).get("dcc")).get("instance_id") or answer.get("instance_id")
    return str(served or (slug[1] if len(slug) == 3 else params.get("instance_id") or "")).lower()[:8]


def _same(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one) if one and other else one == other


def _bind(used: set[str], rebind: list[str], live: list[Json]) -> dict[str, Json]:
    named = sorted(old for old in used if old and not any(other != old and other.startswith(old) for other in used))
    chosen = {old.lower()[:8]: new.lower() for old, _, new in (each.rpartition("=") for each in rebind)}
    listing = "; ".join(f"{row['instance_id'][:8]} ({row['dcc_type']}, {row['scene'] or 'unsaved'})" for row in live)

    def refusal(message: str) -> BusError:
        return BusError("ambiguous", f"{message} Nothing was sent. The live hosts: {listing or 'none'}.")

    if len(chosen) < len(rebind) or any(old and not any(_same(old, name) for name in named) for old in chosen):
        raise refusal(f"Give --rebind-instance-id once for each recorded host: {', '.join(named)}.")
    # A host that was left out would be the artist's own.
    if chosen and len(named) > 1 and ("" in chosen or not all(any(_same(n, old) for n in chosen) for old in named)):
        raise refusal(f"It has several hosts. Give --rebind-instance-id OLD=NEW for each of {', '.join(named)}.")
    hosts = {}
    for old in [*named, *{""} & used]:
        new = next((new for name, new in chosen.items() if not name or _same(name, old)), old)
        rows = [row for row in live if len(new) >= 4 and row["instance_id"].startswith(new)]
        if len(rows) != 1:
            problem = f"No one live host has the id {new!r}." if new else "A request does not say which host it had."
            raise refusal(f"{problem} Choose a host with --rebind-instance-id.")
        hosts[old] = rows[0]
    return hosts


def _point(place: str, params: Json, answer: Json, old: str, host: Json) -> None:
    *where, tool = str(params.get("tool_slug")).split(".")
    served = as_object(as_object(answer.get("_meta")).get("dcc")).get("dcc_type")
    dcc = str(served or (where and where[0]) or params.get("dcc_type") or params.get("dcc") or host["dcc_type"])
    if dcc.lower() != host["dcc_type"]:
        raise BusError("bad-request", f"{place} is for {dcc}, and the host is {host['dcc_type']}. Nothing was sent.")
    if params.get("tool_slug"):
        params["tool_slug"] = f"{host['dcc_type']}.{host['instance_id'][:8]}.{tool}"
    if "instance_id" in params or not params.get("tool_slug"):
        params["instance_id"] = host["instance_id"]
    arguments = as_object(params.get("arguments"))
    if old and str(arguments.get("instance_id")).startswith(old):
        arguments["instance_id"] = host["instance_id"]


def _is_read_only(place: str, slug: str, post: Post, must_exist: bool) -> bool:
    status, found = post("describe", {"tool_slug": slug})
    if status != 200 and must_exist:
        raise BusError("unknown-slug", f"{place}: {as_object(found.get('error')).get('message')} Nothing was sent.")
    return status != 200 or as_object(found["tool"].get("annotations")).get("readOnlyHint") is True


def _answers(answer: Any) -> list[Json]:
    """A batch's answers one by one, or the one answer."""
    results = as_object(answer).get("results")
    if not isinstance(results, list):
        return [as_object(answer)]
    return [as_object(item.get("result") or item.get("error")) for item in map(as_object, results)]


def _is_job(answer: Json) -> bool:
    return "dcc.job" in as_object(answer.get("_meta")) or "core_job_id" in as_object(answer.get("output"))


def _shape(answer: Json) -> str:
    if "error" in answer:
        return "error"
    return "failure" if as_object(answer.get("output")).get("success") is False else "success"


def _is_whole(step: Step) -> bool:
    """Whether the recording has the result itself: not left out, masked, or only the handle of a job."""
    is_masked = step.response is None or step.response.body.redacted_paths or step.lost_calls
    return step.answer is not None and not is_masked and not any(map(_is_job, _answers(step.answer)))


def _mismatch(step: Step, status: int, answer: Json, exact: bool) -> Json | None:
    assert step.response is not None
    before: Json = {"status": step.response.http.status or status}
    after: Json = {"status": status}
    if step.request.via is None:  # Another gateway numbers its errors otherwise, and over MCP they are all 200.
        for side, body in ((before, step.answer), (after, answer)):
            side["status"] = "an error" if side["status"] >= 400 or "error" in as_object(body) else "a result"
    old = _answers(step.answer)
    if step.answer is not None and not any(map(_is_job, old)):
        before["outcomes"], after["outcomes"] = list(map(_shape, old)), list(map(_shape, _answers(answer)))
        if exact and _is_whole(step):
            before["body"], after["body"] = (json.loads(frames.comparable(each, {})) for each in (step.answer, answer))
    if before == after:
        return None
    said = (as_object(each.get("error") or each.get("output")).get("message") for each in _answers(answer)[::-1])
    return frames.first_difference(before, after) | {"message": str(next(filter(None, said), ""))[:500]}
