"""Events as Sentry issues. The client is our own, with none of the SDK's hooks: they would send variables and argv."""

from __future__ import annotations

from typing import Any

import sentry_sdk
from sentry_sdk.transport import HttpTransport

from dcc_bridges.telemetry.destinations import Config
from dcc_bridges.telemetry.outbox import TIMEOUT_SECS, Send, Undelivered
from dcc_bus import __version__
from dcc_nodes.gateway.requests import Json

_GROUPED_BY = ("dcc_type", "tool", "error_kind", "workflow", "logger", "place")


def connect(config: Config) -> Send:
    losses: list[str] = []

    class Transport(HttpTransport):
        TIMEOUT = TIMEOUT_SECS

        def on_dropped_event(self, _reason: str) -> None:
            losses.append(_reason)

        def _get_pool_options(self) -> dict[str, Any]:
            return super()._get_pool_options() | {"retries": False}  # Or a redirect would carry the key elsewhere.

    client = sentry_sdk.Client(
        config.url,
        transport=Transport,
        release=f"dcc-mcp-bus@{__version__}",
        environment=config.environment,
        default_integrations=False,
        auto_enabling_integrations=False,
        auto_session_tracking=False,
        enable_backpressure_handling=False,
        send_client_reports=False,
        attach_stacktrace=False,
        spotlight=False,
        debug=False,
    )

    def send(events: list[Json]) -> None:
        (event,) = events
        losses.clear()
        if client.capture_event(_issue(event)) is None:
            raise Undelivered("Sentry's client refused the event.")
        client.flush(timeout=3600)  # The transport's own limit comes first.
        if losses:
            raise Undelivered(f"Sentry did not take it: {losses[0]}.", retry=losses[0].startswith(("net", "status_5")))

    return send


def _issue(event: Json) -> Any:
    name, data = event["event"], dict(event["data"])
    frames = data.pop("frames", None)
    group = [name, *(str(data[field]) for field in _GROUPED_BY if field in data)]
    issue = {
        "event_id": event["id"],
        "timestamp": event["at"],
        "level": "error" if name.endswith((".error", ".died", ".failed")) else "info",
        "message": " ".join(group),
        "fingerprint": group,
        "tags": {"event": name, **{field: str(value) for field, value in data.items()}},
        "extra": {"url": event["url"]},
    }
    exception = {"type": data.get("error_kind"), "value": data.get("place"), "stacktrace": {"frames": frames}}
    return issue | {"exception": {"values": [exception]}} if frames else issue
