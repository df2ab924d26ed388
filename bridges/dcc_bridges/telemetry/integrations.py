"""The configured integrations: what is stored, which are running, and which events each is handed."""

from __future__ import annotations

import fnmatch
import importlib
import importlib.util
import json
import logging
import secrets
import time
from collections.abc import Iterable
from typing import Any

from dcc_bridges import loop
from dcc_bridges.daemon import logs
from dcc_bridges.telemetry import destinations, events
from dcc_bridges.telemetry.destinations import KINDS, Config
from dcc_bridges.telemetry.outbox import NO_FIGURES, TIMEOUT_SECS, Outbox, Send
from dcc_bus.errors import BusError
from dcc_bus.home import private_home, read_record, write_private
from dcc_nodes.gateway.audit.trail import Finished
from dcc_nodes.gateway.gateway import Gateway
from dcc_nodes.gateway.record import Origin, Record, Step
from dcc_nodes.gateway.requests import Json
from dcc_nodes.timestamps import timestamp

log = logging.getLogger(__name__)

FILE = "integrations.json"
MAX_INTEGRATIONS = 20
MAX_TESTS = 4
LAST_WORDS_SECS = 0.25  # At a stop, for what is still queued.
CALLS_PER_EXPORT = 64


def kind_of(name: str) -> str:
    return name if name in KINDS else "webhook"


class Integrations:
    def __init__(self, gateway: Gateway, page_url: str) -> None:
        self._page_url = page_url
        self._stored: dict[str, Config] = {}
        self._configs: dict[str, Config] = {}  # The same, and one that OpenTelemetry's variables may give.
        self._problems: dict[str, str] = {}
        self._unreadable: str | None = None
        self._variables: dict[str, list[str]] = {}
        self._outboxes: dict[str, Outbox] = {}
        self._takers: dict[str, list[Outbox]] = {}  # By the event's name.
        self._tests = 0
        self._errors = _Errors(self)
        self._load()
        gateway.audit.listeners.append(self._on_calls)
        gateway.registry.listeners.append(self._on_topic)

    def rows(self) -> list[Json]:
        return [self.row(name) for name in dict.fromkeys([*KINDS, *self._configs])]

    def row(self, name: str) -> Json:
        kind, outbox = kind_of(name), self._outboxes.get(name)
        config = self._configs.get(name) or Config(enabled=False, **KINDS[kind].defaults)
        problem = self._problems.get(name) or (None if outbox else self._unreadable)
        return {
            "name": name,
            "kind": kind,
            "label": KINDS[kind].label,
            "status": "unavailable" if problem else "off" if not outbox else "failing" if outbox.error else "active",
            "message": problem or (outbox.error if outbox else _missing_extra(kind)),
            "config": destinations.fields_of(kind, destinations.masked(config)),
            "variables_set": self._variables.get(name, []),
            "delivery": outbox.figures() if outbox else NO_FIGURES,
        }

    def deliveries(self) -> dict[str, Json]:
        return {name: outbox.figures() for name, outbox in self._outboxes.items()}

    def put(self, name: str, given: Json | None) -> None:
        if self._unreadable:
            raise BusError("storage-failed", self._unreadable)
        config = None if given is None else destinations.checked(kind_of(name), given, self._configs.get(name))
        if config and name not in KINDS and len({*KINDS, *self._stored, name}) > MAX_INTEGRATIONS:
            raise destinations.refusal(
                "name", f"would be one too many: there are at most {MAX_INTEGRATIONS} integrations."
            )
        self._store(name, config)
        self._apply(name, config)

    async def test(self, name: str, given: Json | None) -> Json:
        kind, stored = kind_of(name), self._configs.get(name)
        config = stored if given is None else destinations.checked(kind, given, stored)
        if config is None or not config.url:
            raise destinations.refusal("config", f"is needed, since {name} has no URL yet.")
        if missing := _missing_extra(kind):
            return {"ok": False, "message": missing}
        if self._tests >= MAX_TESTS:
            raise BusError("throttled", f"{MAX_TESTS} tests are under way. Try again when they have ended.")
        logs.hide(destinations.secrets_of(config))
        outbox = _open(name, config, retries=False)
        outbox.put([_test_call() if kind == "otlp" else self._dressed("integration.test", {})])
        outbox.close()
        self._tests += 1
        try:
            finished = await _finished([outbox], 3 * TIMEOUT_SECS)
        finally:
            self._tests -= 1
        error = outbox.error if finished else "The receiver did not answer in time."
        return {"ok": error is None, "message": error or "The receiver took a test message."}

    async def close(self) -> None:
        logging.getLogger().removeHandler(self._errors)
        for outbox in self._outboxes.values():
            outbox.close()
        await _finished(self._outboxes.values(), LAST_WORDS_SECS)
        for outbox in self._outboxes.values():
            outbox.close(discard=True)

    def emit(self, found: Iterable[events.Event]) -> None:
        for name, data in found:
            if takers := self._takers.get(name):
                event = self._dressed(name, data)
                for outbox in takers:
                    outbox.put([event])

    def _dressed(self, name: str, data: Json) -> Json:
        facts = {"id": secrets.token_hex(16), "event": name, "at": timestamp(time.time()), "url": self._page_url}
        return facts | {"data": data}

    def _on_topic(self, topic: str, data: Json) -> None:
        if self._takers:
            self.emit(events.of_topic(topic, data))

    def _on_calls(self, calls: list[Finished]) -> None:
        if traces := self._outboxes.get("otlp"):
            traces.put([call for call in calls if _is_traced(call)])
        if wanted := self._takers.keys() & {"tool.completed", "tool.failed"}:
            self.emit(event for call in calls for event in events.of_call(call, wanted))

    def _load(self) -> None:
        """A mistake here costs the integration, and never the daemon."""
        try:
            self._stored = {
                name: destinations.checked(kind_of(name), given) for name, given in read_record(FILE).items()
            }
        except (OSError, BusError) as error:
            self._unreadable = f"{FILE} cannot be used. Mend or remove it, and restart the daemon. {error}"
            log.warning("%s", self._unreadable)
            return
        for name in dict.fromkeys([*KINDS, *self._stored]):
            try:
                self._apply(name, self._with_variables(name))
            except BusError as error:
                cause = f"{', '.join(self._variables[name])} cannot be used: {error.message}"
                self._problems[name] = cause
                log.warning("%s", cause)

    def _with_variables(self, name: str) -> Config | None:
        stored = self._stored.get(name)
        if name not in KINDS or private_home.get():  # A test's private stack must not alarm the studio.
            return stored
        variables = destinations.variables(name)
        standard = name == "otlp" and not stored and "url" not in variables
        variables = destinations.variables(name, standard=True) | variables if standard else variables
        self._variables[name] = list(variables.values())
        config = destinations.overlaid(name, stored, variables)
        if config != stored and not standard:  # Those may be meant for another program, so they are not recorded.
            self._store(name, config)
        return config

    def _store(self, name: str, config: Config | None) -> None:
        stored = {key: each for key, each in (self._stored | {name: config}).items() if each}
        record = {key: destinations.fields_of(kind_of(key), each) for key, each in stored.items()}
        try:
            write_private(FILE, json.dumps(record, indent=2))
        except OSError as error:
            raise BusError("storage-failed", f"Cannot write {FILE}: {error.strerror}.") from None
        self._stored = stored

    def _apply(self, name: str, config: Config | None) -> None:
        if config and config == self._configs.get(name) and name in self._outboxes:
            return
        self._problems.pop(name, None)
        if old := self._outboxes.pop(name, None):
            old.close(discard=True)
        if config is None:
            self._configs.pop(name, None)
        else:
            self._configs[name] = config
            logs.hide(destinations.secrets_of(config))
            if config.enabled and (missing := _missing_extra(kind_of(name))):
                self._problems[name] = missing
                log.warning("%s", missing)
            elif config.enabled:
                self._outboxes[name] = _open(name, config)
        takers: dict[str, list[Outbox]] = {}
        for key, outbox in self._outboxes.items():
            for event in {
                each for pattern in self._configs[key].events for each in fnmatch.filter(events.NAMES, pattern)
            }:
                takers.setdefault(event, []).append(outbox)
        self._takers = takers
        root = logging.getLogger()
        (root.addHandler if "daemon.error" in takers else root.removeHandler)(self._errors)


