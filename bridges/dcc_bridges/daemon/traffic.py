"""Puts the recorder around the gateway's methods, which every edge reaches. Imported only when recording is on."""

from __future__ import annotations

import asyncio
import functools
import itertools
import logging
import zlib
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec
from aiohttp import web

from dcc_bridges.daemon.settings import Settings
from dcc_bridges.encoding import Encoded, from_json, to_json
from dcc_bridges.web.connection import HttpRequest
from dcc_bridges.web.edge import Route, status_of
from dcc_bus import __version__, launch
from dcc_bus.errors import UNKNOWN, BusError
from dcc_capture.traffic import config
from dcc_capture.traffic.recorder import Call, Recorder
from dcc_nodes import masking
from dcc_nodes.gateway.calls import arguments
from dcc_nodes.gateway.gateway import Gateway, Method, TrafficRequest
from dcc_nodes.gateway.requests import Caller, CallRequest, Json

log = logging.getLogger(__name__)

RECORDED = (
    *("call", "call_batch", "search", "describe", "load_skill", "unload_skill"),
    *("cancel_job", "run_workflow", "resume_workflow"),  # So that a replay knows what it lacks.
)
_HEADERS = ("x-request-id", "x-dcc-mcp-agent-id", "x-dcc-mcp-agent-session-id")
_ABANDONED = to_json({"error": BusError("abandoned", "The caller left, or the gateway failed.", UNKNOWN).to_dict()})


class Traffic:
    def __init__(self, settings: Settings, gateway: Gateway, token: str) -> None:
        self.routes: list[Route] = []
        self._recorder: Recorder | None = None
        self._may_be_ui_control = gateway.catalog.may_be_ui_control
        self._numbers = itertools.count(1)
        self._safe = functools.lru_cache(256)(lambda name: masking.mask_text(name.replace(token, masking.MASK)))
        self._why_not = "The traffic config says `enabled: false`."
        gateway.methods["traffic"] = (TrafficRequest, self._window)
        try:
            if launch.is_set("DCC_MCP_PROD_PROFILE") and not launch.is_set("DCC_MCP_FORCE_TRAFFIC_CAPTURE"):
                raise BusError(
                    "policy-denied", "DCC_MCP_PROD_PROFILE is set, and DCC_MCP_FORCE_TRAFFIC_CAPTURE is not."
                )
            chosen = config.load(settings.traffic_config, settings.traffic_capture)
        except BusError as error:  # An artist's host may have started this daemon, and needs it all the same.
            self._why_not = error.message
            log.error("Not recording traffic: %s", error.message)
            return
        if not chosen.enabled:
            return
        address = urlsplit(gateway.base_url)
        source = dict.fromkeys(("service", "server_name"), "dcc-mcp-gateway")
        about = source | {"server_version": __version__, "host": address.hostname, "port": address.port}
        self._recorder = recorder = Recorder(chosen, about, functools.partial(masking.redact, token))
        for name in RECORDED:
            shape, method = gateway.methods[name]
            gateway.methods[name] = shape, self._recorded(recorder, f"v1/{name}", method)
        self.routes = [("GET", "/v1/debug/traffic/export", functools.partial(_export, recorder))]

    def close(self) -> None:
        if self._recorder is not None:
            self._recorder.close()

    def _recorded(self, recorder: Recorder, url: str, method: Method) -> Method:
        async def recorded(request: Any, caller: Caller) -> Json:
            headers = {}
            if caller.request_id or caller.agent_id or caller.session_id:
                names = caller.request_id, caller.agent_id, caller.session_id
                headers = {key: self._safe(name) for key, name in zip(_HEADERS, names, strict=True) if name}
            meta = getattr(request, "meta", None)
            session = (meta and meta.agent_context.session_id) or caller.session_id
            if session is None and caller.link and caller.via == "mcp":  # Its own id would let a reader act in it.
                session = f"mcp-{zlib.crc32(caller.link.encode(errors='replace')):08x}"
            call = Call(next(self._numbers), url, caller.via, session and self._safe(session), headers)
            asked = _as_sent(request, caller)
            text, omission = _encode(asked)
            if caller.via == "bus" and not omission and from_json(text) != asked:
                omission = "it has values that JSON cannot hold"
            if any(self._may_be_ui_control(each.get("tool_slug", "")) for each in asked.get("calls", [asked])):
                omission = "UI control may hold what was typed"
            recorder.note(call, None, text, omission)
            try:
                answer = await method(request, caller)
            except BusError as error:
                recorder.note(call, status_of(error), *_encode({"error": error.to_dict()}))
                raise
            except BaseException:
                recorder.note(call, 499, _ABANDONED)
                raise
            text, omission = _encode(answer)
            recorder.note(call, 200, text, omission)
            return Encoded(answer, text) if caller.via == "rest" and not omission else answer  # REST sends it as it is.

        return recorded

    async def _window(self, request: TrafficRequest, caller: Caller) -> Json:
        recorder = self._recorder
        if recorder is None:
            return {"enabled": False, "reason": self._why_not, "total": 0, "frames": []}
        lines = await asyncio.to_thread(recorder.window)
        frames = [from_json(line) for line in reversed(lines[-request.limit :])]
        health = {"dropped": recorder.dropped, "stopped_files": recorder.failures}
        return {"enabled": True, **health, "total": len(lines), "frames": frames}


async def _export(recorder: Recorder, request: HttpRequest) -> web.StreamResponse:
    return web.Response(body=b"".join(await asyncio.to_thread(recorder.window)), content_type="application/x-ndjson")


def _encode(value: Json) -> tuple[bytes, str | None]:
    try:
        return to_json(value), None
    except (TypeError, ValueError, RecursionError, MemoryError, OverflowError):
        return b"", "it cannot be written as JSON"


def _as_sent(request: Any, caller: Caller) -> Json:
    """The body of the REST request that asks the same, with the host that the caller's address chose."""
    body = {name: value for name, value in msgspec.structs.asdict(request).items() if value is not None}
    if "calls" in body:
        body["calls"] = [_as_sent(each, caller) for each in body["calls"]]
    elif caller.instance_id:
        body.setdefault("instance_id", caller.instance_id)
    if isinstance(request, CallRequest) and ("params" in body or isinstance(request.arguments, str)):
        body.setdefault("arguments", body.pop("params", None))
        with suppress(BusError):  # Redaction must find an argument however it was sent.
            body["arguments"] = arguments.read(request)
    if "meta" in body:
        body["meta"] = msgspec.to_builtins(body["meta"])
    return body
