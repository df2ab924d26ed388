"""Skills on real hosts: edits on disk, mistakes, filters, and the context that a launcher sets."""

import json
import os
import shutil
import sys
from urllib.parse import quote

import pytest

from harness import ROOT, wait_for

ECHO = "def main(text): return text"


def skill(name, keys="", tools="- name: say", script=ECHO):
    manifest = f"---\ndescription: About {name}.\nmetadata: {{dcc-mcp: {{tools: tools.yaml, {keys}}}}}\n---"
    return {f"{name}/SKILL.md": manifest, f"{name}/tools.yaml": tools, f"{name}/scripts/say.py": script}


def problems(host):
    return host.row()["skill_problems"]


def read(stack, uri):
    return stack.get(f"/v1/resources/{quote(uri, safe='')}")["contents"][0]["text"]


def test_new_changed_broken_and_removed_skills_show_up_by_themselves(stack, write):
    folder = write(skill("old") | skill("doomed") | skill("cracked") | skill("torn"))
    host = stack.start_host(DCC_MCP_SKILL_PATHS=str(folder))
    assert host.call("doomed__say", text="a") == "a"

    shutil.rmtree(folder / "doomed")
    write({"cracked/tools.yaml": "- name: say\n  affinity: sideways", "torn/SKILL.md": "---\n[\n---"})
    write(skill("new") | {"old/scripts/say.py": "def main(word, times): return word * times"})
    wait_for(
        lambda: host.post("old__say", {"word": "a", "times": 2})[0] == host.post("new__say", {"text": ""})[0] == 200
    )

    assert host.post("old__say", {"text": "a"})[1]["error"]["kind"] == "invalid-params"
    assert host.post("doomed__say", {"text": "a"})[1]["error"]["kind"] == "unknown-slug"
    assert host.call("cracked__say", text="a") == host.call("torn__say", text="a") == "a"
    cracked, torn = problems(host)
    assert cracked.startswith(f"{folder / 'cracked'}/tools.yaml:2: tool `say`: `affinity` must be")
    assert "torn/SKILL.md:3: invalid YAML" in torn and torn.endswith("(the last good version stays in use)")

    write({"cracked/tools.yaml": "- name: shout", "torn/SKILL.md": "Still no front matter"})
    wait_for(lambda: "must start with" in problems(host)[0])
    assert host.call("cracked__shout", text="a") == host.call("torn__say", text="a") == "a"

    assert stack.cli("gateway", "daemon", "restart").returncode == 0
    assert wait_for(lambda: host.post("torn__say", {"text": "a"})[1].get("output")) == "a"
    assert host.post("cracked__say", {"text": "a"})[1]["error"]["kind"] == "unknown-slug"


def test_a_script_or_helper_that_stops_compiling_runs_as_it_last_was(stack, write):
    files = skill("a", script="import _word\ndef main(): return _word.WORD") | {"a/scripts/_word.py": "WORD = 1"}
    host = stack.start_host(DCC_MCP_SKILL_PATHS=str(write(files)))

    write({"a/scripts/say.py": "\ndef main(:", "a/scripts/_word.py": "WORD = ("})

    assert host.call("a__say") == 1
    wait_for(lambda: len(problems(host)) == 2)
    assert any("a/scripts/say.py:2: invalid Python" in problem for problem in problems(host))
    write({"a/scripts/say.py": "def main(): return 2", "a/scripts/_word.py": ""})
    assert host.call("a__say") == 2
    wait_for(lambda: not problems(host))


def test_a_removed_or_renamed_skills_helpers_are_cleaned_up(stack, write, tmp_path):
    helper = f"def cleanup(): open({str(tmp_path / 'cleaned')!r}, 'a').write('x')"
    folder = write(skill("a", script="import _held\ndef main(): return 1") | {"a/scripts/_held.py": helper})
    host = stack.start_host(DCC_MCP_SKILL_PATHS=str(folder))
    assert host.call("a__say") == 1

    (folder / "a").rename(folder / "b")

    assert wait_for((folder / "cleaned").read_text) == "x"
    assert wait_for(lambda: host.post("b__say")[1].get("output")) == 1


