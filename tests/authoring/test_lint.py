import json
import os
from pathlib import Path
from unittest.mock import Mock

import jsonschema_rs
import pytest

from dcc_bridges.cli import app
from dcc_skills import discovery
from dcc_skills.manifest import read_skill

MAIN = '"""Does it."""\ndef main(): pass'


def manifest(name="props", keys="", top="description: Places props."):
    return f"---\nname: {name}\n{top}\nmetadata:\n  dcc-mcp:\n    tools: tools.yaml\n    {keys}\n---\n"


def skill(name="props", tools="- name: add", script=MAIN, **options):
    files = {"SKILL.md": manifest(name, **options), "tools.yaml": f"tools:\n{tools}", "scripts/add.py": script}
    return {f"{name}/{file}": text for file, text in files.items()}


@pytest.fixture
def lint(capfd, monkeypatch, tmp_path):
    monkeypatch.setenv("DCC_MCP_HOME", str(tmp_path / ".home"))

    def run(*arguments):
        status = app.run(["lint", *map(str, arguments), "--output", "json"])
        report = json.loads(capfd.readouterr().out)
        report["lines"] = [
            f"{Path(os.path.relpath(each['file'], tmp_path)).as_posix()}:{each['line']}: {each['severity']}: "
            + each["message"]
            for each in report.get("findings", ())
        ]
        assert status == (0 if report["success"] else 1)
        return report

    return run


def test_the_shipped_skills_are_clean_and_each_tool_answers(lint):
    library = Path(discovery.__file__).parent / "library"
    folders = discovery.scan(map(str, library.iterdir()))

    report = lint(library, "--warnings-as-errors")

    assert report["lines"] == []
    assert report["skills"] == len(list(library.glob("*/*/SKILL.md")))
    assert report["tools_called"] == sum(len(read_skill(found.source).tools) for found in folders) > 10


def test_sync_and_async_tools_are_called_with_no_daemon_and_no_script(lint, write):
    tools = """\
- {name: add, input_schema: {required: [at], properties: {at: {type: array, minItems: 3, items: {type: number}}}}}
- {name: bake, execution: async, affinity: any}"""
    folder = write(skill(tools=tools, script=f"{MAIN}\nopen(__file__ + '.ran', 'w')"))

    report = lint(folder)

    assert (report["lines"], report["tools_called"]) == ([], 2)
    assert not list(folder.rglob("*.ran")) and not (folder / ".home").exists()


