import json
import re
from contextlib import suppress
from dataclasses import asdict
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcc_skills.manifest import declared_skill, read_skill
from dcc_skills.model import Group, Prompt, Requirement, Resource, SkillError

SKILL_MD = """\
---
name: set-dress
description: Places props.
metadata:
  openclaw: {emoji: x}
  dcc-mcp:
    tools: tools.yaml
{keys}
---

# Dressing
Use sparingly.
"""
quick = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def source(files, scripts=("scripts/run.py",)):
    files = {name: text if isinstance(text, bytes) else dedent(text).encode() for name, text in files.items()}
    return {"folder": "folder", "files": files, "listing": [*files, *scripts]}


def read(tools="tools: [place]", keys=(), files=None, scripts=("scripts/run.py",)):
    skill_md = SKILL_MD.replace("{keys}", "\n".join(f"    {key}" for key in keys))
    return read_skill(source({"SKILL.md": skill_md, "tools.yaml": tools, **(files or {})}, scripts))


def tool(keys):
    skill = read(f"tools:\n- {{name: place, {keys}}}")
    assert skill.problems == ()
    return skill.tools[0]


def refusal(*arguments, **options):
    with pytest.raises(SkillError) as raised:
        read(*arguments, **options)
    return str(raised.value.problem)


@pytest.mark.parametrize(
    "keys",
    [
        "metadata: {dcc-mcp: {dcc: Maya, version: 1.10, tags: [a, b], tools: tools.yaml}}",
        "metadata: {dcc-mcp.dcc: maya, dcc-mcp.version: '1.10', dcc-mcp.tags: 'a, b', dcc-mcp.tools: Tools.YAML}",
        "dcc: maya\nversion: 1.10\ntags: a,b,\ntools:\n- name: place",
        "dcc: nuke\nversion: 1.10\ntags: a, b\ntools: [place]\nmetadata: {dcc-mcp.dcc: max, dcc-mcp: {dcc: maya}}",
    ],
)
def test_nested_dotted_and_top_level_keys_mean_the_same(keys):
    skill = read_skill(source({"SKILL.md": f"---\n{keys}\n---\n", "tools.yaml": "tools: [place]"}))

    assert (skill.name, skill.dcc, skill.version, skill.tags) == ("folder", "maya", "1.10", ("a", "b"))
    assert [tool.name for tool in skill.tools] == ["folder__place"]


def test_every_skill_key_is_read():
    keys = [
        "search-hint: chairs, tables",
        "aliases: furnish",
        "depends: [base, layout]",
        "products: Maya, Blender",
        "allow-implicit-invocation: no",
        "layer: domain",
        "side-effects: {creates: true}",
        """external-deps: '{"tools": [{"type": "bin", "value": "ffmpeg"}]}'""",
        "runtime-deps: runtimes.yaml",
        "recipes: RECIPES.md",
    ]
    files = {"metadata/depends.md": "# Needs\n\n- layout\nlights  # for previews", "runtimes.yaml": "- {name: usd}"}

    skill = read(keys=keys, files=files)

    assert (skill.search_hint, skill.aliases) == ("chairs, tables", ("furnish",))
    assert skill.depends == ("base", "layout", "lights")
    assert skill.runs_in("maya") and not skill.runs_in("nuke") and not skill.implicit_invocation
    assert skill.instructions == "# Dressing\nUse sparingly."
    assert skill.metadata == {
        "layer": "domain",
        "side_effects": {"creates": True},
        "external_deps": {"tools": [{"type": "bin", "value": "ffmpeg"}]},
        "runtimes": [{"name": "usd"}],
        "recipes": "RECIPES.md",
    }


def test_a_list_of_hosts_admits_just_those():
    skill = read(keys=["dcc: [maya, blender]"])

    assert [skill.runs_in(dcc) for dcc in ("maya", "blender", "nuke")] == [True, True, False]


def test_a_bad_skill_key_is_reported_and_grants_nothing():
    skill = read(keys=["tags: {a: b}", "allow-implicit-invocation: nope"])

    assert [(problem.file, problem.line) for problem in skill.problems] == [("SKILL.md", 8), ("SKILL.md", 9)]
    assert len(skill.tools) == 1 and not skill.implicit_invocation