def test_describe_and_load_name_what_the_host_lacks(stack, write):
    keys = (
        "runtimes: [{name: json, type: python_package}, {name: hou, type: python_package, guidance: Use Houdini.}], "
        "external-deps: {tools: [{type: bin, value: husk}, {type: env_var, value: FARM}, {type: mcp, value: x}]}"
    )
    folder = write(skill("a", keys, script="def main(size: float = 2): return size"))
    host = stack.start_host(DCC_MCP_USER_SKILL_PATHS=str(folder), FARM="x", PATH=str(folder))

    described = wait_for(lambda: (found := stack.post("/v1/describe", {"skill_name": "a"})[1]).get("missing") and found)
    assert [(each["name"], each["guidance"]) for each in described["missing"]] == [
        ("hou", "Use Houdini."),
        ("husk", ""),
    ]
    assert described["scope"] == "user"
    for name in ("husk", "husk.exe"):
        (folder / name).touch(0o755)
    assert [each["name"] for each in stack.post("/v1/load_skill", {"skill_name": "a"})[1]["missing"]] == ["hou"]
    tool = stack.post("/v1/describe", {"tool_slug": "a__say"})[1]
    assert [each["name"] for each in tool["missing"]] == ["hou"]
    assert tool["tool"]["inputSchema"]["properties"] == {"size": {"type": "number", "default": 2}}
    assert host.call("a__say", size="2") == 2
    assert host.post("a__say", {"size": "large"})[0] == 400


def test_a_hung_disk_holds_up_neither_attach_nor_calls(stack, write):
    folder = write(skill("old"))
    gate = folder / "gate"
    code = f"""
import os, time, dcc_mcp_core
scandir = os.scandir
def stalled(path):
    while str(path) == {str(folder)!r} and not os.path.exists({str(gate)!r}):
        open({str(gate)!r} + ".waiting", "w").close()
        time.sleep(0.02)
    return scandir(path)
os.scandir = stalled
dcc_mcp_core.attach(skill_paths=[{str(folder)!r}]).serve_forever()"""
    stack.start_daemon()
    sources = os.pathsep.join(str(ROOT / name) for name in ("bus", "skills", "nodes", "bridges"))
    process = stack.spawn(os.environ.get("DCC_TEST_PYTHON37", sys.executable), "-c", code, PYTHONPATH=sources)

    assert wait_for(stack.instances)[0]["status"] == "booting"
    gate.touch()
    host = stack.join(process)
    (folder / "gate.waiting").unlink(missing_ok=True)
    gate.unlink()
    wait_for((folder / "gate.waiting").exists, "the next look")
    assert host.call("old__say", text="a") == "a"


def test_each_bad_skill_is_refused_by_name_and_the_rest_work(stack, write):
    bomb = "\n".join(["a0: &a0 [x]", *(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12))])
    files = skill("bomb", tools=bomb) | skill("hen", "depends: egg") | skill("egg", "depends: hen")
    files |= skill("mixed", tools="- say\n- {name: out, source_file: ../hen/scripts/say.py}")
    files |= skill("guarded", "allow-implicit-invocation: false") | skill("foreign", "products: [maya]")
    host = stack.start_host(DCC_MCP_SKILL_PATHS=str(write(files)), DCC_MCP_MINIMAL="0")

    bombed, escaped = problems(host)
    assert "bomb/tools.yaml" in bombed and "once its aliases are expanded" in bombed
    assert "mixed/tools.yaml:2: tool `out`" in escaped and "leaves the skill" in escaped
    assert host.call("mixed__say", text="a") == "a"
    assert stack.post("/v1/unload_skill", {"skill_name": "guarded"})[0] == 200
    errors = [host.post(f"{name}__say", {"text": "a"})[1]["error"] for name in ("hen", "guarded", "foreign")]
    assert [error["kind"] for error in errors] == ["skill-not-loaded", "skill-not-loaded", "unknown-slug"]
    assert "hen -> egg -> hen" in errors[0]["message"]
    assert stack.post("/v1/load_skill", {"skill_name": "guarded"})[0] == 200
    assert host.call("guarded__say", text="a") == "a"


