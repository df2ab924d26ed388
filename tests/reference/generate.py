"""Writes docs/commands.md and docs/settings.md from the code. Run it after changing a flag, its help or a variable."""

import dataclasses
import inspect
import re
import tomllib
from collections import Counter
from pathlib import Path

import typer

from dcc_bridges.cli import app as cli
from dcc_bridges.cli import server, updates
from dcc_bridges.daemon.settings import Settings
from dcc_bridges.telemetry import destinations
from dcc_bridges.tunnel import commands as tunnel
from dcc_nodes.host import skill_folders

HERE = Path(__file__).resolve().parent
DOCS = HERE.parent.parent / "docs"
NOTICE = "`python tests/reference/generate.py` writes this page from the code."
SETTINGS = {f"--{field.name.replace('_', '-')}": field for field in dataclasses.fields(Settings)}
VALUES = {"int": "N", "float": "N", "path": "PATH", "file": "FILE", "directory": "FOLDER"}
GROUPS = {
    "Daemon": "[daemon settings](settings.md#daemon)",
    "Policy": "[policy settings](settings.md#policy)",
    "Logs": "[log settings](settings.md#logs)",
}


def _alone(function, variables=None):
    holder = typer.Typer(add_completion=False)
    holder.command()(function)
    command = typer.main.get_command(holder)
    for param in command.params if variables else ():
        param.envvar = param.envvar or f"{variables}_{param.name.upper()}"
    return command


def _below(path, command):
    yield path, command
    for name in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from _below(f"{path} {name}", command.get_command(None, name))


def commands():
    """Every command by its words, the hidden ones too."""
    serving = typer.main.get_command(server.app)
    serving.commands["update"] = typer.main.get_command(updates.update)
    return {
        **dict(_below("dcc-mcp-cli", typer.main.get_command(cli.app))),
        **dict(_below("dcc-mcp-server", serving)),
        "dcc-mcp-tunnel-relay": _alone(tunnel.relay, "DCC_MCP_TUNNEL_RELAY"),
        "dcc-mcp-tunnel-relay mint": _alone(tunnel.mint),
        "dcc-mcp-tunnel-relay revoke": _alone(tunnel.revoke),
        "dcc-mcp-tunnel-agent": _alone(tunnel.agent, "DCC_MCP_TUNNEL_AGENT"),
    }


def other_variables():
    """Those that no flag stands for, by section. Only their meanings are written by hand, in variables.toml."""
    sections = tomllib.loads((HERE / "variables.toml").read_text(encoding="utf-8"))
    context = " ".join(name.upper() for name in skill_folders._CONTEXT if name != "reserved_for")
    sections["Hosts"][context] = "The work that the host was started for, for its metadata and `scene_hint`"
    for kind, facts in destinations.KINDS.items():
        names = " ".join(f"{kind}_{field}".upper() for field in ("url", *facts.defaults))
        sections["The daemon's environment"][names.replace("SENTRY_URL", "SENTRY_DSN")] = (
            f"The [integration](telemetry.md) `{kind}`"
        )
    return sections


def _table(head, rows):
    lines = [f"| {' | '.join(str(cell).replace('|', chr(92) + '|') for cell in row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(head)} |", "|---" * len(head) + "|", *lines])


def _prose(text):
    """Help is plain text, in which Markdown would take <this> for a tag."""
    return re.sub(r"\S*<\w+>(?:\S*[\w>])?", r"`\g<0>`", " ".join((text or "").split()))


def _group(param):
    return (getattr(param, "rich_help_panel", None) or "").partition(",")[0]


def _row(param):
    choices = "|".join(map(str, getattr(param.type, "choices", ())))
    value = param.metavar or choices or VALUES.get(param.type.name.split()[0], "TEXT")
    if param.param_type_name == "argument":
        name = (param.metavar or choices or param.name.upper()).removesuffix("...")
        names = f"`{name}{'' if param.nargs == 1 else '...'}`"
    else:
        names = ", ".join(f"`{name}`" for name in param.opts[:-1]) + ", " * (len(param.opts) > 1)
        names += f"`{param.opts[-1]}{'' if param.is_flag else ' ' + value}`"
        names += "".join(f", `{name}`" for name in param.secondary_opts)
    default = getattr(param.default, "value", param.default)
    notes = [_prose(param.help), "Required." * param.required]
    notes += [f"Default: `{default}`." if default and not callable(default) else ""]
    return names, " ".join(filter(None, notes))


