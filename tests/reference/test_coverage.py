"""Whatever the references name either exists here, or docs/migrating.md says what replaces it."""

import re
import shlex

import pytest
import typer

import dcc_mcp_core
from dcc_bridges.cli import replaced, server
from harness import ROOT
from reference import generate

SHARED = ROOT.parent / "shared"
pytestmark = pytest.mark.skipif(not (SHARED / "reference").is_dir(), reason="../shared is absent")

TEXTS = [path.read_text(encoding="utf-8").replace("\\\n", " ") for path in sorted(SHARED.glob("reference/*.txt"))]
TEXT = "\n".join(TEXTS)
MIGRATING = (generate.DOCS / "migrating.md").read_text(encoding="utf-8")
FLAG = r"(?<![\w-])--[a-z][a-z0-9-]*[a-z0-9]"
# Of cargo, npx, openclaw and the scripts in dcc-mcp-core's repository.
OTHER_PROGRAMS = {"--bin", "--features", "--workspace", "--global", "--ensure-cli", "--pretty", "--skills-root"}
# Where a table of flags begins in the CLI reference, and whose flags they are.
TABLES = {
    "Core flags": ["serve"],
    "Auto-gateway flags (`auto` / `serve`)": ["serve"],
    "Standalone gateway flags (`gateway`)": ["gateway"],
    "Translate flags (`dcc-mcp-server translate`)": ["translate"],
    "File-logging flags": ["serve", "gateway"],
    "`dcc-mcp-tunnel-relay`": ["dcc-mcp-tunnel-relay"],
    "`dcc-mcp-tunnel-agent`": ["dcc-mcp-tunnel-agent"],
}


@pytest.fixture(scope="module")
def commands():
    return generate.commands()


def flags_of(command):
    return {name: param for param in command.params for name in (*param.opts, *param.secondary_opts)}


def find(commands, words):
    """Return the command that the words name, leaving out flags and their values."""
    path = words[0]
    for word in words[1:]:
        path += f" {word}" if f"{path} {word}" in commands else ""
    return path, commands[path]


def test_every_flag(commands):
    known = {flag for command in commands.values() for flag in flags_of(command)}
    named = set(re.findall(FLAG, TEXT))
    assert len(named) > 120
    assert named - known - OTHER_PROGRAMS - set(re.findall(FLAG, MIGRATING)) == set()


def test_every_variable():
    page = generate.settings_page()
    listed = page.replace("[<APP>_]", "") + page.replace("[<APP>_]", "MAYA_").replace("<APP>", "MAYA") + MIGRATING
    text = TEXT + (SHARED / "interop" / "http.md").read_text(encoding="utf-8")
    named = set(re.findall(r"\bDCC_MCP_\w*[A-Z]\b", text))
    assert len(named) > 80
    assert named - set(re.findall(r"DCC_MCP_\w+", listed)) == set()


def test_every_command_of_the_cli_has_its_flags(commands):
    rows = re.findall(r"^`(.+?)`\t", TEXTS[0].partition("Command\tREST/API")[2].partition("\n\n")[0], re.MULTILINE)
    assert len(rows) > 40
    for row in rows:
        named = re.match(r"[a-z -]*?(?= [-<[]|/|$| dcc-cua)", row)[0]
        command = commands[f"dcc-mcp-cli {named}"]
        assert set(re.findall(FLAG, row)) <= set(flags_of(command)), row


def test_every_flag_of_a_server_is_on_its_command_with_its_variable(commands):
    owners, checked = [], 0
    for line in TEXTS[0].splitlines():
        owners = TABLES.get(line, owners)
        for flag, variable in re.findall(rf"^`({FLAG})[^`]*`\t(?:`(\w+)`)?", line):
            for owner in owners:
                checked += 1
                if owner in getattr(replaced.FLAGS.get(flag), "commands", "").split():
                    assert f"`{flag}`" in MIGRATING
                    assert variable in (replaced.FLAGS[flag].variable, "DCC_MCP_REGISTRY_DIR")
                    continue
                param = flags_of(commands.get(owner) or commands[f"dcc-mcp-server {owner}"])[flag]
                settings = [field.metadata["variable"] for field in generate.SETTINGS.values()]
                assert not variable or variable == param.envvar or variable in settings, (owner, flag)
    assert checked > 60


def test_every_example_parses(commands):
    lines = re.findall(
        r"^dcc-mcp-(?:cli|server|tunnel-\w+) +(?!has |and |is |works |also )[-a-z].*", TEXT, re.MULTILINE
    )
    examples = [
        shlex.split(line, comments=True) for line in lines if not re.search(r" is for | works on |\(when", line)
    ]
    assert len(examples) > 100 and "install --execute --json" in TEXT
    examples.append(["dcc-mcp-cli", "install", "--execute", "--json"])
    for words in examples:
        if words[0] == "dcc-mcp-server":
            words[1:] = server.with_command(words[1:])
        path, command = find(commands, words)
        rest = words[1:]
        for word in path.split()[1:]:
            rest.remove(word)
        _, unread, _ = command.make_parser(typer.Context(command)).parse_args(rest)  # Raises for an unknown flag.
        assert unread == [], words


def test_every_python_name_that_an_example_imports():
    blocks = re.findall(r"^from dcc_mcp_core import (\([^)]*\)|.*)", TEXT, re.MULTILINE)
    names = set(re.findall(r"\w+", " ".join(blocks)))
    assert len(names) > 30
    assert [name for name in names if f"`{name}`" not in MIGRATING and not hasattr(dcc_mcp_core, name)] == []