def test_a_skill_without_tools_is_found_and_read(stack, write):
    manifest = "---\nname: house-style\ndescription: How we light a shot.\n---\nKey first."
    folder = write({"house-style/SKILL.md": manifest, "house-style/references/rim light.md": "Behind."})
    stack.start_host(DCC_MCP_SKILL_PATHS=str(folder))

    found = stack.post("/v1/search", {"query": "lighting a shot", "kind": "skill"})[1]["skills"]

    assert found[0]["name"] == "house-style"
    assert stack.post("/v1/search", {"query": "lighting a shot"})[1]["skills"] == found[:1]
    assert "skills" not in stack.post("/v1/search", {"query": "undo"})[1]
    assert stack.post("/v1/describe", {"skill_name": "house-style"})[1]["instructions"] == "Key first."
    assert read(stack, "skill://house-style/references/rim%20light.md") == "Behind."


def test_the_launch_context_is_recorded_without_secrets_and_searchable(stack):
    context = {"PROJECT": "场景", "TASK": "fx", "PACKAGE_PROVENANCE": "a-1.0;https://ci:hunter2@git.example/b"}
    env = {f"DCC_MCP_{name}": value for name, value in (context | {"PROJECT_TOKEN": "hunter2"}).items()}

    row = stack.start_host(**env).row()

    assert row["metadata"] == {
        "project": "场景",
        "task": "fx",
        "package_provenance": "a-1.0;https://ci:***@git.example/b",
    }
    stack.start_host(DCC_MCP_TASK="layout")
    hit = stack.post("/v1/search", {"query": "echo", "scene_hint": "场景"})[1]["hits"][0]
    [listed] = json.loads(read(stack, "gateway://instances?query=FX"))["instances"]
    assert hit["instance_id"] == listed["instance_id"] == row["instance_id"]
    assert not any(b"hunter2" in path.read_bytes() for path in stack.home.rglob("state.db*"))


@pytest.mark.skipif(sys.platform != "linux", reason="builds a locale for glibc")
@pytest.mark.skipif(not __file__.isascii(), reason="In these locales Python cannot read this clone's .pth file")
@pytest.mark.parametrize(("locale", "encoding"), [("C", "utf-8"), ("POSIX", "ascii"), ("zh_CN.GBK", "gbk")])
def test_a_foreign_folder_and_argument_make_the_round_trip_in_any_locale(stack, write, locale, encoding):
    script = '''\
import sys
def main(text):
    """回声 🎬"""
    print(text)
    return [text, "球体🎬", sys.getfilesystemencoding()]'''
    folder = write({f"场景 ñ/{name}": text for name, text in skill("echo", script=script).items()})
    if encoding == "gbk":
        assert stack.run("localedef", "-i", "zh_CN", "-f", "GBK", stack.folder / locale).returncode == 0
    stack.env |= {"LC_ALL": locale, "LOCPATH": str(stack.folder), "DCC_MCP_SKILL_PATHS": str(folder / "场景 ñ")}
    stack.env.pop("PYTHONUTF8", None)
    host = stack.start_host(**{"PYTHONUTF8": "0"} if encoding == "ascii" else {})

    body = host.post("echo__say", {"text": "球体🎬"})[1]
    typed = stack.cli("call", "echo__say", "--json-file", "-", input='{"text": "球体🎬"}')

    assert body["output"] == json.loads(typed.stdout)["output"] == ["球体🎬", "球体🎬", encoding]
    assert body["stdout"] == "球体🎬\n"
    assert stack.post("/v1/describe", {"tool_slug": "echo__say"})[1]["tool"]["description"] == "回声 🎬"
    assert "About echo" in read(stack, "skill://echo/SKILL.md")
