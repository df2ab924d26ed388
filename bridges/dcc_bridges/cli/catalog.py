"""The commands that show hosts, and find and load their tools."""

import json
import shlex
import shutil
import textwrap
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

import typer

from dcc_bridges.cli.invocation import DccType, InstanceId, Invocation, Json, given
from dcc_bridges.cli.tables import show_table
from dcc_bridges.cli.terminal import complain, outline, printable, say, styled, verdict, warn
from dcc_bus.errors import BusError

NO_HOSTS = "No application is connected. Run `dcc-mcp-cli setup` once, and then open it."


def list_instances(ctx: typer.Context, dcc_type: DccType = None, instance_id: InstanceId = None) -> None:
    """List the connected applications.

    \b
    dcc-mcp-cli list --dcc-type blender
    """
    run: Invocation = ctx.obj
    query = urlencode(given(dcc_type=dcc_type, instance_id=instance_id))
    run.finish(run.ask("GET", f"/v1/instances?{query}"), _show_instances)


def search(
    ctx: typer.Context,
    words: Annotated[list[str] | None, typer.Argument(help="What you want done, in your own words.")] = None,
    query: Annotated[str | None, typer.Option("--query", "-q", help="The same, as one option.")] = None,
    dcc_type: DccType = None,
    instance_id: InstanceId = None,
    kind: Annotated[Literal["tool", "skill", "all"], typer.Option(help="What to look for.")] = "tool",
    tags: Annotated[list[str] | None, typer.Option("--tag", help="Only with this tag. May be repeated.")] = None,
    exclude_tags: Annotated[list[str] | None, typer.Option("--exclude-tag", help="Not with this tag.")] = None,
    loaded_only: Annotated[bool, typer.Option("--loaded-only", help="Only skills that are loaded.")] = False,
    mode: Annotated[Literal["fuzzy", "exact", "hybrid"], typer.Option(help="How to match.")] = "fuzzy",
    limit: Annotated[int, typer.Option(min=1, max=100, help="How many hits to show.")] = 10,
    offset: Annotated[int, typer.Option(min=0, help="How many hits to skip.")] = 0,
) -> None:
    """Find tools by what they do.

    \b
    dcc-mcp-cli search create a sphere
    dcc-mcp-cli search -q "bake textures" --dcc-type maya --limit 3
    """
    run: Invocation = ctx.obj
    body = given(dcc_type=dcc_type, instance_id=instance_id, tags=tags, exclude_tags=exclude_tags)
    body |= {"kind": kind, "loaded_only": loaded_only, "mode": mode, "limit": limit, "offset": offset}
    text = " ".join(filter(None, [query, *(words or ())]))
    run.finish(run.ask("POST", "/v1/search", body | {"query": text}), _show_hits)


def describe(
    ctx: typer.Context,
    name: Annotated[str, typer.Argument(metavar="SLUG", help="A tool's slug or name.")],
    skill: Annotated[bool, typer.Option("--skill", help="The name is a skill's.")] = False,
    dcc_type: DccType = None,
    instance_id: InstanceId = None,
) -> None:
    """Show what a tool does and which arguments it takes.

    \b
    dcc-mcp-cli describe create_sphere
    """
    run: Invocation = ctx.obj
    body = given(dcc_type=dcc_type, instance_id=instance_id) | {"skill_name" if skill else "tool_slug": name}
    run.finish(run.ask("POST", "/v1/describe", body), _show_skill if skill else _show_tool)


def load_skill(
    ctx: typer.Context,
    skill_name: Annotated[str, typer.Argument(metavar="SKILL", help="The skill's name.")],
    group: Annotated[str | None, typer.Option(help="Activate only this group of its tools.")] = None,
    dcc_type: DccType = None,
    instance_id: InstanceId = None,
) -> None:
    """Load a skill and list its tools. `call` loads most skills by itself.

    \b
    dcc-mcp-cli load-skill my-rigging --dcc-type maya
    """
    run: Invocation = ctx.obj
    body = given(skill_name=skill_name, tool_group=group, dcc_type=dcc_type, instance_id=instance_id)
    run.finish(run.ask("POST", "/v1/load_skill", body), _show_loaded)


def reload_skills(ctx: typer.Context, dcc_type: DccType = None, instance_id: InstanceId = None) -> None:
    """Have applications read their skill folders again.

    \b
    dcc-mcp-cli reload-skills --dcc-type maya
    """
    run: Invocation = ctx.obj
    answer = run.ask("POST", "/v1/reload_skills", given(dcc_type=dcc_type, instance_id=instance_id))
    if not answer["instances"]:
        raise BusError("not-found", NO_HOSTS)
    run.finish(answer, show_reloaded, answer["success"])


