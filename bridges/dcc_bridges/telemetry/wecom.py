"""Events as messages of a WeCom group robot. They are plain text, so nothing in one is read as Markdown."""

from __future__ import annotations

import time
from collections import deque

import msgspec

from dcc_bridges.telemetry.destinations import TEMPLATE_FIELDS, Config, MessageTemplate
from dcc_bridges.telemetry.outbox import Send, Undelivered
from dcc_bridges.telemetry.webhook import Poster
from dcc_nodes.gateway.requests import Json

# WeCom's limits.
MAX_CONTENT_BYTES = 2048
MAX_PER_MINUTE = 20


class _Answer(msgspec.Struct):
    errcode: int


def render(template: str, event: Json) -> str:
    def plain(value: object) -> str:
        """A value cannot start a line of its own, nor make a tag: `<@name>` would call a person."""
        return " ".join(str(value).split()).replace("<", "\N{FULLWIDTH LESS-THAN SIGN}")

    facts = event | event["data"]
    values = {name: plain(facts.get(name.replace("-", "_"), "")) for name in TEMPLATE_FIELDS}
    text = MessageTemplate(template).substitute(values).strip() or values["event"]  # An empty one is refused.
    return text.encode()[:MAX_CONTENT_BYTES].decode(errors="ignore")


def connect(config: Config) -> Send:
    poster = Poster(config.url)
    sent_at: deque[float] = deque(maxlen=MAX_PER_MINUTE)

    def send(events: list[Json]) -> None:
        (event,) = events
        if len(sent_at) == MAX_PER_MINUTE and time.monotonic() - sent_at[0] < 60:
            raise Undelivered(f"WeCom takes only {MAX_PER_MINUTE} messages a minute. Choose fewer events.")
        message = {"msgtype": "text", "text": {"content": render(config.template, event)}}
        answer = poster.post(msgspec.json.encode(message), {})
        sent_at.append(time.monotonic())
        try:
            code = msgspec.json.decode(answer, type=_Answer).errcode
        except msgspec.DecodeError:
            raise Undelivered("The answer was not that of a WeCom robot.") from None
        if code:  # A refusal comes with status 200.
            raise Undelivered(f"WeCom refused it with errcode {code}.")

    return send
