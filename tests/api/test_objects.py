import json
import re
import sys
from pathlib import Path

import pytest

import dcc_mcp_core as core
from harness import ROOT, free_port

COUNT = {"type": "object", "required": ["count"], "properties": {"count": {"type": "integer"}}}


@pytest.fixture
def dispatcher():
    dispatcher = core.ToolDispatcher(core.ToolRegistry())
    dispatcher.registry.register("share", input_schema=COUNT)
    dispatcher.register_handler("share", lambda params: 6 // params["count"])
    return dispatcher


def test_a_direct_call_is_checked_as_the_gateway_would(dispatcher):
    assert dispatcher.dispatch("share", '{"count": "2"}') == {
        "action": "share",
        "output": 3,
        "validation_skipped": False,
    }
    for name, text, error in (
        ("share", "{}", ValueError),
        ("share", "{", ValueError),
        ("share", '{"count": 0}', RuntimeError),
        ("other", "{}", KeyError),
    ):
        with pytest.raises(error):
            dispatcher.dispatch(name, text)
    dispatcher.registry.set_action_enabled("share", False)
    with pytest.raises(PermissionError):
        dispatcher.dispatch("share", '{"count": 1}')
    assert dispatcher.registry.entries("python") == []


def test_a_validator_passes_only_what_is_valid_as_it_stands():
    validator = core.ToolValidator.from_schema_json("\ufeff" + json.dumps(COUNT))
    assert validator.validate('{"count": 1}') == (True, [])
    for text in ('{"count": "1"}', "{}", "[]", "{", "[" * 100_000):
        valid, [reason] = validator.validate(text)
        assert not valid and reason
    with pytest.raises(ValueError, match="not valid JSON Schema"):
        core.ToolValidator({"properties": {"a": {"type": "float"}}})


def test_bad_registrations_and_settings_are_refused_at_once():
    registry = core.ToolRegistry()
    for keys in ({"name": ""}, {"name": "a", "input_schema": "{"}, {"name": "a", "title": object()}):
        with pytest.raises(ValueError):
            registry.register(**keys)
    assert registry.list_actions() == []
    with pytest.raises(ValueError, match="65535"):
        core.McpHttpConfig(port=70000)
    with pytest.raises(AttributeError, match="belong to the daemon"):
        core.McpHttpConfig(request_timeout_ms=5).gateway_read_only = True


def test_a_pipeline_runs_its_hooks_round_each_call(dispatcher):
    pipeline, seen = core.ToolPipeline(dispatcher), []
    pipeline.add_callable(seen.append, lambda name, success: seen.append(success))
    timing, audit = pipeline.add_timing(), pipeline.add_audit()
    pipeline.add_rate_limit(1, 600_000)
    assert pipeline.dispatch("share", '{"count": 3}')["output"] == 2
    with pytest.raises(RuntimeError, match="rate limit"):
        pipeline.dispatch("share", '{"count": 3}')
    assert seen == ["share", True, "share", False] and timing.last_elapsed_ms("share") is not None
    assert [record["success"] for record in audit.records()] == [True, False]


def test_a_pipeline_logs_a_failure_that_has_no_message(dispatcher, caplog):
    def refuse(_):
        raise PermissionError

    pipeline = core.ToolPipeline(dispatcher)
    pipeline.add_logging()
    pipeline.add_callable(refuse)
    with caplog.at_level("INFO"), pytest.raises(PermissionError):
        pipeline.dispatch("share", '{"count": 3}')
    assert caplog.messages[-1].endswith("PermissionError()")


def test_results_are_envelopes():
    result = core.success_result("Made", prompt="Next", name="ball")
    assert json.loads(result.to_json()) == core.skill_success("Made", prompt="Next", name="ball")
    failed = result.with_context(size=2).with_error("Late")
    assert (failed.success, failed.context, result.success) == (False, {"name": "ball", "size": 2}, True)
    try:
        raise KeyError("radius")
    except KeyError:
        caught = core.from_exception("No radius", possible_solutions=["Give one"])
    assert (caught.error, caught.context["possible_solutions"]) == ("KeyError", ["Give one"])
    assert "raise KeyError" in caught.context["traceback"]


def test_a_failing_subscriber_stops_no_other(caplog):
    bus, seen = core.EventBus(), []
    bus.subscribe("save", lambda **_: 1 / 0)
    second = bus.subscribe("save", lambda path: seen.append(path))
    bus.publish("save", path="a")
    assert bus.unsubscribe("save", second) and not bus.unsubscribe("save", second)
    bus.publish("save", path="b")
    assert seen == ["a"] and "ZeroDivisionError" in caplog.text


def test_skills_come_after_their_dependencies_and_bad_ones_are_skipped(write_skill):
    root = write_skill("a-rig", depends=["z-bones"])
    write_skill("z-bones")
    write_skill("lamps", dcc="nuke")
    write_skill("broken")
    Path(root, "broken", "SKILL.md").write_text("---\nname: [\n---\n")

    def ours(skills):
        return [skill.name for skill in skills if skill.skill_path.startswith(root)]

    skills, skipped = core.scan_and_load([root], "maya")
    assert (ours(skills), skipped) == (["z-bones", "a-rig"], [f"{root}/broken"])
    write_skill("orphan", depends=["absent"])
    with pytest.raises(ValueError, match="orphan -> absent"):
        core.scan_and_load([root])
    skills, skipped = core.scan_and_load_lenient([root])
    assert (ours(skills), skipped[1:]) == (["z-bones", "a-rig", "lamps"], [f"{root}/orphan"])
    assert f"{root}/lamps" in core.SkillScanner().scan([root])

    catalog = core.SkillCatalog(core.ToolRegistry())
    assert catalog.discover([root]) >= 4 and catalog.discover([root]) == 0
    assert catalog.load_skill("a-rig") == ["a_rig__make"]
    assert [skill.name for skill in catalog.list_skills("loaded")] == ["a-rig", "z-bones"]
    assert catalog.search_skills("lamps")[0].name == catalog.get_skill_info("lamps")["name"] == "lamps"
    assert catalog.unload_skill("a-rig") == 1 and catalog.registry.get_action("a_rig__make") is None
    assert core.SkillCatalog(core.SkillScanner()).load_skill("a-rig") is False
    assert list(Path(core.get_bundled_skills_dir()).glob("*/SKILL.md"))


def test_the_sandbox_refuses_counts_and_logs(tmp_path):
    policy = core.SandboxPolicy()
    policy.allow_actions(["look", "wipe"])
    policy.deny_actions("wipe")
    policy.allow_paths([tmp_path / "shot"])
    policy.set_max_actions(1)
    context = core.SandboxContext(policy)
    assert core.InputValidator(context).validate("wipe") == (False, "The policy does not allow wipe.")
    assert context.execute_with_handler("look", '{"at": 1}', lambda params: params["at"]) == "1"
    for action in ("other", "look"):
        with pytest.raises(RuntimeError, match="policy"):
            context.execute_with_handler(action, "{}", pytest.fail)
    assert [entry.outcome for entry in context.audit_log.entries()] == ["denied", "success", "denied", "denied"]
    paths = ("shot/a.ma", "shot/../b.ma", "shot2/c.ma")
    assert [context.is_path_allowed(tmp_path / path) for path in paths] == [True, False, False]

    rules = core.InputValidator()
    rules.require_string("code", max_length=9)
    rules.forbid_substrings("code", ["exec("])
    assert [rules.validate(json.dumps({"code": code}))[0] for code in ("exec", "a exec(", "x" * 10, 1)] == [1, 0, 0, 0]


def test_the_log_goes_where_it_is_sent(stack):
    code = """import dcc_mcp_core as c
d = c.ToolDispatcher(c.ToolRegistry()); d.register_handler("a", len); d.dispatch("a")
c.TelemetryConfig("farm").with_stdout_exporter().with_json_logs().init(); d.dispatch("a")"""
    done = stack.run(sys.executable, "-c", code, DCC_MCP_LOG="debug")
    assert done.stderr.count("a succeeded") == 1
    assert {"service.name": "farm", "message": "a succeeded"}.items() <= json.loads(done.stdout).items()


def test_the_manuals_server_examples_run(stack, tmp_path):
    manual = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    blocks = [block for block in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "server.start()" in block]
    code = "".join(blocks).replace("8765", str(free_port())).replace("/opt/paint/skills", str(tmp_path))
    done = stack.run(sys.executable, "-c", code)
    assert (len(blocks), done.returncode, done.stderr, done.stdout.splitlines()[1:]) == (2, 0, "", ["Hello, Ada"])
