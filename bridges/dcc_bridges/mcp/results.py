"""Turns the gateway's responses into tool results that spend few tokens. Responses are shared, so none is changed."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Container
from typing import Any

from msgspec import Struct

from dcc_bridges.encoding import to_json, to_toon
from dcc_bridges.mcp import blocks, pictures
from dcc_bridges.mcp.protocol import Json
from dcc_bridges.mcp.request import Request
from dcc_bus import artefacts
from dcc_bus.errors import BusError
from dcc_nodes import credentials
from dcc_nodes.gateway.calls.own_tools import GATEWAY_TOOLS
from dcc_nodes.gateway.services import previews
from dcc_nodes.gateway.services.artefacts import put_private
from dcc_nodes.host.results import failed

MAX_TEXT_BYTES = 30_000  # Claude Code takes 25,000 tokens, and a mesh's numbers are about 1.5 bytes a token.
PREVIEW_BYTES = 6000
POLL_WAIT_SECS = 45
UNFINISHED = ("pending", "running")

_JOB_TOOLS = frozenset(name for name in GATEWAY_TOOLS if name.startswith("jobs_"))
_ENVELOPE = frozenset(("message", "error", "prompt", "context", "postcondition", "_meta"))
_EMPTY: tuple[Any, ...] = (None, "", [], {}, ())


def filled(record: Json, without: Container[str] = ()) -> Json:
    return {key: value for key, value in record.items() if value not in _EMPTY and key not in without}


def pick(record: Json, *keys: str) -> Json:
    return {key: record[key] for key in keys if record.get(key) not in _EMPTY}


def wants_toon(arguments: Json, request: Request) -> bool:
    """Take the choice of format out of the arguments."""
    wanted = arguments.pop("response_format", None) or request.meta.get("response_format")
    compact = arguments.pop("compact", None)
    if wanted not in (None, "json", "toon"):
        raise BusError("bad-request", "`response_format` is json or toon.")
    return bool(wanted == "toon" or (wanted is None and compact is True))


def plain(payload: Any, toon: bool = False, is_error: bool = False) -> Json:
    """For a payload that is known to be short."""
    if toon:
        block = {"type": "text", "text": to_toon(payload), "mimeType": "application/toon"}
    else:
        block = {"type": "text", "text": to_json(payload).decode()}
    return {"content": [block], "isError": is_error}


async def fitted(
    payload: Any, toon: bool = False, is_error: bool = False, request: Request | None = None
) -> tuple[Json, Any]:
    """Return a result that every client accepts, and the payload in it: the one given, or a preview of that."""
    text = to_json(payload)
    if len(text) > MAX_TEXT_BYTES or (toon and len(to_toon(payload).encode()) > MAX_TEXT_BYTES):
        is_private = request is not None and _is_private(request)
        uri = put_private(text) if is_private or await asyncio.to_thread(credentials.shown_by, payload) else None
        payload = await asyncio.to_thread(_preview, text, uri)
    elif not toon:
        return {"content": [{"type": "text", "text": text.decode()}], "isError": is_error}, payload
    return plain(payload, toon, is_error), payload


def _is_private(request: Request) -> bool:
    caller = request.caller
    return caller.is_private or (caller.record is not None and caller.record.is_private)


def _preview(text: bytes, uri: str | None) -> Json:
    shown, cuts = previews.preview(text, PREVIEW_BYTES)
    note: Json = {"total_bytes": len(text), "cuts": cuts}
    try:
        uri = uri or artefacts.put_bytes(text, "application/json").uri
    except BusError as error:
        note["hint"] = f"This is a preview, and the rest could not be kept. {error.message}"
    else:
        rest = {"uri": uri, "path": cuts[0]["path"], "offset": cuts[0]["shown"]} if cuts else {"uri": uri}
        note["hint"] = "This is a preview. Do not repeat the call: next_step pages through the rest."
        note["next_step"] = {"tool": "call", "arguments": {"tool_slug": "artefact_read", "arguments": rest}}
    keeps_shape = isinstance(shown, dict) and "truncated" not in shown
    return (shown if keeps_shape else {"preview": shown}) | {"truncated": note}


async def _fit_own(result: Json, request: Request) -> Json:
    """Fit a result that a tool made itself. Clients limit its text by tokens, and the whole by bytes."""
    others = [block for block in result["content"] if block["type"] != "image"]
    texts = [block.get("text") or block.get("resource", {}).get("text") for block in others]
    structured = result.get("structuredContent")
    too_long = max(len(to_json(texts)), len(to_json(structured))) > MAX_TEXT_BYTES
    if too_long or len(to_json(others)) > pictures.MAX_RESULT_BYTES * 3 // 4:
        whole = {"content": others, **({} if structured is None else {"structuredContent": structured})}
        images = [block for block in result["content"] if block["type"] == "image"]
        result, _ = await fitted(whole, is_error=result["isError"], request=request)
        result["content"] += images
    return await pictures.fit_blocks(result, _is_private(request))


def refusal(error: BusError) -> Json:
    return plain({"error": filled(error.to_dict())}, is_error=True)


async def of_call(response: Json, request: Request, toon: bool) -> Json:
    """The result of the `call` tool."""
    if (own := _own_result(response, request)) is not None:
        return await _fit_own(own, request)
    trimmer = _Trimmer()
    payload = trimmer.batch(response) if "results" in response else trimmer.response(response)
    payload["request_id"] = response["request_id"]
    return (await trimmer.result(payload, toon, request))[0]


async def of_tool(response: Json, request: Request, toon: bool) -> Json:
    """The result of a tool that was called by its own name: its output, with no wrapper."""
    if (own := _own_result(response, request)) is not None:
        return await _fit_own(own, request)
    trimmer = _Trimmer()
    extras = trimmer.response(response)
    output, hints = extras.pop("output"), response["_meta"].get("dcc.next_tools")
    extras.pop("next_tools", None)
    if request.caller.link == "" and (record := request.caller.record) and record.lane == "edit":
        extras["request_id"] = response["request_id"]  # Such a caller has to name the edit to `undo`.
    if "dcc.job" in response["_meta"]:
        output = response["output"] | output
    if isinstance(output, dict) and not extras.keys() & output.keys():
        payload = output | extras
    else:
        payload = {"output": output, **extras} if extras else output
    result, payload = await trimmer.result(payload, toon, request)
    if isinstance(payload, dict) and len(result["content"]) == 1:  # Beside it, some clients drop every block.
        result["structuredContent"] = payload
    return result | {"_meta": {"dcc.next_tools": hints}} if hints else result


async def of_job(job: Json, request: Request) -> Json:
    """The result of a job that has ended with one."""
    response = {"slug": "", "output": job["result"], "stdout": job.get("stdout"), "_meta": {}}
    if (own := _own_result(response, request)) is not None:
        return await _fit_own(own, request)
    trimmer = _Trimmer()
    output = trimmer.job_output(job)
    payload = {"output": output, **pick(job, "stdout", "adapter_job", "next_tools"), "request_id": job["job_id"]}
    return (await trimmer.result(output if request.is_pinned and len(payload) == 2 else payload, False, request))[0]


def _own_result(response: Json, request: Request) -> Json | None:
    """Return the MCP result that a tool made itself, if it did."""
    output = response.get("output")
    if not blocks.is_result(output) or response["slug"] in _JOB_TOOLS:
        return None
    assert isinstance(output, dict)
    content = [blocks.for_version(block, request.version) for block in output["content"]]
    if response.get("stdout"):
        content.append({"type": "text", "text": to_json({"stdout": response["stdout"]}).decode()})
    result = {"content": content, "isError": output.get("isError") is True or failed(output)}
    if isinstance(output.get("structuredContent"), dict) and all(block["type"] == "text" for block in content):
        result["structuredContent"] = output["structuredContent"]
    return result


class _Trimmer(Struct):
    """Copies what an agent needs from a response, and sets its pictures aside."""

    is_error: bool = False
    set_aside: list[pictures.Picture] = []

    def result(self, payload: Any, toon: bool, request: Request) -> Awaitable[tuple[Json, Any]]:
        if self.set_aside:
            return self._illustrated(payload, toon, request)
        return fitted(payload, toon, self.is_error, request)

    async def _illustrated(self, payload: Any, toon: bool, request: Request) -> tuple[Json, Any]:
        # First, because each picture's note in the payload then gives its size.
        shown = await pictures.fit(self.set_aside, 2 * MAX_TEXT_BYTES, _is_private(request))
        result, payload = await fitted(payload, toon, self.is_error, request)
        result["content"] += shown
        return result, payload

    def response(self, response: Json) -> Json:
        output, meta = response["output"], response["_meta"]
        if "dcc.job" in meta:
            output = self._job(pick(output, "job_id", "status", "parent_job_id"), is_handle=True)
        elif response["slug"] in _JOB_TOOLS:
            output = self._job(output["structuredContent"], is_cancel=response["slug"] == "jobs_cancel")
        else:
            output = self._output(output)
        payload = {"output": output}
        if response.get("stdout"):
            payload["stdout"] = response["stdout"]
        if "dcc.next_tools" in meta:
            place = "{dcc_type}.{instance_short}.".format_map(meta["dcc"]) if meta["dcc"] else ""
            payload["next_tools"] = [place + name for names in meta["dcc.next_tools"].values() for name in names]
        if "adapter_job" in response:
            payload["adapter_job"] = response["adapter_job"]
        return payload

    def batch(self, response: Json) -> Json:
        items = []
        for item in response["results"]:
            outcome = (
                {"result": self.response(item["result"])}
                if "result" in item
                else {"error": filled(item["error"]["error"])}
            )
            items.append(pick(item, "index", "id", "ok") | outcome)
        payload = {"success": response["success"], "results": items, **pick(response, "rollback")}
        if response["results"] and "note" in response["results"][-1]:
            payload["hint"] = (
                "The last call here is still running, and any after it did not start. Send them once it ends."
            )
        self.is_error |= not all(item["ok"] for item in items) or "rollback" in payload
        return payload

    def _job(self, status: Json, is_handle: bool = False, is_cancel: bool = False) -> Json:
        job = filled(status, without=("created_at", "updated_at", "dcc_type", "failure", "result"))
        if "failure" in status:
            job["error"] = filled(status["failure"])
        self.is_error |= bool(status.get("error")) and not is_cancel
        if "result" in status:
            job["result"] = self.job_output(status)
        if not is_cancel and (is_handle or job.get("status") in UNFINISHED):
            poll = {"tool_slug": "jobs_get_status", "arguments": {"job_id": job["job_id"], "wait_secs": POLL_WAIT_SECS}}
            job["next_step"] = {"tool": "call", "arguments": poll}
            job["hint"] = "It goes on as a job: do not send it again. For its result use next_step, until the job ends."
        return job

    def job_output(self, status: Json) -> Any:
        return self.batch(status["result"]) if status.get("batch") else self._output(status["result"])

    def _output(self, output: Any) -> Any:
        if not isinstance(output, dict):
            return output
        is_envelope = isinstance(output.get("success"), bool)
        if is_envelope:
            self.is_error |= not output["success"]
            if not all(output.values()):
                output = {key: value for key, value in output.items() if key not in _ENVELOPE or value not in _EMPTY}
        context = output.get("context")
        if isinstance(context, dict):
            if is_envelope and "traceback" in context and isinstance(output.get("_meta"), dict):
                output = dict(output)
                rest = filled(output.pop("_meta"), without=("dcc.error",))
                output |= {"_meta": rest} if rest else {}
            if "images" in context and isinstance(context["images"], list):
                output = output | {"context": context | {"images": [self._picture(each) for each in context["images"]]}}
        elif blocks.is_result(output):  # Inside a batch or a job.
            self.is_error |= output.get("isError") is True
            content = [self._picture(block) if block["type"] == "image" else block for block in output["content"]]
            output = output | {"content": content}
        return output

    def _picture(self, entry: Any) -> Any:
        picture = pictures.Picture.of(entry)
        if picture is None:
            return entry
        self.set_aside.append(picture)
        return picture.note
