import pytest

from dcc_bridges.feedback import github, routing
from dcc_bridges.feedback.filing import CREATE, Filing
from dcc_bus.errors import BusError
from dcc_nodes.gateway.services.finding import read
from harness import is_gone, wait_for


def binding(step):
    return step["argv"][step["argv"].index("--reviewed") + 1]


def test_only_the_reviewed_command_writes_and_only_once(desk):
    path = desk.finding(intent="Ask @everyone\n```\n# $(reboot)")
    routed = desk.answer("feedback", "route", path, "--catalog", desk.catalog, "--json")
    assert routed["issues_url"] == "https://github.com/studio/adapter/issues" and routed["fingerprint_matches"]
    command = ("feedback", "file", path, "--catalog", desk.catalog)
    plan = desk.answer(*command)
    desk.answer(*command, "--create", "--yes", status=2)
    assert desk.issues() == [] and not desk.daemons()
    assert desk.answer(*plan["next_step"]["argv"][1:])["status"] == "created"
    assert desk.answer(*plan["next_step"]["argv"][1:])["status"] == "already_filed"
    [issue] = desk.issues()
    assert (issue["title"], issue["body"]) == (plan["title"], plan["body"])
    assert "````text\nAsk @everyone\n```\n# $(reboot)\n````" in issue["body"]


def test_one_exact_match_gets_a_comment(desk):
    desk.set_issues({}, {"body": desk.fields()["fingerprint"]})
    filing = Filing(desk.finding(), desk.catalog)
    step = filing.plan(None)["next_step"]
    assert (step["action"], step["issue"]) == ("comment", 2)
    assert filing.write(2, binding(step))["status"] == "commented"
    assert [len(issue["comments"]) for issue in desk.issues()] == [0, 1]


def test_similar_or_several_matches_are_never_chosen(desk):
    filing, exact = Filing(desk.finding(), desk.catalog), {"body": desk.fields()["fingerprint"]}
    desk.set_issues({"title": "Rig_Kit__mirror is slow"})
    plan = filing.plan(None)
    assert "next_step" not in plan and [each["action"] for each in plan["options"]] == ["comment", "create"]
    desk.set_issues(exact, exact)
    assert (filing.plan(None)["status"], filing.plan(None)["options"]) == ("review_required", [])
    with pytest.raises(BusError, match="#1, #2"):
        filing.write(1, binding(plan["options"][0]))


def test_any_change_since_the_review_stops_the_write(desk):
    reviewed = binding(Filing(desk.finding(), desk.catalog).plan(None)["next_step"])

    def refused(path, decision=CREATE):
        before = desk.issues()
        with pytest.raises(BusError) as refusal:
            Filing(path, desk.catalog).write(decision, reviewed)
        assert desk.issues() == before
        return refusal.value

    assert refused(desk.finding(intent="Something else.")).kind == "review-outdated"
    assert refused(desk.finding().rename(desk.folder / "other.json")).kind == "review-outdated"
    assert refused(desk.finding(), 1).kind == "review-outdated"
    assert refused(desk.finding(observed="In /mnt/show")).kind == "not-public-safe"
    assert "`fingerprint`" in refused(desk.finding(host_version="2025")).message
    assert "65536" in refused(desk.finding(repro={"steps": ["so " * 1000] * 30})).message
    desk.set_issues({"body": desk.fields()["fingerprint"], "indexed": False})
    assert refused(desk.finding()).kind == "ambiguous"
    for behaviour, started in (
        ({"fails": "list"}, False),
        ({"garbles": True}, False),
        ({"fails": "create"}, "unknown"),
    ):
        desk.set_issues(**behaviour)
        error = refused(desk.finding())
        assert (error.kind, error.started) == ("tracker-failed", started)
    desk.set_catalog({"description": "Edited"})
    assert refused(desk.finding()).kind == "review-outdated"
    desk.set_issues({})
    reviewed = binding(Filing(desk.finding(), desk.catalog).plan(1)["next_step"])
    desk.set_issues({"state": "CLOSED"})
    assert "closed" in refused(desk.finding(), 1).message


def test_a_tracker_that_hangs_is_ended_with_its_children(desk, monkeypatch):
    desk.set_issues(hangs=True)
    wait = github.subprocess.Popen.wait

    def once_it_has_a_child(process, timeout=None):
        wait_for(lambda: (desk.folder / "child").read_text(), "the child")
        return wait(process, timeout and 0.01)

    monkeypatch.setattr(github.subprocess.Popen, "wait", once_it_has_a_child)
    with pytest.raises(BusError, match="did not end"):
        Filing(desk.finding(), desk.catalog).plan(None)
    wait_for(lambda: is_gone(int((desk.folder / "child").read_text())), "the child's end")


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        ([{"name": "another"}], "Nothing says"),
        ([{"url": ""}], "Nothing says"),
        ([{}, {"url": "https://github.com/studio/fork"}], "Several"),
        ([{"issues_url": "https://github.com/studio/fork/issues"}], "Several"),
        ([{"url": "https://github.com.invalid/studio/adapter"}], "`url`"),
        ([{"url": "https://github.com/studio/.."}], "`url`"),
    ],
)
def test_missing_or_conflicting_ownership_is_refused(desk, entries, said):
    desk.set_catalog(*entries)
    with pytest.raises(BusError, match=said):
        routing.route(read(desk.finding())[0], desk.catalog)


def test_a_skill_owns_its_own_faults(desk, monkeypatch):
    (skill := desk.folder / "skills" / "rig-kit").mkdir(parents=True)
    links = "metadata:\n  dcc-mcp:\n    dcc: maya\n    links:\n      repo: https://github.com/studio/rigs\n"
    (skill / "SKILL.md").write_text(f"---\nname: rig-kit\ndescription: Rigs.\n{links}---\n")
    found = read(desk.finding(phase="skill"))[0]
    with pytest.raises(BusError, match="Nothing says"):
        routing.route(found, desk.catalog)
    monkeypatch.setenv("DCC_MCP_SKILL_PATHS", str(skill.parent))
    assert routing.route(found, None)[:2] == ("studio/rigs", "skill_metadata")
    desk.set_catalog({"package": {"format": "skill-bundle", "skills": ["rig-kit"]}})
    with pytest.raises(BusError, match="Several"):
        routing.route(found, desk.catalog)
