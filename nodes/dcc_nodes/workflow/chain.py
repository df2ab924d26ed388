"""`run_chain`: a few calls in a row that pass their context on. It lasts only as long as its call."""

from __future__ import annotations

import re

from msgspec.structs import replace

from dcc_bus.errors import BusError
from dcc_nodes import masking
from dcc_nodes.gateway.calls.path import Calls
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.record import Step
from dcc_nodes.gateway.requests import Caller, CallMeta, CallRequest, Json
from dcc_nodes.host.results import failed, skill_error, skill_success
from dcc_nodes.workflow.expressions import substitute

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


async def run_chain(calls: Calls, host: Instance, given: Json, caller: Caller, own: Step) -> Json:
    """`own` is the chain's call, whose result holds those of all its steps."""
    steps, context, results, stopped_at = given["steps"], dict(given.get("context", {})), [], None
    caller = replace(caller, secrets=masking.secrets_in(context), interrupts=True)

    for index, step in enumerate(steps):
        slug = step["action"] if "." in step["action"] else host.slug(step["action"])
        try:
            arguments = substitute(step.get("params", {}), _PLACEHOLDER, lambda found: context.get(found[1], found[0]))
            request = CallRequest(tool_slug=slug, arguments=arguments, meta=CallMeta(wait_for_terminal=True))
            output = (await calls.call(request, caller))["output"]
        except BusError as error:
            output = skill_error(error.message, error.kind, started=error.started)
        own.is_ui_control |= bool(caller.record and caller.record.steps[0].is_ui_control)
        label = step.get("label") or step["action"]
        results.append({"step": index, "label": label, "success": not failed(output), "output": output})
        if failed(output) and step.get("stop_on_failure", True):
            stopped_at = index
            break
        if not failed(output) and isinstance(output, dict) and isinstance(output.get("context"), dict):
            context.update(output["context"])
    failures = sum(not result["success"] for result in results)
    counts = {"completed_steps": len(results), "total_steps": len(steps), "failed_count": failures}
    facts: Json = {**counts, "aborted_at": stopped_at, "results": results, "accumulated_context": context}
    if stopped_at is None:
        return skill_success(f"Ran {len(steps)} steps, of which {failures} failed.", **facts)
    return skill_error(f"Stopped at {label}: {output.get('message')}", "step_failed", **facts)
