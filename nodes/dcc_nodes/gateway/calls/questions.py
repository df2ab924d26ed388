"""A running tool's question to the user. Whatever goes wrong with it, the tool is told "cancel"."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import jsonschema_rs
import msgspec
from msgspec import Meta, Struct

from dcc_bus.errors import BusError
from dcc_nodes import limits

if TYPE_CHECKING:
    from dcc_nodes.gateway.calls.queue import Call

MAX_OPEN_QUESTIONS = 64  # For each host.


class Asked(Struct):
    """As a host sends it."""

    id: int
    message: str
    schema: dict[str, Any]
    timeout_secs: Annotated[float, Meta(gt=0, le=limits.MAX_TIMEOUT_SECS)]
    name: str | None = None


class _Answer(Struct):
    action: Literal["accept", "decline", "cancel"]
    content: dict[str, str | bool | int | float | list[str]] | None = None


class Question:
    def __init__(self, call: Call, asked: Asked, send: Callable[[dict[str, Any]], None]) -> None:
        loop = asyncio.get_running_loop()
        self.call = call
        self.asked = asked
        self.closed: asyncio.Future[None] = loop.create_future()
        self.job_not_before = 0.0  # While its caller has no request open, no client's patience can run out.
        self._send = send
        self._timer = loop.call_later(asked.timeout_secs, self.dismiss, f"No answer came in {asked.timeout_secs:g} s.")

    def put(self) -> None:
        """Hand it to whoever made the call."""
        call = self.call
        waiting = sum(bool(each.question and each.question.is_open) for each in call.host.queue.held.values())
        if waiting > MAX_OPEN_QUESTIONS:
            self.dismiss("Too many questions are waiting for an answer.")
        elif call.stop is not None or call.caller is None or call.caller.on_question is None:
            self.dismiss("This caller cannot ask its user.")
        else:
            call.caller.on_question(self)

    @property
    def is_open(self) -> bool:
        return not self.closed.done()

    def answer(self, given: Any) -> None:
        """Pass the user's answer on. If it does not fit the question, raise `BusError` and leave the question open."""
        schema = self.asked.schema
        try:
            answer = msgspec.convert(given, _Answer)
            fields = schema.get("properties", {}) if answer.action == "accept" else {}
            content = {name: value for name, value in (answer.content or {}).items() if name in fields}
            if answer.action == "accept":
                jsonschema_rs.validator_for(schema, validate_formats=True, offline=True).validate(content)
        except (msgspec.ValidationError, ValueError, TypeError) as error:
            fault = str(error).partition("\n")[0][:300]
            raise BusError("invalid-params", f"The answer does not fit the question: {fault}") from None
        self._close({"action": answer.action, "content": content})

    def dismiss(self, reason: str) -> None:
        self._close({"action": "cancel", "reason": reason})

    def _close(self, answer: dict[str, Any]) -> None:
        if self.is_open:
            if not self.call.done:
                self._send({"id": self.asked.id, **answer})
            self.closed.set_result(None)
            self._timer.cancel()