def _show_instances(answer: Json) -> None:
    def status(row: Json) -> str:
        busy = row.get("busy")
        return f"busy: {busy['tool'] or 'its user'}, {busy['seconds']:.0f} s" if busy else str(row["status"])

    rows = answer["instances"]
    if not rows:
        say(NO_HOSTS)
        return
    show_table(
        ("Instance", "Application", "Status", "Scene", "Name", "PID"),
        [
            (
                row["instance_short"],
                f"{row['dcc_type']} {row['version'] or ''}",
                status(row),
                row["scene"] or "-",
                row["display_name"] or "-",
                row["pid"],
            )
            for row in rows
        ],
    )
    for row in rows:
        warn(*row.get("skill_problems", ()))
        if row.get("host_code_outdated"):
            cure = "Run `dcc-mcp-cli setup`, and restart it when it suits you."
            warn(f"{row['display_id']} runs the older host code {row['core_version']}. {cure}")


def _show_hits(answer: Json) -> None:
    tools, skills = answer.get("tools", answer), answer.get("skills")
    if skills:
        show_table(("Skill", "Description"), [(skill["name"], skill["description"]) for skill in skills])
    if hits := tools.get("hits"):
        _show_tools(hits)
        step = f"dcc-mcp-cli describe {shlex.quote(hits[0]['tool_slug'])}"
        say(styled(f"\n{len(hits)} of {tools['total']}. Next: {step}", dim=True))
    elif not skills:
        say(NO_HOSTS if "hint" in answer else "Nothing matches. Try other words, or fewer filters.")


def _show_tools(tools: list[Json]) -> None:
    """A slug is too long to share a line with its summary."""
    width = max(shutil.get_terminal_size().columns, 40)
    for tool in tools:
        say(styled(tool["tool_slug"], fg="cyan"))
        say(textwrap.fill(printable(tool["summary"]), width, initial_indent="    ", subsequent_indent="    "))


def _show_tool(answer: Json) -> None:
    tool, slug = answer["tool"], answer["record"]["tool_slug"]
    hints, schema = tool.get("annotations", {}), tool["inputSchema"]
    traits = {
        "read-only": hints.get("readOnlyHint"),
        "destructive": hints.get("destructiveHint"),
        "runs as a job": tool["_meta"]["dcc"].get("execution") == "async",
    }
    say(f"{styled(slug, bold=True)}  {styled(', '.join(name for name in traits if traits[name]), fg='yellow')}")
    say(printable(tool["description"].strip()) + "\n")
    required = schema.get("required", [])
    fields = {name: rule if isinstance(rule, dict) else {} for name, rule in schema.get("properties", {}).items()}
    if fields:
        show_table(
            ("Argument", "Type", "Default", "Description"),
            [
                (name, _type_of(rule), "required" if name in required else _default_of(rule), rule.get("description"))
                for name, rule in fields.items()
            ],
        )
    example = json.dumps({name: fields.get(name, {}).get("default", "...") for name in required})
    arguments = f" --json {shlex.quote(example)}" if required else ""
    say(styled(("\n" if fields else "") + f"Next: dcc-mcp-cli call {shlex.quote(slug)}{arguments}", dim=True))


def _type_of(rule: Any) -> str:
    if not isinstance(rule, dict):
        return "any"
    if "enum" in rule:
        return " | ".join(map(str, rule["enum"]))
    if choices := rule.get("anyOf") or rule.get("oneOf"):
        return " | ".join(map(_type_of, choices))
    kind = rule.get("type", "any")
    if kind == "array":
        size = rule.get("minItems", "") if rule.get("minItems") == rule.get("maxItems") else ""
        return f"{_type_of(rule.get('items'))}[{size}]"
    return " | ".join(kind) if isinstance(kind, list) else str(kind)


def _default_of(rule: Json) -> str:
    return json.dumps(rule["default"], ensure_ascii=False) if "default" in rule else ""


def _show_skill(answer: Json) -> None:
    say(f"{styled(answer['name'], bold=True)}\n{printable(answer['description'])}\n")
    _show_tools(answer["tools"])
    say("\n" + printable(answer["instructions"].strip()))
    outline("\n".join(answer["documents"]), indent="")
    warn(*answer["problems"])
    _show_missing(answer)


def _show_missing(answer: Json) -> None:
    missing = answer.get("missing", ())
    warn(*[f"The host lacks the {each['kind']} {each['name']}. {each['guidance']}" for each in missing])


def _show_loaded(answer: Json) -> None:
    verdict(True, f"Loaded {answer['skill_name']}", f"{answer['dcc_type']} {answer['instance_short']}")
    outline("\n".join(answer["new_tool_slugs"]))
    _show_missing(answer)


def show_reloaded(answer: Json) -> None:
    for row in answer["instances"]:
        host = f"{row['dcc_type']} {row['instance_id'][:8]}"
        if row["ok"]:
            verdict(True, f"Read the skills of {host}", f"{row['skill_count']} found")
            warn(*row["skill_problems"])
        else:
            complain({"message": f"{host}: {row['error']['message']}"})
