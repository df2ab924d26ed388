"""Where this process's log goes. Metrics, traces and error reports are the daemon's: see docs/telemetry.md."""

from __future__ import annotations

import json
import logging
import sys
from typing import TextIO

_PACKAGES = ("dcc_bus", "dcc_skills", "dcc_nodes", "dcc_bridges", "dcc_mcp_core")
_LEVELS = {"trace": 10, "debug": 10, "info": 20, "warn": 30, "warning": 30, "error": 40, "off": 100}
_TEXT = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")

_handler: logging.Handler | None = None


def set_level(level: str) -> None:
    """Log to standard error, as `DCC_MCP_LOG` asks."""
    _send_to(sys.stderr, _TEXT)
    number = _LEVELS.get(level.strip().lower())
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(number or logging.INFO)
    if number is None:
        logging.getLogger(__name__).warning("DCC_MCP_LOG is one of %s, not %r.", ", ".join(_LEVELS), level)


def _send_to(stream: TextIO, formatter: logging.Formatter) -> None:
    """In place of any earlier choice, so that no line comes twice."""
    global _handler
    handler = logging.StreamHandler(stream)
    handler.setFormatter(formatter)
    for logger in map(logging.getLogger, _PACKAGES):
        logger.handlers = [*(each for each in logger.handlers if each is not _handler), handler]
        logger.setLevel(logger.level or logging.INFO)
    _handler = handler


class _JsonLines(logging.Formatter):
    def __init__(self, attributes: dict[str, str]) -> None:
        super().__init__()
        self._attributes = attributes

    def format(self, record: logging.LogRecord) -> str:
        line = {"time": record.created, "level": record.levelname, "logger": record.name}
        return json.dumps({**self._attributes, **line, "message": super().format(record)})


class TelemetryConfig:
    def __init__(self, service_name: str) -> None:
        self.service_name = service_name
        self._attributes = {"service.name": service_name}
        self._to_stdout = self._as_json = False

    def with_stdout_exporter(self) -> TelemetryConfig:
        self._to_stdout = True
        return self

    def with_noop_exporter(self) -> TelemetryConfig:
        self._to_stdout = False
        return self

    def with_json_logs(self) -> TelemetryConfig:
        self._as_json = True
        return self

    def with_text_logs(self) -> TelemetryConfig:
        self._as_json = False
        return self

    def with_attribute(self, key: str, value: str) -> TelemetryConfig:
        """It is added to each line of JSON."""
        self._attributes[key] = str(value)
        return self

    def with_service_version(self, version: str) -> TelemetryConfig:
        return self.with_attribute("service.version", version)

    def init(self) -> None:
        _send_to(
            sys.stdout if self._to_stdout else sys.stderr, _JsonLines(self._attributes) if self._as_json else _TEXT
        )
