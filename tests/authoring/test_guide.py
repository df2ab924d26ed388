"""The examples of docs/skills.md and of the shipped agent skill, run as they are written."""

import json
import os
import re
import shlex
import subprocess
import sys

import psutil
import pytest

from dcc_bridges.skill_host import running
from dcc_bus.errors import BusError
from harness import ROOT, is_gone, wait_for

GUIDE = (ROOT / "docs/skills.md").read_text(encoding="utf-8")
AGENT_SKILL = (ROOT / "skills/dcc_skills/library/any/dcc-mcp-cli/SKILL.md").read_text(encoding="utf-8")
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Named here, so that the test does not depend on when the project was last installed.
PYTEST = sys.executable, "-m", "pytest", "-p", "dcc_bridges.pytest_plugin"


def run_commands(stack, text):
    """Return each command's output, by its line."""
    outputs = {}
    for line in "".join(body for kind, body in BLOCK.findall(text) if kind == "sh").splitlines():
        command, _, file = line.partition(" > ")
        program, *arguments = shlex.split(command)
        if program == "pytest":
            done = stack.run(*PYTEST, *arguments, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        else:
            done = stack.cli(*arguments)
        assert done.returncode == 0, (line, done.stdout, done.stderr)
        if file:
            (stack.folder / file).write_text(done.stdout)
        outputs[line] = done.stdout
    return outputs


def test_the_guide_s_skills_lint_clean_and_pass_their_own_tests(stack):
    for kind, body in BLOCK.findall(GUIDE):
        if kind != "sh":
            heading, _, text = body.partition("\n")
            path = stack.folder / heading.split()[1]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    outputs = run_commands(stack, GUIDE + "```sh\npytest naming\n```")

    assert json.loads(outputs["dcc-mcp-cli lint hello"])["findings"] == []
    assert "1 passed" in outputs["dcc-mcp-cli skill test hello"] and "1 passed" in outputs["pytest naming"]
    assert not stack.home.exists()


def test_a_new_skill_overwrites_nothing_and_needs_a_proper_name(stack):
    (stack.folder / "mine").mkdir()

    assert [stack.cli("skill", "new", name).returncode for name in ("mine", "../Out")] == [1, 2]
    assert [path.name for path in stack.folder.rglob("*")] == ["mine"]


def test_the_fixture_says_why_a_skill_cannot_be_read(write):

    folder = write({"a/SKILL.md": "---\ntools: [gone]\n---"})

    with pytest.raises(BusError, match=r"SKILL\.md:2: tool `gone`: has no script"), running([folder], "python"):
        pass


def test_the_agent_skill_s_commands_work_in_blender_and_its_review_gets_the_stats(stack):
    stack.start_blender()

    outputs = run_commands(stack, AGENT_SKILL)

    [review] = [json.loads(output) for line, output in outputs.items() if "review_skill_improvement" in line]
    text = review["messages"][0]["content"]["text"]
    stats = json.loads(re.search("<stats>(.*)</stats>", text, re.DOTALL)[1])
    assert stats["total_calls"] == 5 and "<task>Blocked out three props</task>" in text
    assert {"total_calls", "top_errors", "top_tools", "latency_ms", "stats_coverage"} <= stats.keys()


def test_a_killed_test_run_leaves_no_daemon_host_or_folder(tmp_path):
    code = "from dcc_bridges.skill_host import running\nwith running([], 'python'): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as run:
        run.stdout.readline()
        children = psutil.Process(run.pid).children()
        run.kill()
    assert len(children) == 2
    wait_for(lambda: all(is_gone(child.pid) for child in children))
    assert list(tmp_path.iterdir()) == []


def test_a_first_skill_can_be_tested_in_a_clone_without_the_development_tools(stack):
    (stack.folder / "pyproject.toml").write_bytes((ROOT / "pyproject.toml").read_bytes())
    stack.answer("skill", "new", "hello")
    done = stack.cli("skill", "test", "hello", PYTEST_ADDOPTS="-p no:xdist -p no:timeout")
    assert done.returncode == 0 and "1 passed" in done.stdout, done