def _shown(path, command):
    return [
        each for each in command.params if not each.hidden and (" " not in path or _group(each) != "Global options")
    ]


def _options(path, command):
    """Each row of the command's table, with the name that it goes by."""
    rows = {_row(each): each for each in _shown(path, command) if _group(each) not in GROUPS}
    return {row: f"`{each.opts[0]}`" if each.param_type_name == "option" else row[0] for row, each in rows.items()}


def _shared(everything):
    """The options that three or more commands have word for word: of those with one name, only the commonest."""
    counts = Counter(item for path, command in everything.items() for item in _options(path, command).items())
    shared = {}
    for (row, name), count in counts.most_common():
        if count > 2 and name.startswith("`--"):
            shared.setdefault(name, row)
    return sorted(shared.values())


def _section(path, command, shared):
    options = _options(path, command)
    own = [row for row in options if row not in shared and row[1] != "Required."]
    text, _, examples = inspect.cleandoc(command.help or "").partition("\b")
    parts = [f"{'###' if ' ' in path else '##'} {path}", _prose(text)]
    takes = [name for row, name in options.items() if row not in own]
    takes += [f"the {link}" for name, link in GROUPS.items() if name in map(_group, _shown(path, command))]
    if takes:
        parts[-1] += f" Takes {', '.join(takes)}."
    if path == "dcc-mcp-cli":
        parts[-1] += " These options go before or after any of its commands."
    parts += [f"```sh\n{examples.strip()}\n```"] if examples else []
    return "\n\n".join(parts + ([_table(("Option", "Meaning"), own)] if own else []))


def commands_page():
    everything = {
        path: command
        for path, command in commands().items()
        if not command.hidden and not path.startswith("dcc-mcp-server update")
    }
    shared = _shared(everything)
    parts = [
        f"# Commands\n\n{NOTICE} [cli.md](cli.md) explains output, failures and jobs, and\n"
        "[settings.md](settings.md#in-place-of-a-flag) lists the variables that stand for options.\n"
        "`dcc-mcp-server update` is the same as [`dcc-mcp-cli update`](#dcc-mcp-cli-update).",
        "## Shared options\n\nA command has the options in its own table, and those of these that it names.",
        _table(("Option", "Meaning"), shared),
        *(_section(path, command, shared) for path, command in everything.items()),
    ]
    return "\n\n".join(parts) + "\n"


def settings_page():
    parts = [
        f"# Settings\n\n{NOTICE}",
        "`dcc-mcp-server gateway`, and `dcc-mcp-cli gateway daemon start` and `restart`, take the flags of the\n"
        "first three tables. [daemon.md](daemon.md#settings) says which value wins. A switch takes `1`, `true`,\n"
        "`yes` or `on` and their opposites, in its variable or as `--read-only=false`.",
    ]
    everything = commands()
    for group in GROUPS:
        rows = []
        for flag in (each.opts[0] for each in everything["dcc-mcp-server gateway"].params if _group(each) == group):
            default, facts = SETTINGS[flag].default, SETTINGS[flag].metadata
            choices = f" One of {', '.join(f'`{each}`' for each in facts['choices'])}." if facts["choices"] else ""
            shown = f"`{default}`" if default else ""
            rows.append((f"`{flag}`", f"`{facts['variable']}`", shown, _prose(facts["help"]) + choices))
        parts += [f"## {group}", _table(("Flag", "Variable", "Default", "Meaning"), rows)]
    uses = {}
    for path, command in everything.items():
        for param in _shown(path, command):
            if param.envvar and "tunnel" not in path:
                uses.setdefault(param.envvar, []).append(f"`{path} {param.opts[0]}`")
    rows = [(f"`{variable}`", ", ".join(flags)) for variable, flags in sorted(uses.items())]
    for path in ("dcc-mcp-tunnel-agent", "dcc-mcp-tunnel-relay"):
        variables = ", ".join(f"`{param.envvar}`" for param in everything[path].params)
        rows.append((variables, f"The flag of that name, for `{path}`"))
    parts += ["## In place of a flag", _table(("Variable", "[Flag](commands.md)"), rows)]
    for title, variables in other_variables().items():
        parts += [f"## {title}", *([variables.pop("intro")] if "intro" in variables else [])]
        rows = [(", ".join(f"`DCC_MCP_{name}`" for name in names.split()), text) for names, text in variables.items()]
        parts.append(_table(("Variable", "Meaning"), rows))
    return "\n\n".join(parts) + "\n"


PAGES = {"commands.md": commands_page, "settings.md": settings_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page(), encoding="utf-8")