class _Errors(logging.Handler):
    """Hears our own errors alone. A library's failure to deliver must not become one more thing to deliver."""

    def __init__(self, integrations: Integrations) -> None:
        super().__init__(logging.ERROR)
        self._integrations = integrations

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith(("dcc_", "asyncio", "aiohttp")):
            self._integrations.emit([events.of_log(record)])


def _open(name: str, config: Config, retries: bool = True) -> Outbox:
    kind = kind_of(name)

    def connect() -> Send:
        module: Any = importlib.import_module(f"dcc_bridges.telemetry.{kind}")
        send: Send = module.connect(config)
        return send

    if kind == "otlp":
        return Outbox(name, connect, CALLS_PER_EXPORT, retries=False)  # The exporter has its own.
    return Outbox(name, connect, retries=retries)


async def _finished(outboxes: Iterable[Outbox], seconds: float) -> bool:
    """No thread of the executor's waits for them: the process could not exit until it had."""
    return await loop.until(lambda: all(outbox.is_finished for outbox in outboxes), seconds)


def _missing_extra(kind: str) -> str | None:
    try:
        if all(importlib.util.find_spec(module) for module in KINDS[kind].modules):
            return None
    except ModuleNotFoundError:  # Of a parent package.
        pass
    return f"The {kind} extra is missing. Run `dcc-mcp-cli components ensure {kind} --yes`, and restart the daemon."


def _is_traced(call: Finished) -> bool:
    trace = call.record.trace
    return bool(call.verdicts) and call.verdicts[0][0] != "replayed" and (not trace or int(trace[2], 16) & 1 == 1)


def _test_call() -> Finished:
    now = time.time()
    record = Record(f"{secrets.token_hex(5)}-1", Origin("admin", "owner"), now, [Step("integration.test")])
    return Finished(record, now, [("success", None, "", "yes")], 0)
