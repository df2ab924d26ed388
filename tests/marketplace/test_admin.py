"""The admin routes and the panel, on a real daemon with a real host."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from admin_page.browser import chromium, visit
from marketplace.shop import Shop, files_in, write
from remote.support import Guest

API = "/admin/api/marketplace"


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path / "shop")
    shop.offer(dcc=["python"], description="Builds <b>rigs</b>.")
    shop.offer("farm", dcc=["maya", "blender"], description="Submits renders.")
    return shop


@pytest.mark.parametrize("switch", ["read-only", "scripts", "a host's scripts"])
def test_policy_refuses_an_install(stack, shop, switch):
    flags = {"read-only": ["--read-only"], "scripts": ["--disable-execute-python"]}.get(switch, [])
    stack.start_daemon(*flags, DCC_MCP_MARKETPLACE_SOURCES=str(shop.catalog))
    if not flags:
        stack.start_host(DCC_MCP_DISABLE_ARBITRARY_SCRIPT="1")
    status, answer = stack.post(f"{API}/install", {"name": "rig-tools"})
    assert (status, answer["error"]["kind"]) == (403, "policy-denied")
    assert stack.request("GET", f"{API}/installed")[1]["packages"] == []
    assert stack.request("GET", f"{API}/catalog?q=renders")[1]["entries"][0]["name"] == "farm"


def test_only_an_admin_token_that_may_write_changes_anything(stack, shop):
    stack.start_daemon(DCC_MCP_MARKETPLACE_SOURCES=str(shop.catalog))
    assert Guest(stack, "whole", "tools", "admin").ok("POST", f"{API}/install", {"name": "rig-tools"})["success"]
    shop.offer(version="2.0.0", dcc=["python"])
    before = files_in(stack.home / "marketplace")
    asks = {
        "install": {"name": "farm", "dcc": "maya"},
        "update": {"all": True},
        "uninstall": {"name": "rig-tools"},
        "sources": {"source": str(shop.catalog)},
    }
    for guest, reading in [
        (Guest(stack, "tools"), 403),
        (Guest(stack, "reader", "tools", "admin", read_only=True), 200),
        (Guest(stack, "maya", dcc_types=["maya"]), 403),
    ]:
        for prefix in (API, "/v1/debug/marketplace"):
            assert guest.request("GET", f"{prefix}/installed")[0] == reading, guest.name
            for action, body in asks.items():
                assert guest.request("POST", f"{prefix}/{action}", body)[0] == 403, (guest.name, action)
    assert files_in(stack.home / "marketplace") == before


def test_a_user_adds_a_source_then_installs_updates_and_removes_a_package(stack, shop):
    stack.start_daemon()
    host = stack.start_host()
    assert stack.post(f"{API}/install", {"name": "farm", "source": str(shop.catalog)})[0] == 404

    with chromium() as browser, visit(browser, stack, "marketplace") as page:

        def press(*labels):
            page.get_by_role("button", name=labels[0]).click()
            for label in labels[1:]:
                page.get_by_role("dialog").get_by_role("button", name=label).click()

        page.get_by_role("link", name="Add your studio's catalog").click()
        page.get_by_label("A catalog").fill(str(shop.catalog))
        press("Add source")
        expect(page.get_by_role("table")).to_contain_text(str(shop.catalog))
        page.get_by_role("link", name="Browse").click()
        expect(page.get_by_role("table")).to_contain_text("Builds <b>rigs</b>.")
        page.get_by_label("Search packages").fill("rig")
        expect(page.get_by_role("table")).not_to_contain_text("farm")
        press("Install rig-tools", "Install")
        expect(page.locator("#toasts")).to_contain_text("Installed rig-tools.")
        assert host.call("rig_tools__which")["message"] == "1.0.0"

        [row] = stack.request("GET", f"{API}/installed")[1]["packages"]
        write(Path(row["path"]), {"mine.txt": ""})
        assert stack.post(f"{API}/uninstall", {"name": "rig-tools"})[0] == 409
        shop.offer(version="2.0.0", dcc=["python"])
        page.get_by_role("link", name="Installed (1)").click()
        press("Update to 2.0.0", "Update")
        expect(page.get_by_role("dialog")).to_contain_text("mine.txt")
        press("Lose them")
        expect(page.locator("#toasts")).to_contain_text("Updated rig-tools.")
        assert host.call("rig_tools__which")["message"] == "2.0.0"
        press("Uninstall rig-tools", "Uninstall")
        expect(page.get_by_text("Nothing is installed")).to_be_visible()
    assert host.post("rig_tools__which")[0] == 404
    audited = json.dumps(stack.request("GET", "/admin/api/calls")[1])
    assert all(f"marketplace_{action}" in audited for action in ("sources", "install", "update", "uninstall"))

    done = json.loads(stack.cli("marketplace", "install", "rig-tools", "--reload").stdout)
    assert [row["instance_id"] for row in done["reload"]["instances"]] == [host.id]
    assert host.call("rig_tools__which")["message"] == "2.0.0"