def test_a_plain_agent_skill_has_instructions_and_no_tools():
    text = "---\nname: style\nallowed-tools: Bash(git add:*) Read\n---\nBe brief.\n\n---\nVery."
    skill = read_skill(source({"SKILL.md": text}, scripts=()))

    assert (skill.tools, skill.problems, skill.instructions) == ((), (), "Be brief.\n\n---\nVery.")
    assert skill.metadata["allowed_tools"] == ["Bash(git add:*)", "Read"]


def test_scripts_become_tools_only_when_none_are_declared():
    scripts = [f"scripts/{name}" for name in ("Bake-All.py", "zip.sh", "_util.py", "notes.txt", "lib/deep.py")]
    skill = read_skill(source({"SKILL.md": "---\nname: ops\ndescription: Chores\n---"}, scripts))

    assert [(tool.name, tool.script) for tool in skill.tools] == [
        ("ops__Bake_All", scripts[0]),
        ("ops__zip", scripts[1]),
    ]
    assert (skill.tools[0].description, skill.tools[0].affinity) == ("[ops] Chores", "main")
    assert read("tools: []", scripts=scripts).tools == ()


def test_files_saved_on_windows_read_like_clean_ones():
    files = {
        "SKILL.md": SKILL_MD.replace("{keys}", ""),
        "tools.yaml": "tools:\n- name: place\n  description: |\n    球体\n    two\n",
        "metadata/depends.md": "base\n",
    }
    saved = {name: text.replace("\n", "\r\n").encode("utf-8-sig") for name, text in files.items()}

    assert asdict(read_skill(source(saved))) == asdict(read_skill(source(files)))


def test_every_tool_key_is_read_in_any_spelling():
    place = tool(
        """description: Puts it down, inputSchema: {required: [at]}, output-schema: {type: array}, execution: async,
        thread-affinity: any, timeout-hint-secs: 90, group: props, tags: [floor], search-aliases: 'drop, put',
        next-tools: {on-success: [place, other-skill__check], on-failure: undo}, risk: low, tool-role: action,
        call_examples: [{arguments: {at: 1}, note: Centre}], job-strategy: chunked, requires-in-process: yes,
        enforce-thread-affinity: false, side-effects: {creates: true}, colour: red"""
    )

    assert asdict(place) == {
        "name": "set_dress__place",
        "short_name": "place",
        "skill": "set-dress",
        "description": "Puts it down",
        "input_schema": {"type": "object", "required": ["at"]},
        "typed_schema": None,
        "in_process": True,
        "program": None,
        "method": None,
        "guard": None,
        "served_by": None,
        "output_schema": {"type": "array"},
        "script": "scripts/run.py",
        "execution": "async",
        "affinity": "any",
        "timeout_hint_secs": 90,
        "annotations": {},
        "group": "props",
        "tags": ("floor",),
        "aliases": ("drop", "put"),
        "on_success": ("set_dress__place", "other_skill__check"),
        "on_failure": ("undo",),
        "examples": ({"arguments": {"at": 1}, "note": "Centre"},),
        "risk": "low",
        "role": "action",
        "metadata": {
            "job_strategy": "chunked",
            "requires_in_process": True,
            "enforce_thread_affinity": False,
            "side_effects": {"creates": True},
        },
    }


@pytest.mark.parametrize(
    ("keys", "annotations"),
    [
        ("read_only: true, destructive: false, idempotent: yes", {"readOnlyHint": True, "idempotentHint": True}),
        ("read_only: true, annotations: {readOnlyHint: false, title: Put}", {"readOnlyHint": False, "title": "Put"}),
        ("destructive: true, open_world_hint: false", {"destructiveHint": True, "openWorldHint": False}),
        ("read_only_hint: true, annotations: {deferred-hint: true}", {"deferredHint": True}),
    ],
)
def test_flags_become_hints_and_an_annotation_wins(keys, annotations):
    assert tool(keys).annotations == annotations


def test_a_script_is_found_by_source_file_then_by_stem():
    tools = r"tools: [{name: a, source_file: .\Lib\x.py}, Bake-All, kit__zip, lost]"
    skill = read(tools, scripts=["lib/x.py", "scripts/bake_all.mel", "scripts/bake_all.py", "scripts/zip.sh"])

    assert [tool.script for tool in skill.tools] == ["lib/x.py", "scripts/bake_all.py", "scripts/zip.sh"]
    assert skill.tools[2].name == "kit__zip"
    assert [problem.message for problem in skill.problems] == [
        "tool `lost`: has no script; add `scripts/lost.py` or a `source_file`"
    ]


