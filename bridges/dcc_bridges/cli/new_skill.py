"""`skill new` writes a small skill that works, for an author to change. `skill test` runs its tests."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from dcc_bridges.cli import terminal
from dcc_bridges.cli.invocation import Json
from dcc_bus.errors import BusError
from dcc_bus.home import home_dir

skill = typer.Typer(name="skill", help="Write skills.", add_completion=False, no_args_is_help=True)

_FILES = {
    "SKILL.md": """\
---
name: "{name}"
description: Greets someone. Replace this with what the skill does, and when an agent should use it.
metadata:
  dcc-mcp:
    dcc: "{dcc}"
    version: 0.1.0
    tools: tools.yaml
---

# {name}

Write here what an agent must know to use these tools well.
""",
    "tools.yaml": """\
tools:
  # Runs scripts/greet.py, whose `main` gives the description and the arguments.
  - name: greet
    read_only: true # Remove this from a tool that changes anything, so that it gets an undo step.
""",
    "scripts/greet.py": '''\
from dcc_mcp_core.skill import skill_success


def main(name: str = "world"):
    """Greet someone by name.

    Args:
        name: Whom to greet.
    """
    return skill_success(f"Hello, {{name}}!", name=name)
''',
    "tests/test_{module}.py": """\
from pathlib import Path


def test_greet(skill_host):
    host = skill_host(Path(__file__).parents[1], app="{dcc}")

    assert host.call("greet", name="Ada")["message"] == "Hello, Ada!"
""",
}


@skill.command()
def new(
    ctx: typer.Context,
    name: Annotated[str, typer.Argument(help="Lower-case letters and digits, with hyphens between words.")],
    dcc: Annotated[str, typer.Option("--dcc", "--dcc-type", help="Its application; python means all.")] = "python",
    parent: Annotated[Path, typer.Option("--dir", file_okay=False, help="The folder to make it in.")] = Path(),
) -> None:
    """Make a skill with one tool and a test."""
    from dcc_skills.lint import MAX_NAME, SKILL_NAME

    dcc = dcc.lower()
    if not SKILL_NAME.fullmatch(name) or len(name) > MAX_NAME:
        raise typer.BadParameter(f"a name is like `set-dress`, in up to {MAX_NAME} characters", param_hint="NAME")
    if not re.fullmatch(r"[a-z0-9_-]{1,32}", dcc):
        raise typer.BadParameter("an application's name is up to 32 letters, digits, '-' or '_'", param_hint="--dcc")
    folder = parent.absolute() / name
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        raise BusError("bad-request", f"{folder} exists already, and was left as it is.") from None
    facts = {"name": name, "dcc": dcc, "module": name.replace("-", "_")}
    files = {file.format_map(facts): text.format_map(facts) for file, text in _FILES.items()}
    for file, text in files.items():
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(text, encoding="utf-8")
    ctx.obj.finish({"success": True, "path": str(folder), "files": list(files)}, _show)


@skill.command()
def test(folder: Annotated[Path, typer.Argument(exists=True, help="A skill, or a folder of skills.")] = Path()) -> None:
    """Run a skill's tests with pytest, in the Python that has this package."""
    raise typer.Exit(1 if subprocess.call([sys.executable, "-P", "-m", "pytest", str(folder.absolute())]) else 0)


def _show(made: Json) -> None:
    terminal.verdict(True, f"Made {made['path']}", ", ".join(made["files"]))
    terminal.say("Check it with `dcc-mcp-cli lint` and `dcc-mcp-cli skill test`.")
    terminal.say(f"To use it, move it into {home_dir() / '<dcc>' / 'skills'}, or name it in DCC_MCP_SKILL_PATHS.")