BOMB = "\n".join(["a0: &a0 [x]", *(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(9))])
OWN_FOLDER = "import sys\nhere = Path(__file__).parent\nsys.path.insert(0, str(here))"
CODE = "- name: add\n  input_schema: {properties: {code: {type: string}}}"
CASES = [
    ({"props/SKILL.md": "# Props"}, "SKILL.md:1: error: must start with YAML front matter"),
    (skill(top="description: x\ncolour: red"), "SKILL.md:4: error: `colour` is not a standard key"),
    (skill(top="description: x\ndcc: maya"), "SKILL.md:4: warning: `dcc` is not a standard key"),
    (
        {"props/SKILL.md": "---\nname: props\ndescription: x\nmetadata: {dcc-mcp.dcc: a}\n---"},
        ":4: warning: nest `dcc`",
    ),
    ({"props/SKILL.md": "---\ndescription: x\n---"}, "SKILL.md:1: error: the front matter needs a `name`"),
    (skill(top=""), "SKILL.md:1: error: the front matter needs a `description`"),
    (skill(top=f"description: {'x' * 1025}"), "SKILL.md:3: error: `description` has 1025 characters"),
    (skill(top=f"description: x\ncompatibility: {'x' * 501}"), "SKILL.md:4: error: `compatibility` has 501"),
    (skill("a" * 65), "SKILL.md:2: error: `name` has 65 characters"),
    (skill("set--dress"), "SKILL.md:2: error: `name` must be lower-case"),
    (skill() | {"props/SKILL.md": manifest("other")}, "SKILL.md:2: warning: `name` differs from the folder's"),
    (skill(keys="version: 1.2"), "SKILL.md:7: warning: `version` is `1.2`"),
    (skill(keys="depends: ['']"), "SKILL.md:7: error: `depends` has a blank entry"),
    (skill(keys="depends: [elsewhere]"), "SKILL.md:7: warning: list dependencies both in"),
    (skill(keys="depends: props") | {"props/metadata/depends.md": ""}, ":7: error: These skills depend on each other"),
    (skill(keys="recipes: gone.md"), "SKILL.md:7: error: `gone.md` is not a file of the skill"),
    (skill(keys="dcc: a b"), "SKILL.md:7: error: no application can be called `a b`"),
    (skill(keys="dcc: maya\n    products: nuke"), "SKILL.md:8: error: `products` leaves out its own `dcc`"),
    (skill(tools=f"- add\n{BOMB}"), "error: holds more than 100000 values"),
    (skill(tools="- description: x"), "tools.yaml:2: error: a tool needs a `name`"),
    (skill(tools="- add\n- add"), "tools.yaml:3: error: tool `add`: an earlier tool is also called"),
    (skill(tools="- {name: add, group: rig}"), "tools.yaml:2: error: the group `rig` is not in a `groups` list"),
    (skill(tools="- {name: add, source_file: ../x.py}"), "tools.yaml:2: error: tool `add`: `../x.py` leaves the skill"),
    (skill(tools="- name: addProp"), "tools.yaml:2: warning: the tool name `addProp` is not snake_case"),
    (skill(script="def main(): pass"), "tools.yaml:2: warning: tool `add` has no `description`"),
    (skill(tools="- name: add\n  next-tools: {on-success: [ad, far__away]}"), ":3: warning: the next tool `ad` does"),
    (skill(tools="- name: add\n  next-tools: {on-success: ['']}"), ":3: warning: `next-tools` has a blank entry"),
    (skill(tools="- {name: add, description: x, source_file: SKILL.md}"), ":2: warning: `.md` is not a supported"),
    (skill(tools=CODE), "tools.yaml:3: warning: `code` takes code of any length"),
    (
        skill(tools="- name: add\n  input_schema: {required: [a]}\n  call_examples: [{}]"),
        ":4: error: example 1: Invalid",
    ),
    (skill(tools="- name: add\n  input_schema: {not: {}}"), "tools.yaml:3: warning: tool `add` was not called"),
    (skill(script='"Doc."\ndef run(): pass'), "scripts/add.py:1: error: has no `main` function"),
    (skill(script='"Doc."\nprint(1)'), "scripts/add.py:1: warning: has no `main` function, so it can only run as"),
    (skill(tools="- {name: add, description: x}", script="\ndef main(:"), "scripts/add.py:2: error: invalid Python"),
    (skill(script=f"{MAIN}\n{OWN_FOLDER}"), "scripts/add.py:5: error: changes `sys.path`"),
    (
        {"props/SKILL.md": manifest(), "props/tools.yaml": "- {name: a, source_file: a.py}", "props/a.py": MAIN},
        "SKILL.md:6: warning: the skill has tools but no `scripts` folder",
    ),
    (skill("a", "- name: x__add") | skill("b", "- name: x__add"), "b/tools.yaml:2: error: tool `x__add` cannot be"),
    (skill() | {f"z/{name}": text + " " for name, text in skill().items()}, "z/props/SKILL.md:2: warning: an earlier"),
]


@pytest.mark.parametrize(("files", "expected"), CASES, ids=[expected for _, expected in CASES])
def test_each_mistake_gives_one_finding_with_its_file_and_line(lint, write, files, expected):
    report = lint(write(files))

    [line] = report["lines"]
    assert expected in line
    assert report["success"] == ("error" not in expected)


def test_a_schema_is_compiled_once_and_still_refuses_a_wrong_example(lint, write, monkeypatch):
    monkeypatch.setattr(jsonschema_rs, "validator_for", compiling := Mock(wraps=jsonschema_rs.validator_for))
    tools = "- name: add\n  input_schema: {type: object, required: [size]}\n  call_examples: [{}]"

    report = lint(write(skill(tools=tools)))

    assert [line.partition(": Invalid")[0] for line in report["lines"]] == ["props/tools.yaml:4: error: example 1"]
    assert report["tools_called"] == 1
    assert sum(call.args[0].get("required") == ["size"] for call in compiling.call_args_list) == 1


def test_a_folder_without_skills_fails_and_depth_can_be_raised(lint, write):
    folder = write({f"a/b/{name}": text for name, text in skill(keys="version: 1").items()})

    assert lint(folder)["error"]["kind"] == "not-found"
    assert lint(folder, "--max-depth", 3)["success"]
    assert not lint(folder / "a/b/props/SKILL.md", "--warnings-as-errors")["success"]