def test_another_script_never_stands_in_for_a_refused_one():
    announced = source({"SKILL.md": "---\ntools: [wipe, {name: b, source_file: scripts/wipe.py}]\n---"})
    skill = read_skill({**announced, "refused": {"scripts/wipe.py": "is a link that leaves the skill"}})

    assert skill.tools == ()
    assert skill.problems[-1].message == "tool `b`: `scripts/wipe.py` is a link that leaves the skill"


def test_illegal_names_become_legal_distinct_and_stable():
    names = ["a.b", "a:b", "a b", "a_b", "x" * 90, "x" * 91, "球", "体"]
    together = [tool.name for tool in read(json.dumps(names)).tools]

    assert len(set(together)) == len(names)
    assert all(re.fullmatch("[A-Za-z0-9_-]{1,64}", name) for name in together)
    assert together == [read(json.dumps([name])).tools[0].name for name in names]


@pytest.mark.parametrize(
    ("entry", "line", "cause"),
    [
        ("name: bad\n  execution: later", 4, "tool `bad`: `execution` must be one of sync, async, not `later`"),
        ("name: bad\n  read_only: maybe", 4, "must be true or false"),
        ("name: bad\n  timeout_hint_secs: soon", 4, "number of seconds"),
        ("name: bad\n  deferred: true", 4, "use `execution: async`"),
        ("description: nameless", 3, "needs a `name`"),
        ("[a, b]", 3, "must be a mapping"),
        ("name: first", 3, "an earlier tool"),
        ("name: bad\n  name: forgot_the_dash", 4, "repeats that of line 3"),
        ("name: bad\n  description: !!python/name:os.getcwd", 4, "tag"),
        ("name: bad\n  input_schema: *gone", 4, "`*gone`"),
        ("name: bad\n  intent: &self [*self]", 4, "`*self`"),
        ("name: bad\n  source_file: scripts/gone.py", 4, "`scripts/gone.py` is not a file of the skill"),
        ("name: bad\n  source_file: scripts/../../run.py", 4, "`scripts/../../run.py` leaves the skill"),
        ("name: bad\n  source_file: /scripts/run.py", 4, "leaves the skill"),
        ("name: bad\n  source_file: C:\\run.py", 4, "leaves the skill"),
        ("name: bad\n  input_schema: {type: string}", 4, "must have `type: object`"),
        ("name: bad\n  input_schema:\n    properties:\n      size: {type: float}", 6, "properties.size.type"),
        ("name: bad\n  output_schema: {$ref: '#/nowhere'}", 4, "not valid JSON Schema"),
        pytest.param(f"name: bad\n  input_schema: {{title: {'x' * 140_000}}}", 4, "128 KiB", id="huge schema"),
    ],
)
def test_a_bad_tool_is_reported_by_line_while_the_others_load(entry, line, cause):
    skill = read(f"tools:\n- name: first\n- {entry}\n- name: last\n")

    assert [tool.short_name for tool in skill.tools] == ["first", "last"]
    [problem] = skill.problems
    assert (problem.file, problem.line) == ("tools.yaml", line)
    assert cause in problem.message


def test_a_reference_outside_the_schema_is_never_followed(tmp_path):
    (tmp_path / "valid.json").write_text('{"type": "object"}')
    skill = read(json.dumps([{"name": "a", "input_schema": {"$ref": (tmp_path / "valid.json").as_uri()}}]))

    assert skill.tools == ()
    assert "valid.json" in skill.problems[0].message


def test_schemas_hold_what_the_author_meant():
    properties = """{on: {enum: [on, no, Yes, 2024-01-02, 0010, 1:30, .nan, '5', !!str 6, true, ~]},
        1: {minimum: 1e-3, maximum: 0x10}, true: {default: -.5}}"""

    assert tool(f"input_schema: {{properties: {properties}}}").input_schema["properties"] == {
        "on": {"enum": ["on", "no", "Yes", "2024-01-02", "0010", "1:30", ".nan", "5", "6", True, None]},
        "1": {"minimum": 0.001, "maximum": 16},
        "true": {"default": -0.5},
    }


def test_anchors_and_merges_share_settings():
    skill = read("""
        common: &common {execution: async, affinity: any, input_schema: &schema {required: [a]}}
        tools:
        - {name: one, affinity: main, <<: *common}
        - {name: two, output_schema: *schema}
        ---
    """)

    one, two = skill.tools
    assert (one.execution, one.affinity, one.input_schema["required"]) == ("async", "main", ["a"])
    assert two.output_schema == {"required": ["a"]}


