"""The `call` command."""

import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from dcc_bridges.cli.invocation import DccType, InstanceId, Invocation, Json, given, refuse_misuse, seconds_option
from dcc_bridges.cli.pictures import save_pictures
from dcc_bridges.cli.results import show_result, succeeded
from dcc_bridges.json_text import loads
from dcc_bus.errors import UNKNOWN, BusError

MCP_TOOLS = ("search", "describe", "load_skill", "call")


def call(
    ctx: typer.Context,
    slug: Annotated[str | None, typer.Argument(help="A tool's slug, or its name if only one host has it.")] = None,
    json_text: Annotated[str | None, typer.Option("--json", metavar="OBJECT", help="The tool's arguments.")] = None,
    json_file: Annotated[str | None, typer.Option(metavar="PATH", help="The same from a file; - is stdin.")] = None,
    meta_json: Annotated[str | None, typer.Option(metavar="OBJECT", help="The request's `meta`.")] = None,
    dcc_type: DccType = None,
    instance_id: InstanceId = None,
    request_id: Annotated[
        str | None, typer.Option(metavar="ID", help="A repeat with this id gets the first result, and runs nothing.")
    ] = None,
    timeout_secs: Annotated[float | None, seconds_option("The time that the tool may take.")] = None,
    as_job: Annotated[bool, typer.Option("--async", help="Run it as a job, and print the job's id.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Follow the job to its end, and print its result.")] = False,
    wait_timeout_secs: Annotated[float, seconds_option("When --wait gives up. The job goes on.")] = 600,
    batch: Annotated[bool, typer.Option("--batch", help="The JSON is a list of calls, to run in order.")] = False,
    atomic: Annotated[bool, typer.Option("--atomic", help="Roll the batch back if a call fails.")] = False,
    image_dir: Annotated[str, typer.Option(metavar="FOLDER", help="Where a result's pictures are saved.")] = ".",
) -> None:
    """Run a tool.

    \b
    dcc-mcp-cli call create_sphere --json '{"radius": 2}'
    dcc-mcp-cli call render_image --dcc-type blender --async --wait
    dcc-mcp-cli call --batch --atomic --json-file steps.json
    """
    run: Invocation = ctx.obj
    refuse_misuse(
        ctx,
        (batch == (slug is not None), "give either a tool's slug or --batch"),
        (atomic and not batch, "--atomic needs --batch"),
    )
    content, source = json_option(ctx, json_text, json_file)
    target = given(dcc_type=dcc_type, instance_id=instance_id)
    if batch:
        body = _batch(content, target, source) | ({"atomic": True} if atomic else {})
    else:
        body = {"tool_slug": slug, "arguments": json_object(content, source), **target}
    from_option = json_object(_parse(meta_json or "{}", "--meta-json"), "--meta-json")
    meta = json_object(body.get("meta") or {}, "`meta`") | from_option
    meta |= given(request_id=request_id, timeout_secs=timeout_secs) | ({"dcc.async": True} if as_job else {})
    body["meta"] = meta = _in_session(meta, run.agent_session_id)

    began = time.monotonic()
    response = _send(run, body)
    if wait:
        from dcc_bridges.cli.waiting import Waiter

        response = Waiter(run, meta, began, wait_timeout_secs).follow(response)
    save_pictures(response, Path(image_dir).expanduser())
    run.finish(response, show_result, succeeded(response))


def json_option(ctx: typer.Context, text: str | None, file: str | None) -> tuple[Any, str]:
    """Return the value of --json or --json-file, and what to call it in an error."""
    if file is None:
        return _parse("{}" if text is None else text, "--json"), "--json"
    if text is not None:
        raise typer.BadParameter("give either --json or --json-file", ctx)
    return _read(file, f"--json-file {file}"), f"--json-file {file}"


def _read(path: str, source: str) -> Any:
    from dcc_nodes.limits import MAX_REQUEST_BYTES

    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb") as file:
            content = file.read(MAX_REQUEST_BYTES + 1)
    except OSError as error:
        raise BusError("bad-request", f"{source} cannot be read: {error.strerror}.") from None
    if len(content) > MAX_REQUEST_BYTES:
        raise BusError("too-large", f"{source} has over {MAX_REQUEST_BYTES >> 20} MiB. Give the tool a file's path.")
    return _parse(content, source)


def _parse(text: str | bytes, source: str) -> Any:
    try:
        return loads(text.encode(errors="surrogatepass") if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        advice = " If the shell takes the quotes away, use --json-file." if source == "--json" else ""
        raise BusError("bad-request", f"{source} is not valid JSON: {error}.{advice}") from None


def json_object(value: Any, source: str) -> Json:
    if not isinstance(value, dict):
        raise BusError("bad-request", f'{source} must be a JSON object, such as {{"name": "value"}}.')
    return value


def _batch(content: Any, target: Json, source: str) -> Json:
    body = content if isinstance(content, dict) else {"calls": content}
    if not isinstance(body.get("calls"), list):
        example = '[{"tool_slug": "create_sphere", "arguments": {}}]'
        raise BusError("bad-request", f"With --batch, {source} must be a list of calls, such as {example}.")
    return body | {"calls": [target | json_object(item, "Each call of a batch") for item in body["calls"]]}


def _in_session(meta: Json, session_id: str | None) -> Json:
    if not session_id:
        return meta
    context = json_object(meta.get("agent_context", {}), "`agent_context`")
    if context.get("session_id", session_id) != session_id:
        raise BusError("bad-request", "--agent-session-id and the session_id in `meta` differ. Give one of them.")
    return meta | {"agent_context": context | {"session_id": session_id}}


def _send(run: Invocation, body: Json) -> Json:
    gateway = run.gateway
    ids = given(request_id=body["meta"].get("request_id"))
    message = "Interrupted. A call that was still waiting will not run; a tool that had started goes on."
    run.interruption = BusError("interrupted", message, UNKNOWN, **ids)
    try:
        return gateway.while_alive(lambda: _route(run, body), runs_a_tool=True)
    except BusError as error:
        error.details = ids | error.details
        raise


def _route(run: Invocation, body: Json) -> Json:
    is_batch = "calls" in body
    rest_only = is_batch or "dcc_type" in body or "instance_id" in body or run.transport == "rest"
    is_mcp_tool = body.get("tool_slug") in MCP_TOOLS
    if rest_only or run.transport == "auto":
        try:
            return run.gateway.request("POST", "/v1/call_batch" if is_batch else "/v1/call", body, timeout=None)
        except BusError as error:
            if rest_only or error.kind != "unknown-slug" or not is_mcp_tool:
                raise
    from dcc_bridges.cli.mcp_client import McpClient

    with McpClient(run.gateway) as client:  # With no session, so that it shares request ids and undo with REST.
        if body["tool_slug"] == "call":
            return client.call_tool("call", {"meta": body["meta"]} | body["arguments"])
        return client.call_tool(body["tool_slug"], body["arguments"]) if is_mcp_tool else client.call_tool("call", body)
