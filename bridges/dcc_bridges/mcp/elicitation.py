"""Puts a tool's question to a client's user. Answers come only in parts of a message that no model writes."""

from __future__ import annotations

import asyncio
import functools
import math
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from dcc_bridges.mcp.protocol import INVALID_PARAMS, Json, RpcError, id_of, notification
from dcc_bridges.mcp.request import JOB_AFTER_SECS, TASKS, Request
from dcc_bridges.web.connection import Connection
from dcc_bus.errors import BusError
from dcc_nodes.gateway.calls.questions import Question

METHODS = ("tools/call", "prompts/get", "resources/read")
GIVE_WAY_SECS = 10

Handler = Callable[[Request], Awaitable[Json]]


class Elicitation:
    def __init__(self) -> None:
        # Both are by a random token, so there is nothing in one to tamper with.
        self._sent: dict[str, Question] = {}
        self._parked: dict[str, _Conversation] = {}

    async def serve(self, request: Request, handler: Handler) -> Json:
        """Run the handler, and carry its tools' questions and their answers."""
        if request.modern:
            return await self._in_rounds(request, handler)
        if request.can_ask:
            request.caller.on_question = lambda question: self._send(request, question)
        try:
            return await handler(request)
        finally:
            request.caller.on_question = None

    def on_response(self, response: Json) -> None:
        question = self._sent.pop(str(id_of(response)), None)
        if question is None:
            return
        try:
            question.answer(response["result"])
        except KeyError:
            question.dismiss("The client could not ask its user.")
        except BusError as error:
            question.dismiss(error.message)

    def on_client_gone(self, client: object) -> None:
        """Between rounds a client has no request open, so only its relay can tell that it has left."""
        for conversation in list(self._parked.values()):
            if conversation.request.caller.client == client and conversation.question is not None:
                conversation.question.dismiss("The caller left.")

    def _send(self, request: Request, question: Question) -> None:
        if request.notify is None or not question.call.waiters:
            question.dismiss("The caller is no longer waiting.")
            return

        def withdraw(_: object) -> None:
            if self._sent.pop(token, None) is not None and request.notify is not None:
                request.notify(notification("notifications/cancelled", {"requestId": token}))

        token = secrets.token_urlsafe()
        self._sent[token] = question
        question.closed.add_done_callback(withdraw)
        request.on_lost = lambda: question.dismiss("The caller left.")
        request.notify({"jsonrpc": "2.0", **_request_for(question), "id": token})

    async def _in_rounds(self, request: Request, handler: Handler) -> Json:
        """The handler runs once, in a task that outlives each round's request."""
        answers = answers_in(request)
        if "requestState" in request.params:
            conversation = self._resume(request, answers)
        else:
            conversation = _Conversation(request, handler, answers)
        question = await conversation.next_question()
        if question is None:
            return conversation.work.result()
        token = secrets.token_urlsafe()
        self._parked[token] = conversation

        def expire(_: object) -> None:
            if self._parked.pop(token, None) is not None:
                conversation.is_over, question.job_not_before = True, 0

        question.closed.add_done_callback(expire)
        question.job_not_before, conversation.request.notify = math.inf, None
        if isinstance(request.caller.client, Connection):
            self._give_way_if_deserted(token, question, request.caller.client)
        return {"resultType": "input_required", "inputRequests": input_requests(question), "requestState": token}

    def _give_way_if_deserted(self, token: str, question: Question, connection: Connection, secs: int = 0) -> None:
        """A closed connection only hints that its client has left. So it counts only while others are held up."""
        if token not in self._parked:
            return
        call = question.call
        holds_up = call.record.lane == "edit" and call.host.queue.waiting
        if secs >= GIVE_WAY_SECS and holds_up:
            question.dismiss("The caller's connection had closed, and other edits were waiting.")
        else:
            secs = secs + 1 if holds_up and connection.transport is None else 0
            asyncio.get_running_loop().call_later(1, self._give_way_if_deserted, token, question, connection, secs)

    def _resume(self, request: Request, answers: Json) -> _Conversation:
        token = request.text("requestState")
        conversation = self._parked.get(token)
        if conversation is None or conversation.subject != _subject(request):
            advice = "If its question has expired, the tool was told `cancel`: check the scene before calling it again."
            raise RpcError(INVALID_PARAMS, f"No such request is waiting with this `requestState`. {advice}")
        question, first = conversation.question, conversation.request
        assert question is not None
        answer_from(answers, question)
        del self._parked[token]
        question.job_not_before = time.monotonic() + JOB_AFTER_SECS
        first.notify, first.meta, first.log_level = request.notify, request.meta, request.log_level
        return conversation


class _Conversation:
    def __init__(self, request: Request, handler: Handler, given_in_advance: Json) -> None:
        self.request = request
        self.subject = _subject(request)
        self.question: Question | None = None
        self.is_over = False
        self._given_in_advance = given_in_advance
        self._stirred = asyncio.Event()
        request.caller.on_question = self._on_question
        self.work = asyncio.ensure_future(handler(request))
        self.work.add_done_callback(self._on_done)

    async def next_question(self) -> Question | None:
        """Return None once the work has ended."""
        try:
            while not self.work.done():
                if self.question is not None and self.question.is_open:
                    return self.question
                self._stirred.clear()
                await self._stirred.wait()
        except asyncio.CancelledError:
            self.is_over = True
            self.work.cancel()
            raise
        return None

    def _on_question(self, question: Question) -> None:
        if question.asked.name is not None:
            with suppress(BusError):  # The user is asked after all.
                answer_from(self._given_in_advance, question)
            self._given_in_advance.pop(question.asked.name, None)
        if not self.is_over and question.call.waiters:
            self.question = question
            self._stirred.set()
        else:
            _unattended(self.request.declares(TASKS), question)

    def _on_done(self, work: asyncio.Future[Json]) -> None:
        self.request.caller.on_question = functools.partial(_unattended, self.request.declares(TASKS))
        self._stirred.set()
        if not work.cancelled():
            work.exception()  # Its client may never come back for it.


def _unattended(follows_tasks: bool, question: Question) -> None:
    if not (follows_tasks and question.call.record.job):  # Otherwise `tasks/get` shows it.
        question.dismiss("The caller is no longer waiting.")


def answers_in(request: Request) -> Json:
    answers = request.params.get("inputResponses", {})
    if not isinstance(answers, dict):
        raise RpcError(INVALID_PARAMS, "`inputResponses` must be an object.")
    return answers


def answer_from(answers: Json, question: Question) -> None:
    """Answers to other questions are ignored."""
    if _key(question) in answers:
        question.answer(answers[_key(question)])


def input_requests(question: Question) -> Json:
    return {_key(question): _request_for(question)}


def _key(question: Question) -> str:
    return question.asked.name or f"{question.call.record.id}.{question.asked.id}"


def _request_for(question: Question) -> Json:
    params = {"message": question.asked.message, "requestedSchema": question.asked.schema}
    return {"method": "elicitation/create", "params": params}


def _subject(request: Request) -> tuple[Any, ...]:
    """What a later round must share with the first. Its arguments are not read again."""
    caller, params = request.caller, request.params
    return request.method, params.get("name"), params.get("uri"), caller.principal, caller.agent_id
