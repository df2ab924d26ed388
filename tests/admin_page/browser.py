"""Real Chromium on the admin page. A visit fails on any console error, and on any request that leaves the gateway."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import ATTACH

PANELS = ("home", "instances", "skills", "marketplace", "calls", "traces", "jobs", "logs", "analytics")
PANELS += ("integrations", "health")
VIEWS = (*PANELS, "skills?tab=paths", *(f"health?tab={tab}" for tab in ("governance", "traffic", "feedback")))
QUIET = ("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync")
QUIET += ("--disable-component-update",)

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    """Keep it to one module: while it is open, `asyncio.run` cannot be used on this thread."""
    program = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@contextmanager
def visit(browser, stack, view="home", prefix="/admin", expected=(), **options):
    """`expected` has parts of the console errors that the test brings about. `page.urls` has all it requested."""
    options = {"viewport": {"width": 1360, "height": 860}, "locale": "en-GB", **options}
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options) as context:
        page, errors = context.new_page(), []
        page.urls = []
        page.on("console", lambda line: line.type == "error" and errors.append(f"{line.text} {line.location['url']}"))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: page.urls.append(request.url))
        page.goto(f"{stack.url}{prefix}#/{view}")
        try:
            yield page
        finally:
            unexpected = [error for error in errors if not any(part in error for part in expected)]
            assert not unexpected, unexpected
    elsewhere = [url for url in page.urls if not url.removeprefix("blob:").startswith(f"{stack.url}/")]
    assert not elsewhere, elsewhere


def show(page, view):
    """Go to a view, and wait until its data is drawn."""
    page.evaluate("view => { location.hash = `#/${view}` }", view)
    expect(page.locator(f'#side [aria-current=page][href="#/{view.partition("?")[0]}"]')).to_be_attached()
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    expect(page.locator(".alerts")).to_have_text("")


def start_blender_window(stack, screen):
    program = shutil.which("blender") or pytest.skip("blender is not installed")
    code = f"import bpy; bpy.context.preferences.view.show_splash = False; {ATTACH}"
    return stack.join(stack.spawn(program, "--factory-startup", "--python-expr", code, PATH=os.defpath, DISPLAY=screen))