def aliases(first, template, count):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {template.replace('?', f'*a{n}')}\n" for n in range(count)
    )


UNREADABLE_TOOLS = {
    "alias bomb": (aliases("[x]", "[?, ?, ?, ?]", 30), "once its aliases are expanded"),
    "merge bomb": (aliases("{x: 1}", "{<<: [?, ?, ?, ?]}", 30), "once its aliases are expanded"),
    "text bomb": (aliases("x" * 500_000, "[?, ?, ?, ?]", 3), "once its aliases are expanded"),
    "deep by aliases": (aliases("[x]", "[?]", 100), "nested more than 64"),
    "deep flow": ("[" * 500_000, " nest"),  # Newer builds of libyaml refuse it first, in their own words.
    "empty": ("", "tools.yaml:1: is empty"),
    "tab": ("# 球体\ntools:\n\t- a", r"at '\t- a'"),
    "deep block": ("- " * 400_000, "tools.yaml:1: nested more than 64"),
    "too many": ("- a\n" * 1001, "more than 1000 items"),
    "syntax": ("tools:\n- name: a\n  description: when: ever\n", "tools.yaml:3: invalid YAML"),
    "control character": ("tools:\n- 球\n- \x00", "tools.yaml:3: invalid YAML"),
    "encoding": ("tools:\n- café".encode("cp1252"), "tools.yaml:2: is not UTF-8"),
    "two documents": ("tools: [a]\n---\ntools: [b]", "tools.yaml:3: a second YAML document"),
    "two lists": ("tools: [a]\ntools: [b]", "tools.yaml:2: the key `tools` repeats"),
    "misspelt root": ("tool: [a]", "has no `tools` list"),
}


@pytest.mark.parametrize("case", UNREADABLE_TOOLS)
def test_an_unreadable_tools_file_refuses_the_skill_by_name(case):
    text, cause = UNREADABLE_TOOLS[case]

    assert cause in refusal(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# Title", "SKILL.md:1: must start with YAML front matter"),
        ("\n---\nname: a\n", "SKILL.md:2: the front matter has no closing"),
        ("---\nname: a\ndescription: b: c\n---", "SKILL.md:3: invalid YAML"),
        ("---\n- a\n---", "SKILL.md:2: the front matter must be a mapping"),
        ("---\ntools: gone.yaml\n---", "SKILL.md:2: `gone.yaml` is not a file"),
        ("---\ntools: ../tools.yaml\n---", "SKILL.md:2: `../tools.yaml` leaves the skill"),
    ],
)
def test_a_broken_skill_file_is_refused_with_its_line(text, cause):
    assert refusal(files={"SKILL.md": text}).startswith(cause)


def test_groups_come_from_their_file_the_tools_file_or_a_tool():
    tools = "tools: [{name: a, group: extra}]\ngroups: [{name: near, default-active: true}]"
    files = {"groups.yaml": "groups: [{name: far, description: Far, tools: [a]}]"}

    assert read(tools).groups == (Group("near", "", True), Group("extra"))
    assert read(tools, ["groups: groups.yaml"], files).groups == (Group("far", "Far"), Group("extra"))


def test_prompts_load_even_beside_a_bad_prompt_and_broken_tools():
    prompts = """\
        prompts:
        - {name: plan, arguments: [{name: room, required: true}], template: "Dress {{room}}"}
        - {name: empty}
    """
    skill = read("tools: [", ["prompts: prompts.yaml"], {"prompts.yaml": prompts})

    room = {"name": "room", "description": "", "required": True}
    assert skill.prompts == (Prompt("plan", "", (room,), "Dress {{room}}"),)
    assert [problem.file for problem in skill.problems] == ["prompts.yaml", "tools.yaml"]


@pytest.mark.parametrize("named", ["res", "res/", "res/*.resource.yaml", "[res, res/a.resource.yaml, 'docs://other']"])
def test_resources_are_read_in_each_form_and_stay_inside_the_skill(named):
    files = {
        "res/a.resource.yaml": "{uri: 'k://a', name: A, mimeType: text/x-a, source: {type: file, path: ../a.txt}}",
        "res/b.resource.yaml": "- {uri: 'k://b', source: {path: b.png}}",
        "res/c.resource.yaml": "resources: [{uri: 'k://c', source: {path: ../../c.txt}}]",
    }
    skill = read("tools: []", [f"resources: {named}"], files, ["a.txt", "res/b.png"])

    assert skill.resources == (
        Resource("k://a", "A", "", "text/x-a", "a.txt"),
        Resource("k://b", "k://b", "", "image/png", "res/b.png"),
    )
    [problem] = skill.problems
    assert str(problem).startswith("res/c.resource.yaml:1: `../../c.txt` leaves the skill")


