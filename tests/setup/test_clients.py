import json
import os
import pty
import subprocess
import sys
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcc_bridges.setup import config_text
from harness import BIN

FILES = {
    "claude-desktop": (".config/Claude/claude_desktop_config.json", '{"mcpServers":{"theirs":{"command":"é"}}}'),
    "claude-code": (".claude.json", '{\n  "projects": {"/a": {"mcpServers": {}}},\n  "cost": 1.50\n}'),
    "cursor": (".cursor/mcp.json", '\ufeff{\r\n\t"mcpServers": {\r\n\t\t"theirs": {"url": "a://b/*"}\r\n\t}\r\n}\r\n'),
    "vscode": (".config/Code/User/mcp.json", '// { "\n{\n  "servers": { // mine\n    "theirs": {}, /* } */\n  },\n}\n'),
    "codex": (".codex/config.toml", "# Mine\r\n[mcp_servers.theirs]\r\ncommand = 'x' # why\r\n\r\n# Next\r\n[tui]\r\n"),
    "gemini": (".gemini/settings.json", '{\n    "theme": "dark" // at night\n}\n'),
}
ENTRY = {"command": "C:\\Ünï\\dcc-mcp-server.exe", "args": ["stdio"], "env": {"A": "1"}}


def test_setting_up_twice_adds_one_entry_with_a_backup_and_removing_restores_every_byte(machine):
    paths = {name: machine.write(*file) for name, file in FILES.items()}
    paths["cursor"].chmod(0o640)
    kept = paths["gemini"].rename(machine.folder / "dotfile.json")
    paths["gemini"].symlink_to(kept)

    assert machine.setup()["clients"] == list(FILES)
    assert machine.setup()["status"] == "unchanged"
    for name, path in paths.items():
        before, after = FILES[name][1].encode(), path.read_bytes()
        [backup] = path.parent.glob(f"{path.name}*.bak")
        assert backup.read_bytes() == before and backup.stat().st_mode == path.stat().st_mode
        assert after.count(b"dcc-mcp-server") == 1
        assert (after.count(b"\n") == after.count(b"\r\n")) == (b"\r\n" in before)
    ours = {"command": str(BIN / "dcc-mcp-server"), "args": ["stdio"]}
    ours["env"] = {"DCC_MCP_GATEWAY_PORT": str(machine.port)}
    assert tomllib.loads(paths["codex"].read_text())["mcp_servers"] == {"theirs": {"command": "x"}, "dcc-mcp": ours}
    assert json.loads(paths["claude-code"].read_text())["mcpServers"] == {"dcc-mcp": {"type": "stdio", **ours}}
    assert paths["gemini"].is_symlink() and paths["cursor"].stat().st_mode & 0o777 == 0o640
    assert len(machine.findings("ok")) == len(FILES) + 2

    machine.setup("--remove")
    assert {name: path.read_bytes().decode() for name, path in paths.items()} == {
        name: text for name, (_, text) in FILES.items()
    }


def test_a_file_that_is_broken_or_not_ours_to_change_is_refused_untouched_and_the_rest_go_ahead(machine):
    causes = {
        "claude-desktop": ('{"mcpServers": {"a": {}},\n}', "line 2"),
        "claude-code": ("{}".encode("utf-16"), "not UTF-8"),
        "cursor": ('{"mcpServers": {"dcc-mcp": {"url": "theirs"}}}', "another server"),
        "vscode": ("{}", "read-only"),
        "codex": ("[mcp_servers\n", "not valid TOML"),
    }
    for name, (content, _) in causes.items():
        machine.write(FILES[name][0], content).chmod(0o444 if name == "vscode" else 0o644)
    before = machine.files()
    good = machine.write(*FILES["gemini"])

    refused = machine.setup(status=1)["refused"]
    for message, (name, (_, cause)) in zip(refused, causes.items(), strict=True):
        assert FILES[name][0] in message and cause in message
    assert before.items() <= machine.files().items() and "dcc-mcp-server" in good.read_text()
    assert len(list(machine.folder.rglob("*.bak"))) == 1
    assert len(machine.findings("problem", status=1)) == 3


