"""Runs the Python examples of the references. Only their ports and placeholder paths are changed."""

import ast
import re
import sys

import pytest

from harness import ROOT, free_port, wait_for
from supervisor.support import Studio

REFERENCES = ROOT.parent / "shared" / "reference"
HEADINGS = (ast.Name, ast.BinOp)  # Such as "Events" and "This & That", which happen to be Python.
TESTED_APART = ("PyDccLauncher", "WorkflowSpec")

# A server that an example leaves running must really answer.
EPILOGUE = """
if "handle" in globals() and not handle.closed:
    import json, urllib.request
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).encode()
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    answer = json.load(urllib.request.urlopen(urllib.request.Request(handle.mcp_url(), body, headers)))
    print("listed:", *(tool["name"] for tool in answer["result"]["tools"]))
"""
# Something in an example, and what that example must print.
PRINTS = {
    "McpHttpConfig())": r"http://127.0.0.1:\d+/mcp/\S+\nlisted:.* __skill__maya-geometry",
    "McpHttpConfig(port=8765))\nhandle = server.start()\nprint(": r"^http://127.0.0.1:PORT/mcp\n",
    "scan_and_load(dcc_name": r"Loaded \d+ skills, skipped 0\n{'success': True, .*sh010.ma.*\nlisted:.* get_scene\b",
    '"create_sphere", lambda': r"^{'name': 'sphere1'}\n$",
    "from_exception(": r"^True\n{'name': 'sphere1'}\nFalse\n$",
    "from_schema_json": r"radius.* required",
    '"dcc.save"': r"^Saving to: /tmp/scene.usd\n$",
    'action_name="test"': r"^before: {'action_name': 'test'}\n$",
    "SkillCatalog(scanner)": r"^True\n$",
    "scan_and_load_lenient(": r"maya-geometry \(1 tools\)",
    "is_gateway": r"^False\nlisted:",
}


def is_code(paragraph):
    try:
        statements = ast.parse(paragraph).body
    except SyntaxError:
        return False
    return not any(isinstance(each, ast.Expr) and isinstance(each.value, HEADINGS) for each in statements)


def examples():
    """The references are plain text: an example starts with an import, and runs on until the next prose."""
    found = {}
    for path in sorted(REFERENCES.glob("[235]-*.txt")):
        key, line = None, 1
        for paragraph in path.read_text(encoding="utf-8").split("\n\n"):
            if not is_code(paragraph.strip("\n")):
                key = None
            elif key or re.search(r"^(import|from) ", paragraph, re.MULTILINE):
                key = key or f"{path.name[0]}:{line}"
                found[key] = f"{found.get(key, '')}{paragraph}\n\n"
            line += paragraph.count("\n") + 2
    return found


EXAMPLES = examples()
pytestmark = pytest.mark.skipif(not REFERENCES.is_dir(), reason="../shared is absent")


def run(stack, code, skills=""):
    port = free_port()
    code = re.sub(r"/path/to/skills|/path/to/maya-cleanup/\.\.|/my/skills", skills, code)
    code = code.replace("8765", str(port)).replace("9765", str(stack.port))
    done = stack.run(sys.executable, "-c", code + EPILOGUE, DCC_MCP_SKILL_PATHS="")
    return done, done.stdout.replace(str(port), "PORT")


def test_no_example_is_missed():
    text = "\n".join(path.read_text(encoding="utf-8") for path in REFERENCES.glob("[235]-*.txt"))
    code = "".join(EXAMPLES.values())
    assert code.count("from dcc_mcp_core import") == text.count("from dcc_mcp_core import") > 20
    assert [sign for sign in PRINTS if sign not in code] == []


@pytest.mark.parametrize("place", [k for k, code in EXAMPLES.items() if not any(n in code for n in TESTED_APART)])
def test_an_example_runs_or_says_what_replaces_it(stack, write_skill, place):
    code = EXAMPLES[place]
    done, printed = run(stack, code, write_skill("maya-geometry"))
    if "IpcChannelAdapter" in code:
        assert re.search(r"ImportError: \w+ is replaced. Use .*attach", done.stderr)
        return
    assert (done.returncode, done.stderr) == (0, "")
    for sign, expected in PRINTS.items():
        assert sign not in code or re.search(expected, printed), printed


def test_the_first_skill_loads_with_its_dependency_and_runs(stack, tmp_path):
    text = (REFERENCES / "3-core-0.18.txt").read_text(encoding="utf-8")
    files = re.findall(r"^\d\. Create (maya-cleanup/\S+):\n\n(.*?)\n(?=\d\. )", text, re.MULTILINE | re.DOTALL)
    assert len(files) == 3 and "depends: [dcc-diagnostics]" in files[0][1]
    for name, content in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content, encoding="utf-8")
    [code] = [code for code in EXAMPLES.values() if "/path/to/maya-cleanup" in code]
    agent = """
import json, urllib.request
for name, arguments in [
    ("search_skills", {"query": "cleanup"}), ("load_skill", {"skill_name": "maya-cleanup"}),
    ("maya_cleanup__cleanup", {}), ("dcc_diagnostics__audit_log", {}),
]:
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    print(urllib.request.urlopen(urllib.request.Request(handle.mcp_url(), json.dumps(body).encode(), headers)).read())
"""
    done, printed = run(stack, code + agent, str(tmp_path))
    assert done.returncode == 0, done.stderr
    found, loaded, cleaned, audit = printed.splitlines()[:4]
    assert "maya-cleanup" in found and "dcc-diagnostics" in loaded and "maya_cleanup__cleanup" in audit
    assert "Cleaned up 42 unused nodes" in cleaned and '"isError":true' not in printed


def test_the_workflow_example(stack):
    [code] = [code for code in EXAMPLES.values() if "WorkflowSpec" in code]
    text = "{name: n, steps: [{id: a, tool: t, retry: {max_attempts: 3, initial_delay_ms: 250}}]}"
    done, printed = run(stack, f"yaml_text = {text!r}\n{code}")
    assert re.fullmatch(r"250\nartefact://sha256/[0-9a-f]{64}\n", printed), done.stderr


def test_the_process_example():
    """Plain Python stands in for Maya."""
    [code] = [code for code in EXAMPLES.values() if "PyDccLauncher" in code]
    with Studio() as studio:
        studio.install_plan("maya", version="2025", argv=["{executable}"], script_argv=["{script}"])
        script = studio.folder / "startup.py"
        script.write_text("import dcc_mcp_core; dcc_mcp_core.attach('maya').serve_forever()")
        code = code.replace("/path/to/startup.py", str(script)).replace("/project", str(studio.project))
        done, printed = run(studio, code + "print(stats['pid'], stats['memory_bytes'] > 0)")
        assert (done.returncode, done.stderr) == (0, "")
        [row] = wait_for(studio.instances)
        assert printed == f"{row['pid']} True\n"
        assert studio.diagnostics(row["instance_id"])["max_restarts"] == 3
