"""What is derived from a script's text: its schema, its description, and the way it is run."""

import inspect
from textwrap import dedent

import jsonschema_rs
import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcc_bus.errors import BusError
from dcc_nodes.gateway.calls import arguments
from dcc_skills.manifest import read_skill

GUARD = "\nif __name__ == '__main__':\n    main()\n"


def skill_of(script, entry="{name: run}", name="run.py", **helpers):
    texts = {"SKILL.md": f"---\nname: s\ntools: [{entry}]\n---", f"scripts/{name}": dedent(script)}
    texts |= {f"scripts/{stem}.py": text for stem, text in helpers.items()}
    return read_skill({"folder": "s", "listing": [], "files": {path: text.encode() for path, text in texts.items()}})


def tool_of(*arguments, **options):
    skill = skill_of(*arguments, **options)
    assert skill.problems == ()
    return skill.tools[0]


def test_a_main_that_only_forwards_is_followed_without_running_the_script():
    tool = tool_of('''
        """The module."""
        raise SystemExit("never run")

        def place(name: str, at: Optional[List[float]] = None, *, mode: Literal["a", "b"] = "a", size=1, _own=0,
                  target: "int | str | None" = 2, thing: Mesh = make()):
            """Put a prop
            on the floor.

            Args:
                name: What to call it.
                at (list): Where, in
                    metres: x, y, z.
            """

        @skill_entry
        def main(**kwargs):
            """Entry point."""
            return place(**kwargs)
        ''')

    assert tool.description == "Put a prop on the floor."
    assert tool.shown_schema == {
        "type": "object",
        "required": ["name"],
        "properties": {
            "name": {"type": "string", "description": "What to call it."},
            "at": {"type": "array", "items": {"type": "number"}, "description": "Where, in metres: x, y, z."},
            "mode": {"type": "string", "enum": ["a", "b"], "default": "a"},
            "size": {"type": "number", "default": 1},
            "target": {"anyOf": [{"type": "integer"}, {"type": "string"}], "default": 2},
            "thing": {},
        },
    }
    assert tool.input_schema["required"] == ["name"]


@pytest.mark.parametrize(
    "notes", [":param float a: The first.\n:returns: x", "Parameters\n----------\na : float\n    The first.\nb : int"]
)
def test_sphinx_and_numpy_docstrings_are_read(notes):
    tool = tool_of(f'def main(a, b):\n """Add.\n\n{notes}"""')

    assert (tool.description, tool.shown_schema["properties"]) == (
        "Add.",
        {"a": {"description": "The first."}, "b": {}},
    )


def test_what_the_author_declares_wins():
    tool = tool_of('def main(a, b): "Derived."', "{name: run, description: Mine, input_schema: {type: object}}")

    assert (tool.description, tool.shown_schema) == ("Mine", {"type": "object"})


@pytest.mark.parametrize(
    "script",
    [
        "def main(params): pass",
        "def main(whole: dict): pass",
        "def main(spec): spec.get('a')",
        "def main(spec): spec['a']",
        "@supplies_context\ndef main(context, a=1): pass",
        "def f(a, b): pass\ndef main(**k):\n k.setdefault('a', 1)\n return f(**k)",
        "def f(a, b): pass\ndef main(**k): return f(a=1, b=2, **k)",
        "def f(a, b): pass\nf = partial(f, 1, 2)\ndef main(**k): return f(**k)",
        "def main(a, b): pass\nif old:\n def main(): pass",
        "from helper import f\ndef main(**k): return f(**k)",
        "def main(**k): return main(**k)",
    ],
)
def test_nothing_is_required_where_the_script_might_do_without(script):
    assert "required" not in (tool_of(script).input_schema or {})


@pytest.mark.parametrize("parameter", ["prefix", "prefix: str", "prefix='a'"])
def test_a_lone_plain_parameter_is_never_handed_the_whole_mapping(parameter):
    tool = tool_of(f"def main({parameter}): pass")
    assert arguments.validate(tool, {"prefix": "a", "_private": 1})
    for wrong in ({"prefx": "a"}, {"prefix": "a", "other": 1}, *([] if "=" in parameter else [{}])):
        with pytest.raises(BusError, match="It takes prefix"):
            arguments.validate(tool, wrong)


