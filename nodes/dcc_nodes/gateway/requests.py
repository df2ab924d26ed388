"""What callers send, whichever edge they come through, and who they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from dcc_bus.errors import BusError
from dcc_nodes import limits
from dcc_nodes.gateway.access.grants import OWNER, Grant

if TYPE_CHECKING:
    from dcc_nodes.gateway.calls.questions import Question

MAX_URI_CHARS = 2000

Json = dict[str, Any]
Uri = Annotated[str, Meta(max_length=MAX_URI_CHARS)]
Parsed = TypeVar("Parsed", bound=Struct)
Name = Annotated[str, Meta(min_length=1, max_length=limits.MAX_ID_CHARS)]
Seconds = Annotated[float, Meta(gt=0, le=limits.MAX_TIMEOUT_SECS)]


class Caller(Struct, eq=False):
    via: str  # "mcp", "rest" or "bus".
    client: object  # Whose turn a call takes in a host's queue, if no agent or session is named.
    principal: str = "owner"
    request_id: str | None = None  # These three come from headers; a request's own `meta` wins.
    agent_id: str | None = None
    session_id: str | None = None
    traceparent: str | None = None  # The W3C trace that the call continues, as the caller wrote it.
    instance_id: str | None = None  # The only host that this caller may reach.
    dcc: str | None = None  # The only application.
    stated_target: object = None  # How it named its tools, if an edge has put slugs in their place.
    link: str | None = None  # Tells apart, for undo, clients that chose no id. Empty if nothing does.
    secrets: tuple[str, ...] = ()  # Values that the audit must not show, under whatever name they are passed.
    on_progress: Callable[[Json], None] | None = None
    on_log: Callable[[str, str], None] | None = None  # Takes a level and a message.
    on_question: Callable[[Question], None] | None = None  # Must see to it that only the user answers.
    job_after_secs: float | None = None  # When a call that is still going becomes a job.
    interrupts: bool = False  # Whether leaving also cancels a tool that has started, and not just a waiting call.
    grant: Grant = OWNER  # Its principal is the one above.
    base_url: str | None = None  # How it reached the gateway, if not over loopback.
    record: Any = None  # Of its latest call, for an edge to name the trace.
    is_private: bool = False  # Whether its answer has a private result of some other call than that one.


class AgentContext(Struct, frozen=True):
    agent_id: Name | None = None
    session_id: Name | None = None


class JobOptions(Struct, frozen=True):
    is_async: bool = field(default=False, name="async")
    wait_for_terminal: bool = False
    parent_job_id: Name | None = None


class CallMeta(Struct, frozen=True):
    request_id: Name | None = None
    idempotency_key: Name | None = None  # Another name for `request_id`.
    timeout_secs: Seconds | None = None
    agent_context: AgentContext = AgentContext()
    dcc: JobOptions = JobOptions()
    is_async: bool = field(default=False, name="dcc.async")
    wait_for_terminal: bool = field(default=False, name="dcc.wait_for_terminal")


NO_META = CallMeta()


class Selector(Struct, kw_only=True):
    instance_id: Name | None = None
    dcc_type: Name | None = None
    dcc: Name | None = None  # Another name for `dcc_type`.


# Unknown fields are refused: an argument put beside `tool_slug` would be dropped, and the tool run with its default.
class CallRequest(Selector, kw_only=True, forbid_unknown_fields=True):
    tool_slug: Name
    arguments: Json | str | None = None
    params: Json | str | None = None  # Another name for `arguments`.
    meta: CallMeta | None = None
    id: str | int | None = None  # Echoed in a batch's results.


class BatchRequest(Struct, forbid_unknown_fields=True):
    calls: Annotated[list[CallRequest], Meta(min_length=1, max_length=limits.MAX_BATCH_CALLS)]
    stop_on_error: bool = False
    atomic: bool = False
    meta: CallMeta | None = None


class SearchRequest(Selector, kw_only=True):
    query: str = ""
    kind: Literal["tool", "skill", "all"] = "tool"
    or_queries: Annotated[list[str], Meta(max_length=10)] = []
    dcc_types: list[str] = []
    tags: list[str] = []
    tags_any: list[str] = []
    exclude_tags: list[str] = []
    loaded_only: bool = False
    scene_hint: str | None = None
    skill_hint: str | None = None
    min_score: float | None = None
    limit: Annotated[int, Meta(ge=1)] = 25
    offset: Annotated[int, Meta(ge=0, le=100_000)] = 0
    mode: Literal["fuzzy", "exact", "hybrid"] = "fuzzy"


class DescribeRequest(Selector, kw_only=True):
    tool_slug: Name | None = None
    skill_name: Name | None = None


class SkillRequest(Selector, kw_only=True):
    skill_name: Name | None = None
    skill_names: Annotated[list[Name], Meta(max_length=1000)] = []
    tool_group: Name | None = None
    group_name: Name | None = None  # Another name for `tool_group`.
    group_action: Literal["activate", "deactivate"] = "activate"
    activate_groups: bool = True


class ResourceRequest(Selector, kw_only=True):
    uri: Uri


class PromptRequest(Selector, kw_only=True):
    name: Annotated[str, Meta(max_length=MAX_URI_CHARS)]
    arguments: Json | None = None


class CompletionRequest(Selector, kw_only=True):
    class Reference(Struct):
        type: Literal["ref/prompt", "ref/resource"]
        name: str = ""
        uri: Uri = ""

    class Argument(Struct):
        name: str
        value: str = ""

    ref: Reference
    argument: Argument


class LaunchRequest(Struct, forbid_unknown_fields=True):
    """What the caller means to launch, for policy and audit. The gateway runs none of it."""

    dcc_type: Name
    project: str
    executable: str
    meta: CallMeta | None = None


class StopRequest(Selector, kw_only=True, forbid_unknown_fields=True):
    operation_id: Name | None = None
    expected_owner: Name | None = None
    expected_session: Name | None = None
    force: bool = False
    meta: CallMeta | None = None


class JobRequest(Struct):
    job_id: Name
    include_result: bool = True


def parse(params: Any, shape: type[Parsed], strict: bool = True) -> Parsed:
    """`strict=False` reads numbers and booleans from text, as a query string needs."""
    try:
        return msgspec.convert(params, shape, strict=strict)
    except msgspec.ValidationError as error:
        message = f"{str(error)[:300]}."
        if "unknown field" in message or "missing required" in message:
            nested = "$.calls[" in message
            fields = (CallRequest if nested else shape).__struct_encode_fields__
            message += f" The fields are {', '.join(fields)}."
            if "arguments" in fields:
                message += " A tool's own arguments go inside `arguments`."
        raise BusError("bad-request", message) from None
