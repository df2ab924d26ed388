import json

import pytest

from dcc_bridges.feedback import bundle, public
from dcc_bus import __version__
from dcc_bus.errors import BusError
from dcc_nodes.gateway.services.finding import read

# None is real. They are joined here so that no scanner takes them for leaks.
PLANTED = [
    "/mnt/shows/nightjar/sh010",
    "(/nightjar)",
    r"P:\shows\nightjar",
    "p:/nightjar",
    r"\\filer\nightjar",
    "//filer/nightjar",
    "~/nightjar",
    "../nightjar",
    "$JOB/nightjar",
    "shows/nightjar/sh010",
    "%2Fmnt%2Fnightjar",
    "／mnt／nightjar",
    "nightjar_v012.blend",
    "http://nightjar.invalid/a",
    "nightjar@studio.invalid",
    "192.0.2.41",
    "nightjar.local",
    "password=nightjar",
    '{"api_key": "nightjar"}',
    "Authorization: Bearer nightjar-nightjar",
    "ghp" + "_nightjar0123456789abcdef",
    "AKIA" + "NIGHTJAR01234567",
    "glpat" + "-nightjarnightjar",
    "eyJ" + "hbGciOiJub25lIn0.nightjar.",
    "-----BEGIN " + "OPENSSH PRIVATE KEY-----nightjar",
    "5f4dcc3b5aa765d61d8327deb882cf99",
    "q7Lw2Zr9Xk4Vb1Nm8Tc3Hy6P",
    "0a1b2c3d-1111-2222-3333-444455556666",
    "\nimport nightjar\n",
    "cmds.polySphere(name='nightjar')",
    "[(0.5, 1.25, 2.0), (3.5, 4.0, 5.5), (6.0, 7.5, 8.25)]",
    "night\u200bjar",
]


def test_whatever_was_planted_in_the_evidence_stays_out_of_the_bundle(desk):
    everything = " ".join(PLANTED) + " plain nightjar"
    host = desk.start_host("--scene", "/mnt/nightjar.blend", "--server-name", "nightjar")
    host.post("probe__echo", {"nightjar": everything}, request_id="nightjar-1")
    frames = ['File "/nightjar/dcc_nodes/host/node.py", line 7, in x', 'File "/a/dcc_nightjar/rig.py", line 9, in x']
    lines = [*frames, *PLANTED, f"NightjarError: {everything!r}", f"KeyError: {everything!r}"]
    (desk.folder / "nightjar.41.log").write_text("\n".join(lines))
    (desk.folder / "nightjar.411.log").write_text("OSError")
    report = {"status": "done", "dcc_type": "maya", "adapter_version": "1.2.0", "core_version": "0.1.0"}
    (desk.folder / "install.json").write_text(json.dumps(report | {"steps": PLANTED, everything: everything}))
    evidence = {"request_id": "nightjar-1", "instance_id": host.id, "notes": everything}
    path = desk.finding(evidence=evidence, attachments=PLANTED)

    options = ("--dcc-pid", "41", "--log-dir", desk.folder, "--install-report", "install.json", "--json")
    made = desk.answer("feedback", "bundle", path, *options)
    text = json.dumps(made, ensure_ascii=False)
    private = [*PLANTED, "nightjar", str(desk.folder), desk.endpoint()["token"], desk.url, host.id[:8], "\\"]
    assert [each for each in private if each.lower() in text.lower()] == []
    assert made["complete"] and made["finding"]["observed"] == desk.fields()["observed"]
    parts = {name: each["data"] for name, each in made["components"].items()}
    assert parts["host_errors"] == {"lines": ["in dcc_nodes.host.node, line 7", "KeyError"]}
    assert parts["install_report"] == {"status": "done", "steps": len(PLANTED)}
    assert parts["doctor"]["daemon"] == {"running": True, "healthy": True, "version": __version__}
    assert parts["issue_report"]["error_kind"] == "invalid-params"


def test_a_finding_that_claims_to_be_safe_is_refused_for_what_was_planted_in_it(desk):
    def refusal(**changes):
        try:
            public.view(read(desk.finding(**changes))[0])
        except BusError as error:
            assert "nightjar" not in error.message
            return error.message
        return ""

    assert refusal() == refusal(host_version="27.0.0.874") == ""
    assert [each for each in PLANTED if "`observed`" not in refusal(observed=f"It said {each} and stopped.")] == []
    assert "`repro.argv[2]`" in refusal(repro={"argv": ["login", "--token", "nightjar"]})
    assert "`host_version`" in refusal(host_version="2026 at /opt/nightjar")
    status = desk.fields()["redaction_status"]
    assert "needs-review" in refusal(redaction_status=status | {"mode": "needs-review"})
    assert "scripts_excluded" in refusal(redaction_status=status | {"scripts_excluded": False})


def test_what_is_missing_is_said_and_no_daemon_is_started(desk):
    made = desk.answer("feedback", "bundle", desk.finding(evidence={"request_id": "r1"}))
    missing = {name for name, each in made["components"].items() if each["status"] == "unavailable"}
    assert missing == {"issue_report", "host_errors", "install_report"} and not made["complete"]
    assert not desk.daemons()


def test_an_install_report_must_be_a_finished_one_of_the_same_installation(desk):
    path, found = desk.folder / "install.json", read(desk.finding(core_version="1.2.0"))[0]
    good = {"status": "done", "dcc_type": "maya", "adapter": {"name": "dcc-mcp-bus", "version": "1.2.0"}}

    def build(report, given=path):
        path.write_text(json.dumps(report))
        return bundle.build(found, None, given, None, None, 1)["components"]["install_report"]

    assert build(good)["status"] == "included"
    flaws = {"`status`": {"status": "planned"}, "`dcc_type`": {"dcc_type": "nuke"}, "256 KiB": {"a": "a" * (1 << 18)}}
    for named, change in flaws.items():
        with pytest.raises(BusError, match=named):
            build(good | change)
    (link := desk.folder / "link.json").symlink_to(path)
    with pytest.raises(BusError, match="is a link"):
        build(good, link)
