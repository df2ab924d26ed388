"""Records, name checks, the recorder and the watcher, and the advice for names that are replaced."""

import re
import shutil
import threading
from pathlib import Path

import pytest
import yaml

import dcc_mcp_core as core
from dcc_mcp_core.adapter_contracts import UiBounds, UiControlNode
from dcc_skills.tool_entry import legal_name
from harness import ROOT, wait_for

COUNT = '{"type": "object", "required": ["count"]}'


def test_a_valid_tool_name_is_one_that_the_gateway_leaves_alone():
    for name in ("a", "_A-b9", "a" * 64):
        core.validate_tool_name(name)
        assert legal_name(name) == name and re.match(core.TOOL_NAME_RE, name)
    for name in ("", "a.b", "a" * 65, "a\n", "é"):
        assert legal_name(name) != name
        with pytest.raises(ValueError, match="1 to 64"):
            core.validate_tool_name(name)
    core.validate_action_id("scene.get_info2")
    for name in ("", "Scene", "a-b", "a..b", "a.1"):
        with pytest.raises(ValueError, match="action id"):
            core.validate_action_id(name)


def test_tools_given_as_records_are_served_with_their_hints():
    registry, reads = core.ToolRegistry(), core.ToolAnnotations(read_only_hint=True)
    registry.register("look", annotations=reads)
    registry.register_batch(
        [
            core.ToolDefinition("count", "Count them.", COUNT, annotations=reads),
            core.ToolDeclaration("wipe", destructive=True, execution="async", thread_affinity="any"),
        ]
    )
    with core.McpHttpServer(registry, core.McpHttpConfig(gateway_port=0)).start() as handle:
        look, count, wipe = (handle.request("describe", tool_slug=name)["tool"] for name in ("look", "count", "wipe"))
    assert look["annotations"] == count["annotations"] == {"readOnlyHint": True}
    assert count["inputSchema"]["required"] == ["count"] and wipe["annotations"] == {"destructiveHint": True}
    assert {"execution": "async", "affinity": "any"}.items() <= wipe["_meta"]["dcc"].items()


def test_nested_records_come_back_from_their_dictionaries():
    window = UiControlNode("main", "window", children=[UiControlNode("ok", "button", bounds=UiBounds(1, 2, 3, 4))])
    for record in (
        core.UiSnapshot(window),
        core.PromptDefinition("light", "Light it.", [core.PromptArgument("mood", "Noon or dusk.", True)]),
        core.ResourceDefinition("studio://naming", "naming", "Our rules."),
        core.ToolDefinition("count", "", COUNT, annotations=core.ToolAnnotations("Count")),
    ):
        assert type(record).from_dict(record.to_dict()) == record


def test_an_adapters_subclass_still_reads_its_nested_records():
    own = type("Prompt", (core.PromptDefinition,), {"__module__": "a_script_that_is_not_imported"})
    read = own.from_dict({"name": "light", "description": "", "arguments": [{"name": "mood", "description": ""}]})
    assert read.arguments == [core.PromptArgument("mood", "")]


def test_a_steps_policy_has_the_public_types():
    spec = core.WorkflowSpec("{name: n, steps: [{id: a, tool: t, timeout_secs: 9, retry: {max_attempts: 3}}]}")
    policy = spec.steps[0].policy
    assert policy == core.StepPolicy(9, policy.retry)
    assert isinstance(policy.retry, core.RetryPolicy) and policy.retry.max_attempts == 3


def test_ui_requests_fit_the_ui_control_tools():
    tools = yaml.safe_load(Path(core.get_bundled_skills_dir(), "ui-control", "tools.yaml").read_text())["tools"]
    check = {tool["name"]: core.ToolValidator(tool["input_schema"]).validate for tool in tools}
    choice = core.UiActionRequest("units", "select_option", option="cm", snapshot_id="s1").to_dict()
    assert check["act"](choice) == (True, []) and choice["text"] == "cm"
    assert check["wait_for"]({"condition": core.UiWaitCondition("enabled", label="OK").to_dict()}) == (True, [])


def test_a_recorder_counts_each_recording_once():
    recorder = core.ToolRecorder("farm")
    with recorder.start("bake", "maya") as recording:
        recording.finish(True)
    with pytest.raises(KeyError), recorder.start("bake", "maya"):
        raise KeyError
    bake = recorder.metrics("bake")
    assert (bake.invocation_count, bake.failure_count, bake.success_rate()) == (2, 1, 0.5)
    for ms in range(100, 0, -1):
        recorder.record("render", True, ms)
    render = recorder.metrics("render")
    assert (render.avg_duration_ms, render.p95_duration_ms, render.p99_duration_ms) == (pytest.approx(50.5), 95, 99)
    assert recorder.all_metrics() == [bake, render]
    recorder.reset()
    assert recorder.metrics("bake") is None


def test_a_watcher_follows_its_folders_and_leaves_no_thread(write_skill):
    root, watcher, seen = write_skill("rigs"), core.SkillWatcher(debounce_ms=10), []
    with pytest.raises(RuntimeError, match="not a folder"):
        watcher.watch(f"{root}/absent")
    watcher.watch(root)
    write_skill("props")
    assert [skill.name for skill in watcher.skills()] == ["props", "rigs"]
    watcher.on_reload(lambda: seen.append(watcher.skill_count()))
    shutil.rmtree(f"{root}/props")
    wait_for(lambda: seen[-1:] == [1])
    assert watcher.unwatch(root) and not watcher.unwatch(root)
    assert (watcher.skills(), watcher.watched_paths()) == ([], [])
    wait_for(lambda: "dcc-mcp watcher" not in [thread.name for thread in threading.enumerate()])


def test_a_function_of_ones_own_runs_as_a_job_that_can_be_cancelled():
    began = threading.Event()

    def spin(_):
        began.set()
        while True:
            core.check_cancelled()
            yield

    server = core.McpHttpServer(core.ToolRegistry(), core.McpHttpConfig(gateway_port=0))
    server.registry.register("spin", execution="async")
    server.register_handler("spin", spin)
    with server.start() as handle:
        job_id = handle.request("call", tool_slug="spin")["output"]["job_id"]
        assert began.wait(30)
        handle.request("cancel_job", job_id=job_id)
        wait_for(lambda: handle.request("job", job_id=job_id)["status"] == "cancelled")


def test_each_name_that_the_manual_calls_replaced_says_so_when_imported():
    table = (ROOT / "docs" / "migrating.md").read_text(encoding="utf-8").partition("| Name | Use |")[2]
    names = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*?)\|", table.partition("\n\n")[0], re.MULTILINE)))
    assert len(names) > 15
    for name in names:
        with pytest.raises(ImportError, match=f"{name} is replaced. \\w+"):
            getattr(core, name)
