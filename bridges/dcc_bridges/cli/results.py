"""Reads the answer to a call: whether it went well, and how to show it to a person."""

import json
import shlex
from typing import Any

from dcc_bridges.cli.invocation import Json
from dcc_bridges.cli.terminal import complain, outline, say, styled, verdict


def succeeded(response: Json) -> bool:
    output = as_object(response.get("output"))
    return response.get("success") is not False and output.get("success") is not False and not output.get("isError")


def is_batch(response: Json) -> bool:
    return "results" in response and "output" not in response


def as_object(value: Any) -> Json:
    """A tool may return anything."""
    return value if isinstance(value, dict) else {}


def core_job_id(response: Json) -> str | None:
    """REST names the job's owner, and MCP the step that follows it."""
    output = as_object(response.get("output"))
    next_tool = as_object(as_object(output.get("next_step")).get("arguments")).get("tool_slug")
    return output.get("job_id") if output.get("job_id_owner") == "core" or next_tool == "jobs_get_status" else None


def job_command(tool: str, job_id: str) -> str:
    return f"dcc-mcp-cli call {shlex.quote(tool)} --json {shlex.quote(json.dumps({'job_id': job_id}))}"


def show_result(response: Json) -> None:
    if is_batch(response):
        _show_batch(response)
    elif as_object(response.get("job")).get("batch"):
        _show_batch(response["output"])
    elif "error" in response:
        complain(response["error"])
    elif job_id := core_job_id(response):
        verdict(True, f"Job {job_id} is {response['output'].get('status')}", response.get("slug", ""))
        say(styled(f"  Follow it: {job_command('jobs_get_status', job_id)}", dim=True))
    else:
        _show_output(response)


def _show_output(response: Json) -> None:
    ok, output = succeeded(response), response.get("output", response)
    output = as_object(output).get("structuredContent", output)
    if response.get("stdout"):
        outline(response["stdout"], indent="", err=not ok)
    message = as_object(output).get("message") or ("Done" if ok else "The tool failed")
    verdict(ok, message, response.get("slug", ""), err=not ok)
    if isinstance(output, dict):
        rest = {key: value for key, value in output.items() if key not in ("success", "message") and value is not None}
        output = rest.get("context") if list(rest) == ["context"] else rest
    if output not in (None, {}):
        outline(output, err=not ok)


def _show_batch(response: Json) -> None:
    for item in response["results"]:
        if "result" in item:
            show_result(item["result"])
        else:
            verdict(False, item["error"]["error"]["message"], item.get("tool_slug", ""), err=True)
    if "rollback" in response:
        outline({"rollback": response["rollback"]}, indent="", err=True)
