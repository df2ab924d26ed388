"""What a person does on the page, against real Blender."""

import csv
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

from admin_page.browser import VIEWS, show, visit
from harness import wait_for

MARKUP = '<img src=x onerror="window.ran=1">'
OLDER_HOST = "import dcc_bus; dcc_bus.__version__ = '0.0.1'; import dcc_mcp_core as core; core.attach().serve_forever()"
AGENT = {"x-dcc-mcp-agent-id": "modeller"}


@pytest.fixture(scope="module")
def page(browser, blender):
    with visit(browser, blender.stack) as page:
        yield page


def has_object(blender, name):
    """It is asked with a read-only tool, which makes no undo step."""
    return blender.call("get_object_info", names=[name])["success"]


def downloaded(page, button):
    with page.expect_download() as saved:
        page.get_by_role("button", name=button).click()
    return Path(saved.value.path()).read_text("utf-8-sig")


def open_call(page, blender, tool, arguments, headers=AGENT):
    status, body = blender.post(tool, arguments, headers)
    assert status == 200, body
    show(page, f"calls?id={body['request_id']}")
    return page.get_by_label("The chosen call")


def test_text_from_tools_and_scenes_stays_text(page, blender):
    blender.call("save_scene", path=str(blender.stack.folder / f"{MARKUP}.blend"))
    detail = open_call(page, blender, "create_cube", {"name": MARKUP}, {"x-dcc-mcp-agent-id": f"={MARKUP}"})
    expect(detail.locator(".changes")).to_contain_text(MARKUP)
    report = {"tool_name": MARKUP, "intent": MARKUP, "blocker": MARKUP, "severity": "blocked"}
    assert blender.stack.post("/v1/feedback", report)[0] == 201
    blender.stack.post("/v1/search", {"query": MARKUP})
    for view in ("home", "instances", "calls", "analytics", "health?tab=feedback", "health?tab=searches"):
        show(page, view)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("[onerror]").count() == 0
    assert page.evaluate("window.ran") is None

    show(page, "calls?tool=create_cube")
    rows = list(csv.DictReader(downloaded(page, "Export CSV").splitlines()))
    assert f"'={MARKUP}" in [row["agent_id"] for row in rows]


def test_an_object_where_text_belongs_sets_no_attributes(page):
    drawn = page.evaluate("""async () => {
        const { h, parse, render } = await import("/admin/static/dom.js");
        const parent = document.createElement("div");
        render(parent, h("a", parse('{"href": "x", "toString": 1}')));
        return parent.innerHTML;
    }""")
    assert drawn == '<a>{"href":"x","toString":1}</a>'


def test_a_tool_is_run_from_its_form_and_undone_from_its_call(page, blender):
    show(page, "skills")
    page.get_by_role("searchbox").fill("uv sphere")
    page.get_by_role("link", name="create_sphere").click()
    page.get_by_label("radius").first.fill("2.5")
    page.get_by_label(re.compile("^name")).fill("Ball")
    page.get_by_label(re.compile("^smooth")).select_option("false")
    page.get_by_label(re.compile("^location")).fill("1, two, 3")
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#runner .notice")).to_contain_text("location takes numbers")
    page.get_by_label(re.compile("^location")).fill("1, 2, 3")
    page.keyboard.press("Enter")
    expect(page.locator("#runner .changes")).to_contain_text("Ball")
    [call] = blender.stack.get("/v1/debug/calls?tool=create_sphere&agent_id=admin-page")["calls"]
    assert call["arguments"] == {"radius": 2.5, "smooth": False, "name": "Ball", "location": [1, 2, 3]}

    page.get_by_role("link", name="See the call").click()
    undo = page.get_by_label("The chosen call").get_by_role("button", name="Undo")
    undo.press("Enter")
    page.get_by_role("dialog").press("Escape")
    expect(undo).to_be_focused()
    assert has_object(blender, "Ball")
    undo.press("Enter")
    page.get_by_role("dialog").get_by_role("button", name="Undo").click()
    expect(page.get_by_label("The chosen call")).to_contain_text("Undone")
    assert not has_object(blender, "Ball")


def test_a_destructive_tool_asks_first(page, blender):
    show(page, "skills?tool=blender_objects__delete_objects")
    page.get_by_label(re.compile("^names")).fill("Light\n")
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_role("dialog")).to_contain_text('"Light"')
    assert has_object(blender, "Light")
    page.get_by_role("dialog").get_by_role("button", name="Run").click()
    expect(page.locator("#runner .changes")).to_contain_text("RemovedLight")