def test_the_generated_command_starts_from_the_root_with_an_empty_path(machine):
    machine.home = machine.folder / "studio home"
    machine.setup("--client", "Claude Desktop", DCC_MCP_HOME=str(machine.home))
    entry = json.loads((machine.folder / FILES["claude-desktop"][0]).read_text())["mcpServers"]["dcc-mcp"]
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    options = {"cwd": "/", "env": {"PATH": "", "HOME": str(machine.folder), **entry["env"]}, "text": True}
    with subprocess.Popen([entry["command"], *entry["args"]], stdin=-1, stdout=-1, **options) as server:
        for method, params in [("initialize", hello), ("tools/list", {})]:
            request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(request), file=server.stdin, flush=True)
            result = json.loads(server.stdout.readline())["result"]
    assert len(result["tools"]) == 4 and machine.endpoint()["url"] == machine.url


def test_a_stale_entry_is_found_and_mended_and_keeps_what_the_user_added(machine):
    del machine.env["DCC_MCP_GATEWAY_PORT"]
    guard = {"DCC_MCP_GATEWAY_READ_ONLY": "1"}
    old = {"command": "/gone/dcc-mcp-server", "args": ["stdio"], "timeout": 5, "env": {"DCC_MCP_HOME": "/a", **guard}}
    path = machine.write(FILES["gemini"][0], json.dumps({"mcpServers": {"dcc-mcp": old}}))
    [stale] = machine.findings("problem", "--gateway-port", machine.port, status=1)
    assert "/gone/dcc-mcp-server" in stale
    machine.setup("--client", "gemini")
    mended = old | {"command": str(BIN / "dcc-mcp-server"), "env": guard}
    assert json.loads(path.read_text()) == {"mcpServers": {"dcc-mcp": mended}}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("claude-desktop", ["/Applications/Claude.app/Contents/MacOS/Claude"]),
        ("claude-desktop", ["C:\\Program Files\\WindowsApps\\Claude_1.1_x64__pzs8\\app\\Claude.exe", "-B"]),
        ("gemini", ["node", "-I", "gemini"]),
        (None, ["claude"]),  # Claude Code reads its file again before it writes.
        (None, ["/usr/bin/gemini"]),  # Other programs have that name.
    ],
)
def test_an_open_client_is_set_up_and_one_that_may_undo_that_is_named(machine, name, words):
    paths = [machine.write(*file) for file in FILES.values()]
    machine.write("gemini", "input()")
    options = {"executable": os.path.realpath(sys.executable), "stdin": subprocess.PIPE, "cwd": machine.folder}
    environment = machine.env | {"PYTHONHOME": sys.base_prefix}
    with subprocess.Popen(words, env=environment, **options):  # A Python under the client's name.
        assert ("Quit" in machine.cli("--output", "human", "setup", "--dry-run").stdout) == bool(name)
        answer = machine.setup()
        assert answer["open_clients"] == ([name] if name else []) and ("Quit" in answer["message"]) == bool(name)
        assert all(b"dcc-mcp" in path.read_bytes() for path in paths)
        assert not machine.setup()["open_clients"]
    with subprocess.Popen(words, env=environment | {"HOME": str(machine.programs)}, **options):
        assert not machine.setup("--remove")["open_clients"]


def test_doctor_finds_an_entry_that_its_client_has_dropped(machine):
    machine.write(*FILES["cursor"])
    assert not machine.findings("problem")
    machine.setup()
    machine.write(*FILES["cursor"])
    machine.setup("--client", "codex")
    [problem] = machine.findings("problem", status=1)
    assert problem.startswith("Cursor") and "no longer" in problem
    machine.setup("--remove", "--client", "cursor")
    assert not machine.findings("problem")