@pytest.mark.parametrize(
    "announced",
    [
        None,
        {},
        {"folder": 1, "files": {}, "listing": []},
        {"folder": "a", "files": {"SKILL.md": "not bytes"}, "listing": []},
        {"folder": "a", "files": {}, "listing": ["SKILL.md"]},
        {"folder": "a", "files": {"SKILL.md": b"---\n---\n" + bytes(1 << 20)}, "listing": []},
    ],
)
def test_a_malformed_source_is_refused(announced):
    with pytest.raises(SkillError, match="malformed"):
        read_skill(announced)


def test_declared_tools_keep_their_own_names_and_have_no_script():
    loop = {"name": "loop"}
    loop["intent"] = loop
    good = {"name": "get-status", "read_only": True, "input_schema": {"required": ("id",)}}

    skill = declared_skill("jobs", "Jobs", [good, {"name": "raw", "intent": b"x"}, loop, {"name": "a", "affinity": 3}])

    [status] = skill.tools
    assert (status.name, status.script, status.skill, status.read_only) == ("get-status", None, "jobs", True)
    assert status.input_schema == {"type": "object", "required": ["id"]}
    assert [problem.message.split(":")[0] for problem in skill.problems] == ["tool 2", "tool 3", "tool `a`"]


KEYS = """name description tools groups group prompts resources depends dcc tags metadata dcc-mcp runtimes external-deps
    input_schema output_schema type properties $ref source_file annotations next-tools on-success call_examples
    timeout_hint_secs read_only uri source path template arguments allowed-tools workflows search-hint"""
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False)
scalars |= st.text(st.characters(categories=["L", "N", "P", "Zs"]), max_size=6)
keys = st.sampled_from(KEYS.split())
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=6)
mappings = st.dictionaries(keys, values, max_size=4)


@quick
@given(values)
def test_json_reads_as_itself(value):
    assert tool(f"intent: [{json.dumps(value, ensure_ascii=False)}]").metadata["intent"] == [value]


@quick
@given(mappings, mappings, st.text("[]{}:,-&*!|>?#'\"<a1 \n\t", max_size=30))
def test_any_manifest_gives_plain_json_or_a_skill_error(front_matter, entry, noise):
    entries = [{"name": "a", **entry}]
    json.dumps(asdict(declared_skill("a", "", entries)), allow_nan=False)
    for files in [
        {"SKILL.md": f"---\n{json.dumps(front_matter)}\n---"},
        {"tools.yaml": json.dumps(entries)},
        {"tools.yaml": noise},
    ]:
        with suppress(SkillError):
            json.dumps(asdict(read(files=files)), allow_nan=False)


def test_runtimes_and_external_dependencies_are_requirements():
    keys = [
        "runtimes: [{name: usd, type: python_package, module: pxr, optional: yes, guidance: Add usd-core}, {}]",
        "external-deps: {tools: [{type: bin, value: ffmpeg, description: Encodes}, {type: env_var, value: FARM}]}",
    ]

    skill = read(keys=keys)

    assert skill.requirements == (
        Requirement("python_package", "pxr", True, "Add usd-core"),
        Requirement("binary", "ffmpeg", False, "Encodes"),
        Requirement("env_var", "FARM"),
    )
    assert [problem.line for problem in skill.problems] == [8]


def test_recipes_and_reference_docs_are_resources():
    keys = ["recipes: Recipes.md", "introspection: ../out.md", "skill-reference-docs: ['docs/**/*.md', gone.md]"]
    documents = ["RECIPES.md", "docs/a b.md", "docs/deep/c.md", "references/api.md"]

    skill = read(keys=keys, scripts=["scripts/run.py", "docs/picture.png", "notes.md", *documents])

    assert [resource.path for resource in skill.resources] == documents
    assert skill.resources[1].uri == "skill://set-dress/docs/a%20b.md"
    assert [str(problem) for problem in skill.problems] == [
        "SKILL.md:9: `../out.md` leaves the skill; give a relative path inside its folder",
        "SKILL.md:10: `gone.md` is not a file of the skill",
    ]