def test_a_call_shows_its_picture_and_waterfall(page, blender):
    detail = open_call(page, blender, "render_image", {"width": 48, "height": 32, "samples": 1})
    expect(detail.locator("img")).to_have_js_property("naturalWidth", 48)
    expect(detail.locator(".waterfall li")).to_contain_text(["Gateway", "Queue", "Bus", "Host"])
    widths = [bar.bounding_box()["width"] for bar in detail.locator(".span").all()]
    assert min(widths) > 0 and max(widths) > sum(widths) / 4


def test_the_charts_add_up_to_the_audit(page, blender):
    blender.call("get_scene_info")
    stats = blender.stack.get("/v1/debug/stats")
    show(page, "analytics")
    expect(page.locator("main")).to_contain_text(f"{stats['token_usage']['total_tokens']:,} tokens in the last 30 days")
    tips = page.locator(".plot").first.locator("[title]").evaluate_all("bars => bars.map((bar) => bar.title).join()")
    assert sum(map(int, re.findall(r"(?:Succeeded|Failed): (\d+)", tips))) == stats["total_calls"]


def test_calls_are_filtered_and_opened_by_keyboard(page, blender):
    assert blender.post("create_cone", {"radius": "wide"}, AGENT)[0] == 400
    show(page, "home")
    page.reload()
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to content")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_be_focused()
    page.get_by_role("link", name="Calls", exact=True).press("Enter")
    page.get_by_label("Outcome").select_option("failure")
    page.get_by_role("searchbox").fill("cone")
    expect(page).to_have_url(re.compile("q=cone"))
    row = page.get_by_role("table").get_by_role("link")
    expect(row).to_have_text(["create_cone"])
    row.press("Enter")
    expect(page.get_by_label("The chosen call")).to_be_focused()
    expect(page.get_by_label("The chosen call")).to_contain_text("It never started")
    page.get_by_role("button", name="Issue report").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("invalid-params")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Issue report")).to_be_focused()
    page.keyboard.press("Escape")
    expect(row).to_be_focused()


def test_live_updates_keep_focus_typing_and_what_is_open(page, blender):
    detail = open_call(page, blender, "get_scene_info", {})
    detail.get_by_text("Result", exact=True).click()
    row = page.get_by_role("table").get_by_role("link").first.element_handle()
    row.focus()
    asked = len(page.urls)
    for _ in range(60):  # More than a page, so the focused row is pushed off it.
        blender.call("probe__echo", text="flood")
    blender.call("probe__echo", text="the last")
    expect(page.get_by_role("table")).to_contain_text("the last")
    assert row.evaluate("row => row === document.activeElement")
    expect(detail.locator("details", has_text="Result")).to_have_attribute("open", "")
    assert sum("/api/calls?" in url for url in page.urls[asked:]) < 20

    show(page, "skills?tool=probe__echo")
    page.get_by_label(re.compile("^text")).fill("half typed")
    other = blender.stack.start_script(OLDER_HOST)
    expect(page.get_by_label("Instance", exact=True)).to_contain_text(other.id[:8])
    expect(page.get_by_label(re.compile("^text"))).to_have_value("half typed")
    expect(page.get_by_label(re.compile("^text"))).to_be_focused()

    show(page, "instances")
    card = page.get_by_role("article", name="Python")
    expect(card).to_contain_text("older host code")
    card.get_by_role("button", name="Check for updates").click()
    expect(card.get_by_role("status")).to_contain_text("0.0.1")
    other.process.kill()
    expect(page.get_by_role("table", name="Recently closed")).to_contain_text("Host died")


def test_a_job_is_cancelled_and_a_workflow_approved(page, blender):
    stack = blender.stack
    show(page, "jobs")
    steps = [{"id": "ask", "kind": "approve", "prompt": MARKUP}, {"id": "make", "tool": "create_torus"}]
    run = stack.post("/v1/workflows", {"spec": {"name": "ring", "steps": steps}})[1]["workflow_id"]
    job = blender.call("probe__count_async", steps=3000)["job_id"]
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.get_by_role("button", name="Cancel count_async").click()
    page.get_by_role("button", name="Stop it").click()
    wait_for(lambda: stack.get(f"/v1/jobs/{job}")["status"] == "cancelled")
    expect(page.get_by_label("ring", exact=True)).to_contain_text(MARKUP)
    page.get_by_role("button", name="Approve").click()
    wait_for(lambda: stack.get(f"/v1/workflows/{run}")["status"] == "completed")
    assert has_object(blender, "Torus")


