"""Turns a request for a tool into what its host is sent, or refuses it. Every call passes through `plan`."""

from __future__ import annotations

import msgspec

from dcc_bus import wire
from dcc_bus.errors import BusError
from dcc_nodes import masking
from dcc_nodes.gateway.access.policy import Policy
from dcc_nodes.gateway.calls import arguments
from dcc_nodes.gateway.calls.own_tools import UNDO
from dcc_nodes.gateway.calls.queue import Call
from dcc_nodes.gateway.hosts.instance import Instance
from dcc_nodes.gateway.record import Lane, Origin, Record, Step
from dcc_nodes.gateway.requests import Json
from dcc_skills.model import Tool

ENVELOPE_BYTES = 1 << 20  # Room in a message for all that surrounds the arguments.


class Plan(msgspec.Struct, gc=False):
    tool: Tool
    method: str
    lane: Lane
    params: Json
    size: int
    step: Step


def plan(host: Instance, tool: Tool, given: Json, origin: Origin, policy: Policy) -> Plan:
    toolset, read_only = host.toolset, tool.read_only
    assert toolset is not None
    if origin.grant is not None:
        policy.check_grant(origin.grant, "call", host.dcc, tool, edits=not read_only)
    reason = policy.hides_tool(host, tool) or ("read-only" if policy.read_only and not read_only else None)
    if reason is not None:
        raise policy.denial(reason, "call", host.dcc, tool.skill, host.slug(tool.name))
    checked = arguments.validate(tool, given)
    _load(host, tool)
    packed = arguments.pack(checked)
    check_size(len(packed))
    stored, intact = masking.storable(checked, len(packed))
    poll_tool = toolset.poll_tool(tool) if tool.on_success else None
    step = Step(
        tool.name,
        tool.skill,
        stored,
        intact,
        tool.input_schema is not None,
        tool.on_success,
        tool.on_failure,
        poll_tool,
    )
    if len(packed) > masking.MAX_SEARCHED_BYTES:
        step.secrecy = "unsearched"
    if tool is UNDO:
        return Plan(tool, "undo", "edit", _undo_params(host, checked, origin), 0, step)
    if tool.served_by:
        if tool.served_by == "ui_control":
            step.arguments, step.is_ui_control = masking.excerpt(masking.without_input(checked)), True
        elif tool.served_by == "workflow":
            step.arguments = masking.excerpt(masking.without_steps(checked))
            step.search(checked)
        params: Json = {"served_by": tool.served_by, "name": tool.short_name, "arguments": checked}
        return Plan(tool, "serve", "read" if read_only else "edit", params, len(packed), step)
    affinity = tool.affinity if tool.in_process else "any"
    lane: Lane = "worker" if affinity == "any" else "read" if read_only else "edit"
    params = {
        "tool": tool.name,
        "folder": host.folders[tool.skill],
        "script": tool.script,
        "arguments": msgspec.Raw(packed),
        "affinity": affinity,
        "undoable": lane == "edit",
        "caller": origin.identity,
    }
    if policy.disabled_scripts or host.hello.disabled_scripts:
        params["scripts_off"] = True
    if tool.guard:
        params["guard"] = tool.guard
    if not tool.in_process:
        params |= {"subprocess": True, "instance_id": host.id}
    elif tool.program:
        params["program"] = tool.program
    elif tool.script is None:
        params["name"] = tool.short_name
    return Plan(tool, "run", lane, params, len(packed), step)


def _undo_params(host: Instance, checked: Json, origin: Origin) -> Json:
    params = {"tool": UNDO.name, "steps": int(checked.get("steps", 1)), "caller": origin.identity}
    if "request_id" in checked:
        if params["steps"] != 1:
            raise BusError("bad-request", "A `request_id` names one step. Undo them one at a time, the latest first.")
        # A host that does not know `own_call` then finds no step.
        return params | {"caller": "", "own_call": checked["request_id"], "agent": origin.agent}
    if host.hello.undo and not origin.is_distinct:
        raise BusError(
            "bad-request",
            "Nothing was undone, since nothing tells your edits from another caller's. Call `undo` again with the "
            'arguments {"request_id": "ID"}. ID is the `request_id` in the result of your edit, not of this call.',
        )
    return params


def check_size(size: int) -> None:
    if size > wire.MAX_BODY_BYTES - ENVELOPE_BYTES:
        limit = wire.MAX_BODY_BYTES >> 20
        raise BusError("too-large", f"The arguments pack to {size >> 20} MiB, over the limit of {limit}. Pass a file.")


def _load(host: Instance, tool: Tool) -> None:
    assert host.toolset is not None
    if tool.skill not in host.loaded:
        skill = host.toolset.skills[tool.skill]
        if not skill.implicit_invocation:
            raise BusError("skill-not-loaded", f"The skill {skill.name} must be loaded first. Call load_skill for it.")
        host.activate(skill, every_group=False)
        host.loaded_quietly = True
    if tool.group is not None and tool.group not in host.loaded[tool.skill]:
        host.loaded[tool.skill].add(tool.group)
        host.loaded_quietly = True


def can_plan_later(record: Record) -> bool:
    """After a restart only the stored arguments are left, and masking or bounding may have changed them."""
    return record.method == "run" and record.steps[0].intact


def can_plan_again(call: Call) -> bool:
    return can_plan_later(call.record) or (call.record.method == "run" and call.params is not None)


def plan_again(call: Call, host: Instance, policy: Policy) -> None:
    """Aim a job at a host afresh, under today's policy and skill files."""
    record, step = call.record, call.record.steps[0]
    tool = host.toolset.tools.get(step.tool) if host.toolset else None
    if tool is None:
        raise BusError("unknown-slug", f"The host {host.target.display_id} no longer has the tool {step.tool}.")
    given = (
        msgspec.json.decode(step.arguments) if call.params is None else msgspec.msgpack.decode(call.params["arguments"])
    )
    planned = plan(host, tool, given, record.origin, policy)
    call.host, call.params, call.size, call.paused = host, planned.params, planned.size, False
    record.target, record.lane = host.target, planned.lane