def test_nothing_changes_without_consent(machine):
    path = machine.write(*FILES["cursor"])
    before = machine.files()

    def reply_on_a_terminal(word):
        ours, theirs = pty.openpty()
        os.write(ours, word)
        try:
            command = [BIN / "dcc-mcp-cli", "setup"]
            status = subprocess.run(command, stdin=theirs, stdout=theirs, stderr=theirs, env=machine.env).returncode
            shown = os.read(ours, 1 << 16).decode()
        finally:
            os.close(ours), os.close(theirs)
        assert shown.index(str(path)) < shown.index("Go ahead?")
        return status

    assert [step["path"] for step in machine.setup("--dry-run")["steps"]] == [str(path)]
    assert machine.answer("setup", status=1)["status"] == "not-confirmed"
    assert machine.setup(status=1, DCC_MCP_INSTALL_DISABLED="1")["status"] == "disabled"
    assert reply_on_a_terminal(b"\n") == 1
    assert machine.files() == before and not machine.home.exists()
    assert reply_on_a_terminal(b"y\n") == 0 and "dcc-mcp-server" in path.read_text()


@pytest.mark.parametrize(
    ("syntax", "text"),
    [
        ("jsonc", "[]"),
        ("jsonc", '{"servers": []}'),
        ("jsonc", "{} /* never closed"),
        ("jsonc", '{"a": "never closed}'),
        ("jsonc", "[" * 100_000),
        ("jsonc", "/* " * 100_000),
        ("json", "{} // only some clients read comments"),
        ("toml", "servers = {theirs = {}}"),
        ("toml", 'note = """\n[servers.ours]\nprose\n[end]"""'),
    ],
    ids=range(9),
)
def test_what_cannot_be_edited_safely_is_refused(syntax, text):
    with pytest.raises(ValueError, match=r"not valid|not a mapping|cannot be edited"):
        config_text.put(text.encode(), syntax, "servers", "ours", ENTRY)


def test_a_toml_entry_is_replaced_with_its_subtables_and_no_comment_is_lost():
    text = b'[servers."ours"]\nargs = [\n  "a",\n]\n[servers.ours.env]\nB = "2"\n\n# Theirs\n[servers.ours-too]\nx = 1'
    edited = config_text.put(text, "toml", "servers", "ours", ENTRY).decode()
    assert tomllib.loads(edited) == {"servers": {"ours": ENTRY, "ours-too": {"x": 1}}}
    assert "# Theirs\n[servers.ours-too]" in edited


def test_a_comment_before_the_comma_keeps_its_line_break():
    text = b'{"servers": {"a": 1 // Theirs\n, "ours": 2}}'
    assert config_text.put(text, "jsonc", "servers", "ours", None) == b'{"servers": {"a": 1 // Theirs\n}}'


@settings(max_examples=200, deadline=None, database=None, derandomize=True)
@given(st.data())
def test_comments_between_any_two_tokens_survive_every_edit(data):
    names = data.draw(st.lists(st.sampled_from(["a", "ours", "b//"]), unique=True))
    members = [token for name in names for token in (f'"{name}"', ":", "{", "}", ",")]
    members = members if data.draw(st.booleans()) else members[:-1]
    tokens = ["", "{", '"servers"', ":", "{", *members, "}", *data.draw(st.sampled_from([[], [',"z":1']])), "}"]
    gaps = st.sampled_from(["", " ", "\n", '// <"},\n', "/*<,*/"])
    text = "".join(token + data.draw(gaps) for token in tokens)
    if "ours" in names:  # A comment inside our own entry goes with it.
        start = text.index('"ours"')
        end = config_text._blank(config_text._COMMENT, text).index("}", start)
        text = text[:start] + '"ours":{' + text[end:]
    for entry in (ENTRY, None) if "ours" in names else (ENTRY,):
        edited = config_text.put(text.encode(), "jsonc", "servers", "ours", entry)
        assert config_text.get(edited, "jsonc", "servers", "ours") == entry
        assert edited.count(b"<") == text.count("<")
