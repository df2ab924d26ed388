"""Tools that dcc-mcp-core's users call by name on one host's endpoint."""

import json

import pytest

from harness import Caller, Stack
from remote.support import Guest

RECIPES = "\ufeff# Rigs\r\n\r\n## mirror\r\n\r\n```python\r\n## left to right\r\n```\r\n\r\n## bind\r\n\r\nSkin it.\r\n"
TOOLS = """
groups: [{name: extended}]
tools:
  - {name: bake, description: Bake it., execution: async, timeout_hint_secs: 600}
  - {name: count, description: Count them., group: extended}
"""


def write_skill(root, name):
    files = {
        "SKILL.md": f"---\nname: {name}\ndescription: Recipes for rigs.\nmetadata:\n  dcc-mcp:\n"
        "    {tools: tools.yaml, recipes: RECIPES.md}\n---\n## Usage\n",
        "tools.yaml": TOOLS,
        "scripts/run.py": "def main(of: str = ''):\n    return len(of)\n",
        "RECIPES.md": RECIPES,
        "references/our names.md": "## Joints\n\nEnd in _jnt.",
        "notes.txt": "Not a document.",
    }
    for path, text in files.items():
        (root / name / path).parent.mkdir(parents=True, exist_ok=True)
        (root / name / path).write_bytes(text.encode())


@pytest.fixture(scope="module")
def host():
    with Stack() as stack:
        skills = stack.folder / "skills"
        write_skill(skills, "rig-kit")
        write_skill(skills, "secret-kit")
        stack.start_daemon(DCC_MCP_GATEWAY_ALLOWED_SKILL_NAMES="rig-kit,late-kit,skill-files")
        yield stack.start_host(DCC_MCP_SKILL_PATHS=str(skills), DCC_MCP_HOT_RELOAD="0")


def mcp(host, method, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return host.stack.post(f"/mcp/{host.id}", body, {"Accept": "application/json"})[1]["result"]


def test_documents_and_recipes_are_read_without_loading_their_skill(host):
    agent = Caller(host)
    paths = [file["path"] for file in agent.call("skill_refs__list", skill="rig-kit")["files"]]
    assert paths == ["SKILL.md", "RECIPES.md", "references/our names.md"]
    assert agent.call("skill_refs__read", skill="rig-kit", path=paths[2])["content"].endswith("_jnt.")
    assert agent.call("recipes__list", skill="rig-kit")["anchors"] == ["mirror", "bind"]
    recipe = agent.call("recipes__get", skill="rig-kit", anchor="mirror")["content"]
    assert recipe == "## mirror\n\n```python\n## left to right\n```"
    assert "no recipe" in agent.refusal("recipes__get", skill="rig-kit", anchor="Joints")
    for path in ("notes.txt", "../secret-kit/RECIPES.md"):
        assert "no document" in agent.refusal("skill_refs__read", skill="rig-kit", path=path)
    assert "no skill" in agent.refusal("skill_refs__read", skill="secret-kit", path="RECIPES.md")


def test_a_token_reads_the_documents_of_its_own_applications_alone(host):
    ask = {"tool_slug": host.slug("skill_refs__read"), "arguments": {"skill": "rig-kit", "path": "RECIPES.md"}}
    assert "Skin it" in str(Guest(host.stack, "reader", read_only=True).ok("POST", "/v1/call", ask))
    status, answer = Guest(host.stack, "other", dcc_types=["maya"]).request("POST", "/v1/call", ask)
    assert status == 404 and "Skin it" not in str(answer)


def test_reloading_is_a_tool_too(host):
    write_skill(host.stack.folder / "skills", "late-kit")
    assert host.post("late_kit__count")[0] == 404
    status, body = host.stack.post(
        f"/v1/dcc/python/instances/{host.id}/call", {"backend_tool": "dcc_admin__reload_skills"}
    )
    assert (status, body["output"]["success"]) == (200, True)
    assert host.call("late_kit__count", of="ab") == 2


def test_the_older_discovery_names_and_the_hints_of_a_long_tool(host):
    def tool(name, **arguments):
        return json.loads(mcp(host, "tools/call", name=name, arguments=arguments)["content"][0]["text"])

    assert "of" in tool("describe_tool", tool_slug="rig_kit__count")["tool"]["inputSchema"]["properties"]
    assert tool("activate_group", skill_name="rig-kit", group="extended")["activated_groups"] == ["extended"]
    assert tool("call_tool", tool_slug="rig_kit__count", arguments={"of": "abc"})["output"] == 3
    listed = {each["name"]: each for each in mcp(host, "tools/list")["tools"]}
    assert listed["rig_kit__bake"]["annotations"] == {"deferredHint": True}
    assert listed["rig_kit__bake"]["_meta"] == {"dcc": {"timeout_hint_secs": 600}}
    assert "annotations" not in listed["rig_kit__count"] and "call_tool" not in listed