def test_text_never_reaches_a_parameter_of_another_type():
    tool = tool_of("def main(overwrite=False, copies: int = 1, names: list[str] | None = None, frame=1, tag=''): pass")
    given = {"overwrite": "false", "copies": "3", "names": '["a"]', "frame": "last", "tag": "7"}
    assert arguments.validate(tool, given) == {**given, "overwrite": False, "copies": 3, "names": ["a"]}
    for wrong in ({"overwrite": "no"}, {"names": "Cube"}):
        with pytest.raises(BusError, match=r"It takes overwrite \(boolean\), copies \(integer\)"):
            arguments.validate(tool, wrong)


parameters = st.lists(st.sampled_from(["", ": int", ": str = 'x'", " = 1.5", ": list[int] = None"]), max_size=3)
calls = st.dictionaries(st.sampled_from(["p0", "p1", "p2", "other"]), st.sampled_from([1, True, None, [1.5], {}]))


@given(parameters, st.booleans(), calls)
@settings(derandomize=True, deadline=None, database=None, max_examples=200)
def test_a_derived_schema_refuses_no_call_without_text_that_python_would_take(endings, has_rest, call):
    listed = [f"p{number}{ending}" for number, ending in enumerate(sorted(endings, key=lambda text: "=" in text))]
    script = f"def f({', '.join(listed + ['**rest'] * has_rest)}): pass\ndef main(**k): return f(**k)"
    namespace = {}
    exec(script, namespace)

    if not jsonschema_rs.is_valid(tool_of(script).input_schema or {}, call):
        with pytest.raises(TypeError):
            inspect.signature(namespace["f"]).bind(**call)


def test_a_default_that_no_message_could_carry_is_left_out():
    tool = tool_of(r'def main(a=1e999, b=b"x", c="\ud800", d=99999999999999999999, e={1}, f={[]: 1}): "\ud800"')

    assert tool.shown_schema["properties"] == {name: {} for name in "abcdef"}
    assert msgpack.packb(tool.description)


@pytest.mark.parametrize(
    ("script", "in_process"),
    [
        ("print('done')", False),
        ("def main() -> int:\n print('{}')\n return status" + GUARD.replace("main()", "exit(main())"), False),
        ("def main() -> int:\n print('counting')\n return count" + GUARD, True),
        ("def main():\n argv = ['ffmpeg']\n return run(argv)" + GUARD, True),
        ("def run(): print('never called')", True),
        ("__mcp_result__ = {'success': True}", True),
        ("def main():\n print('{}')\n return 0 if ok else 1" + GUARD, False),
        ("import sys\ndef main(): return json.load(sys.stdin)" + GUARD, False),
        ("import argparse\ndef main(argv=None): argparse.ArgumentParser().parse_args(argv)" + GUARD, False),
        ("def main(): print('hello')", True),
        ("def main():\n print('log')\n return {'success': True}" + GUARD, True),
        ("def main():\n print('step')\n yield" + GUARD, True),
        ("def main(**kwargs): print(sys.argv)" + GUARD, True),
        ("def main(): return {}\nif __name__ == '__main__': print(main(), sys.argv)", True),
        ("from elsewhere import main", True),
        ("def main():\n import maya.cmds\n print('{}')" + GUARD, True),
        ("from . import _scene\ndef main(): print('{}')" + GUARD, True),
    ],
)
def test_a_python_script_is_a_subprocess_only_if_it_is_written_as_a_program(script, in_process):
    assert tool_of(script, _scene="import _deeper", _deeper="import _scene, bpy").in_process is in_process
    assert tool_of(script, "{name: run, requires_in_process: true}").in_process


def test_other_scripts_run_by_their_type():
    suffixes = ["sh", "bash", "BAT", "cmd", "ps1", "vbs", "js", "jsx", "ts", "mel", "ms"]

    assert [suffix for suffix in suffixes if tool_of("", name=f"run.{suffix}").in_process] == ["mel", "ms"]


@pytest.mark.parametrize("script", ["\ndef main(:", "x = " + "(" * 5000, "x = " + "1+" * 50_000 + "1", "\0"], ids=len)
def test_a_script_that_cannot_be_parsed_is_named_and_keeps_its_tool(script):
    skill = skill_of(script)

    assert [tool.input_schema for tool in skill.tools] == [None]
    assert [(each.file, each.message[:14]) for each in skill.problems] == [("scripts/run.py", "invalid Python")]
