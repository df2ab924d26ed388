"""How the page loads, signs in and keeps up, and how it looks at a window."""

import shutil
import urllib.request

import pytest
from playwright.sync_api import expect

from admin_page.browser import VIEWS, show, start_blender_window, visit
from harness import display, wait_for

PICTURE = """
import io, PIL.Image
from dcc_mcp_core import skill_image, skill_success
PIL.Image.new("RGB", (7, 5)).save(file := io.BytesIO(), "PNG")
result = skill_success("Drawn.", images=[skill_image(file.getvalue(), "image/png")])
"""
SET_HIDDEN = """hidden => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def test_a_token_is_asked_for_and_serves_pictures_and_events_under_any_path(browser, stack):
    stack.start_daemon("--require-token", "--admin-path", "/studio/ops")
    token = stack.endpoint()["token"]
    with urllib.request.urlopen(f"{stack.url}/studio/ops/") as shell:
        assert "frame-ancestors 'none'" in shell.headers["Content-Security-Policy"]
        assert shell.headers["X-Content-Type-Options"] == "nosniff"
    for path in ("/admin", "/studio/ops/api/calls", "/studio/ops/static/../routes.py"):
        assert stack.request("GET", path)[0] == 401
    anonymous = stack.request
    stack.request = lambda verb, path, body=None, _=None: anonymous(
        verb, path, body, {"Authorization": f"Bearer {token}"}
    )

    with visit(browser, stack, prefix="/studio/ops", expected=["401", "TrustedHTML"]) as page:
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text("not accepted")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        for view in VIEWS:  # With nothing to show yet.
            show(page, view)
        show(page, "calls")
        expect(page.locator(".empty")).to_contain_text("No calls yet")
        stack.start_host().call("probe__execute_python", code=PICTURE)
        page.get_by_role("link", name="execute_python").click()
        expect(page.locator("img.picture")).to_have_js_property("naturalWidth", 7)
        assert token not in " ".join(
            [*page.urls, page.url, page.content(), page.evaluate("JSON.stringify(localStorage)")]
        )
        with pytest.raises(Exception, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>'")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_focused()
    assert not any(token in log.read_text() for log in stack.folder.rglob("*.log"))


def test_a_hidden_tab_asks_for_nothing_and_a_restart_is_survived(browser, stack):
    stack.start_daemon()
    with visit(browser, stack, "calls", expected=["net::ERR_"]) as page:
        expect(page.locator("#connection")).to_have_text("Live")
        page.get_by_role("searchbox").focus()
        stack.kill_daemon()
        expect(page.locator(".alerts")).to_contain_text("not answering")
        stack.start_daemon()
        host = stack.start_host()
        host.call("probe__echo", text="after the restart")
        expect(page.get_by_role("table")).to_contain_text("after the restart")
        expect(page.locator(".alerts")).to_have_text("")
        expect(page.get_by_role("searchbox")).to_be_focused()

        with page.expect_event("requestfailed", lambda request: request.url.endswith("/events")):
            page.evaluate(SET_HIDDEN, True)
        asked = len(page.urls)
        host.call("probe__echo", text="while hidden")
        page.wait_for_timeout(2000)
        assert page.urls[asked:] == []
        page.evaluate(SET_HIDDEN, False)
        expect(page.get_by_role("table")).to_contain_text("while hidden")


def test_no_admin_serves_no_page(stack):
    stack.start_daemon("--no-admin")
    assert [stack.request("GET", path)[0] for path in ("/admin", "/admin/static/app.js")] == [404, 404]


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="Xvfb is not installed")
def test_a_thumbnail_runs_no_tool_and_respects_the_pause(browser, stack):
    stack.start_daemon()
    with display("480x360") as screen:
        host = start_blender_window(stack, screen)
        route = f"/admin/api/instances/{host.id}/thumbnail"
        picture = wait_for(lambda: stack.get(route).get("jpeg"), "a thumbnail", 60)
        with visit(browser, stack, "instances") as page:
            expect(page.get_by_alt_text("The window of Blender")).to_have_js_property("naturalWidth", 480)
            assert picture.startswith("/9j/")
            assert stack.get("/v1/debug/calls")["calls"] == []
            host.call("probe__execute_python", code="import dcc_mcp_core; dcc_mcp_core.attach().paused = True")
            expect(page.locator(".thumbnail")).to_contain_text("paused")
            expect(page.locator(".thumbnail img")).to_have_count(0)