def test_a_refused_approval_stops_its_workflow(page, blender):
    steps = [{"id": "ask", "kind": "approve", "prompt": "A cylinder?"}, {"id": "make", "tool": "create_cylinder"}]
    run = blender.stack.post("/v1/workflows", {"spec": {"name": "pillar", "steps": steps}})[1]["workflow_id"]
    show(page, "jobs")
    page.get_by_label("pillar", exact=True).get_by_role("button", name="Refuse").click()
    page.get_by_label("Reason").fill("Not in this shot")
    page.get_by_role("dialog").get_by_role("button", name="Refuse").click()
    expect(page.get_by_role("table", name="Ended workflows")).to_contain_text("Not in this shot")
    assert blender.stack.get(f"/v1/workflows/{run}")["status"] == "failed" and not has_object(blender, "Cylinder")


def test_undo_is_offered_only_on_the_latest_edit_and_its_bundle_downloads(page, blender):
    detail = open_call(page, blender, "create_empty", {"name": "Earlier"})
    expect(detail.get_by_role("button", name="Undo")).to_be_visible()
    blender.call("create_empty", name="Later")
    expect(detail.get_by_role("button", name="Undo")).to_have_count(0)
    bundle = json.loads(downloaded(page, "Private debug bundle"))
    assert (bundle["trace"]["arguments"], bundle["instance"]["instance_id"]) == ({"name": "Earlier"}, blender.id)


def test_traffic_is_shown_and_exported(browser, stack, tmp_path):
    (tmp_path / "traffic.yaml").write_text("enabled: true\nsinks: [{kind: admin_live}]")
    stack.start_daemon("--traffic-config", tmp_path / "traffic.yaml")
    stack.post("/v1/call", {"tool_slug": "nothing", "arguments": {"text": "seen", "password": "hunter2"}})
    with visit(browser, stack, "health?tab=traffic") as page:
        expect(page.locator("main")).to_contain_text("The latest 2 frames")
        text = downloaded(page, "Export")
    assert len([json.loads(line) for line in text.splitlines()]) == 2 and "nothing" in text and "hunter2" not in text


def test_a_skill_folder_is_added_and_removed(page, blender, tmp_path):
    show(page, "skills?tab=paths")
    page.get_by_label("A folder of skills").fill(str(tmp_path))
    page.keyboard.press("Enter")
    page.get_by_role("button", name=f"Remove {tmp_path}").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_role("table")).not_to_contain_text(str(tmp_path))


def test_a_webhook_is_tried_and_saved_with_its_secrets_masked(page):
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            received.append((self.path, self.headers["X-Key"]))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        show(page, "integrations")
        card = page.get_by_role("region", name="Webhook")
        card.get_by_text("Settings").click()
        card.get_by_label("URL").fill(f"http://127.0.0.1:{server.server_port}/hush")
        card.get_by_label("Headers").fill("X-Key: a: b")
        card.get_by_role("button", name="Save").click()
        expect(card.get_by_label("URL")).to_have_value(re.compile(r"\*\*\*$"))
        card.get_by_role("button", name="Send a test").click()
        wait_for(lambda: ("/hush", "a: b") in received)
        card.get_by_role("button", name="Remove").click()
        page.get_by_role("dialog").get_by_role("button", name="Remove").click()
        expect(card.locator(".badge")).to_have_text("Off")
        server.shutdown()


def test_a_copied_snippet_is_what_setup_writes(page, blender):
    show(page, "home?client=cursor")
    page.get_by_role("button", name="Copy the entry for Cursor").click()
    expect(page.locator("#toasts > *").last).to_have_text("Copied.")  # Earlier ones may still show.
    assert blender.stack.cli("setup", "--client", "cursor", "--yes").returncode == 0
    written = (blender.stack.folder / ".cursor/mcp.json").read_text()
    assert json.loads(page.evaluate("navigator.clipboard.readText()")) == json.loads(written)


def test_every_view_fits_a_narrow_window_and_names_its_controls(browser, blender):
    blender.call("get_scene_info")
    unnamed = """() => [...document.querySelectorAll("a, button, input, select, textarea")]
        .filter((each) => !(each.ariaLabel || each.labels?.length || each.matches("a, button") && each.textContent))
        .map((each) => each.outerHTML)"""
    with visit(browser, blender.stack, viewport={"width": 400, "height": 700}, color_scheme="dark") as page:
        for view in (*VIEWS, "skills?tool=blender_primitives__create_sphere"):
            show(page, view)
            assert page.evaluate("document.documentElement.scrollWidth") <= 400, view
            assert page.evaluate(unnamed) == [], view
