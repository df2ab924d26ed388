"""Calls as OpenTelemetry traces. The spans are made after the call has ended, from the times in its record."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import requests
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from dcc_bridges.telemetry import events
from dcc_bridges.telemetry.destinations import Config
from dcc_bridges.telemetry.outbox import TIMEOUT_SECS, Send, Undelivered
from dcc_bus import __version__
from dcc_nodes.gateway.audit.trail import Finished

TRACES_PATH = "/v1/traces"

_SCOPE = InstrumentationScope("dcc-mcp-bus", __version__)
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_IDS = RandomIdGenerator()


class _Session(requests.Session):
    """Sends the configured headers alone: the exporter would add the environment's, which are another receiver's."""

    failure: Undelivered | None = None  # The exporter reports only that it failed.

    def __init__(self, headers: dict[str, str]) -> None:
        super().__init__()
        self.headers.update(headers | {"Content-Type": "application/x-protobuf"})

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        options.update(headers=None, allow_redirects=False)
        try:
            response = super().request(*arguments, **options)
        except Exception as error:
            self.failure = Undelivered.of_error(error)
            raise
        self.failure = Undelivered.of_status(response.status_code) if response.status_code >= 300 else None
        return response


class _Yielding(list[Any]):
    """Whoever walks it gives up the GIL often. Otherwise the event loop waits 5 ms for it after each system call."""

    def __iter__(self) -> Iterator[Any]:
        for count, item in enumerate(super().__iter__()):
            if count % 4 == 0:
                time.sleep(0)
            yield item


def connect(config: Config) -> Send:
    parts = urlsplit(config.url)
    url = parts._replace(path=parts.path.rstrip("/").removesuffix(TRACES_PATH) + TRACES_PATH).geturl()
    session = _Session(config.headers)
    trusted = os.environ.get("OTEL_EXPORTER_OTLP_CERTIFICATE") or os.environ.get("SSL_CERT_FILE")
    exporter = OTLPSpanExporter(
        url, certificate_file=trusted, timeout=TIMEOUT_SECS, compression=Compression.NoCompression, session=session
    )
    resource = Resource({"service.name": config.service_name, "service.version": __version__})

    def send(calls: list[Finished]) -> None:
        result = exporter.export(_Yielding(span for call in _Yielding(calls) for span in _spans(call, resource)))
        if session.failure or result is not SpanExportResult.SUCCESS:
            raise session.failure or Undelivered("The exporter refused the spans.")

    return send


def _spans(call: Finished, resource: Resource) -> Iterator[ReadableSpan]:
    record = call.record
    trace_id = int(record.trace_id, 16)

    def context(span_id: int, is_remote: bool = False) -> SpanContext:
        return SpanContext(trace_id, span_id, is_remote, _SAMPLED)

    def span(name: str, own: SpanContext, parent: SpanContext | None, start: float, end: float, **rest: Any) -> Any:
        times: Any = {"start_time": int(start * 1e9), "end_time": int(end * 1e9)}
        return ReadableSpan(name, own, parent, resource, instrumentation_scope=_SCOPE, **times, **rest)

    tools = [events.tool_of(record, *pair) for pair in zip(record.steps, call.verdicts, strict=True)]
    error_kind = next((verdict[1] for verdict in call.verdicts if verdict[1]), None)
    attributes = {
        "dcc.type": record.target.dcc_type,
        "dcc.instance_id": record.target.instance_id,
        "dcc.tools": tools,
        "dcc.request_id": record.request_id or record.id,
        "dcc.via": record.origin.via,
        "dcc.agent_id": record.origin.agent_id,
        "error.type": error_kind,
    }
    root, stages = context(int(record.span_id, 16)), record.spans(call.at)
    yield span(
        f"call {'batch' if len(tools) > 1 else tools[0]}",
        root,
        context(int(record.trace[1], 16), is_remote=True) if record.trace else None,
        stages[0][1],
        call.at,
        kind=SpanKind.SERVER,
        attributes={name: value for name, value in attributes.items() if value},
        status=Status(StatusCode.ERROR if error_kind else StatusCode.UNSET),
    )
    for name, start, end in stages[1:]:
        yield span(name, context(_IDS.generate_span_id()), root, start, end)
