import json
import shutil
import sys

import psutil
import pytest

from dcc_bridges.updates import manifest, staged
from dcc_bus.errors import BusError
from harness import Stack, free_port, wait_for
from remote.support import Authority, answer, new_token

ENTRY = {"version": "90.1.0", "url": "new.whl", "sha256": "a" * 64}


@pytest.fixture(scope="module")
def applied(workstations, installation, shop):
    """Both commands have applied 90.1.0 at once. It has a new dependency, and has not been launched yet."""
    shop.offer(shop.wheel("90.1.0", needs="studio_glue"))
    before = staged.digest(installation.packages)
    with workstations() as station:
        commands = [station.bin / name for name in ("dcc-mcp-cli", "dcc-mcp-server")]
        processes = [station.spawn(command, "update", "apply", "--yes") for command in commands]
        assert [process.wait() for process in processes] == [0, 0]
        assert staged.digest(installation.packages) == before
        yield station


@pytest.fixture
def updated(applied, station):
    shutil.copytree(applied.home / "updates", station.home / "updates")
    [station.release] = station.releases()
    return station


def test_two_applies_at_once_stage_one_copy_with_only_what_the_installation_lacks(applied, shop):
    [release] = applied.releases()
    assert sorted(path.name for path in release.glob("site/*.dist-info")) == [
        "dcc_mcp_bus-90.1.0.dist-info",
        "studio_glue-1.0.dist-info",
    ]
    assert shop.asked.count("/dcc_mcp_bus-90.1.0-py3-none-any.whl") == 1


def test_commands_and_daemon_use_it_from_the_next_launch_and_a_rollback_undoes_that(updated):
    host = updated.start_script(
        "import dcc_mcp_core; dcc_mcp_core.attach().serve_forever()", python=updated.bin / "python"
    )
    row = host.row()
    assert (row["core_version"], row["host_code_outdated"]) == ("90.0.0", True)
    assert updated.get("/v1/healthz")["version"] == updated.version() == updated.version("dcc-mcp-server") == "90.1.0"
    assert "older host code 90.0.0" in updated.cli("list", "--output", "human").stderr
    said = [each["message"] for each in json.loads(updated.cli("doctor").stdout)["findings"]]
    assert "90.1.0 is in use in place of the installed 90.0.0." in said
    assert f"{row['display_id']} is open with the older host code 90.0.0." in said
    status, checked = updated.post(f"/admin/api/instances/{host.id}/update", {})
    assert (status, checked["host_code_outdated"], checked["current_version"]) == (200, True, "90.0.0")
    assert json.loads((updated.home / "daemon/launch.json").read_text())["python"] == str(updated.bin / "python")

    assert updated.answer("update", "rollback", "--yes")["next_version"] == updated.version() == "90.0.0"
    assert updated.release.exists(), "The daemon still runs from it"
    updated.kill_daemon()
    wait_for(lambda: updated.get("/v1/healthz")["version"] == "90.0.0", "the host to start the old daemon")
    host.wait_until("available")
    assert host.call("probe__echo", text="never restarted") and not host.row()["host_code_outdated"]


def test_files_that_changed_after_staging_are_never_run(updated):
    (updated.release / "site/dcc_bus/__init__.py").write_text('__version__ = "66.6"')
    done = updated.cli("--version")
    assert done.stdout == "dcc-mcp-cli 90.0.0\n" and "files changed" in done.stderr
    assert updated.cli("--version").stderr == ""


def test_a_command_that_fails_to_start_is_carried_out_by_the_old_version(updated):
    (updated.release / staged.VERIFIED).touch()
    shutil.rmtree(updated.release / "site/studio_glue")
    done = updated.cli("--version")
    assert (done.returncode, done.stdout) == (0, "dcc-mcp-cli 90.0.0\n") and "studio_glue" in done.stderr
    assert "90.1.0 is set aside" in updated.cli("doctor").stdout


def test_a_daemon_that_fails_to_start_gives_way_to_the_old_version(updated):
    (updated.release / staged.VERIFIED).touch()
    (updated.release / "site/dcc_bridges/daemon/service.py").write_text("raise RuntimeError('no good')")
    assert updated.answer("list")["total"] == 0
    assert updated.get("/v1/healthz")["version"] == updated.version() == "90.0.0"
    assert str(updated.release) not in psutil.Process(updated.endpoint()["pid"]).environ()["PYTHONPATH"]


def test_a_wheel_whose_daemon_cannot_start_changes_nothing(updated, shop):
    shop.offer(shop.wheel("90.2.0", broken="not_there"))
    error = updated.answer("update", "apply", "--yes", status=1)["error"]
    assert error["kind"] == "update-failed" and "not_there" in error["message"]
    assert updated.releases() == [updated.release] and updated.version() == "90.1.0"


def test_an_update_of_an_update_keeps_the_one_before_and_clears_away_a_killed_one(updated, shop):
    shop.offer(shop.wheel("90.3.0"))
    killed = updated.spawn(updated.bin / "dcc-mcp-cli", "update", "apply", "--yes")
    pip = wait_for(psutil.Process(killed.pid).children, "pip")
    for process in (killed, *pip):
        process.kill()
    killed.wait()
    [remains] = set(updated.releases()) - {updated.release}
    assert updated.version() == "90.1.0"
    assert updated.answer("update", "apply", "--yes")["version_status"] == "staged"
    assert updated.version() == "90.3.0" and not remains.exists()
    [newest] = set(updated.releases()) - {updated.release}
    (newest / "site/dcc_bridges/cli/app.py").write_text("(")
    assert updated.version() == "90.1.0"


def test_nothing_is_staged_without_yes_or_with_a_wrong_digest_or_for_a_downgrade(station, shop):
    wheel = shop.wheel("90.1.0", needs="studio_glue")
    shop.offer(wheel)
    assert "--yes" in station.answer("update", "apply", status=1)["message"]
    refusal = station.answer("update", "apply", "--yes", status=1, DCC_MCP_INSTALL_DISABLED="1")
    assert refusal["error"]["kind"] == "policy-denied"
    shop.offer(wheel, sha256="0" * 64)
    assert "SHA-256" in station.answer("update", "apply", "--yes", status=1)["error"]["message"]
    for listed, cause in [({}, "needs studio-glue==1.0"), ({"studio-glue==1.0": ["0" * 64]}, "0" * 64)]:
        shop.offer(wheel, dependencies=listed)
        assert cause in station.answer("update", "apply", "--yes", status=1)["error"]["message"]
    shop.offer(wheel, dependencies={"--index-url=x": ["0" * 64]})
    assert "dependencies" in station.answer("update", "check", status=1)["error"]["message"]
    shop.offer(wheel, version="89.0")
    assert station.answer("update", "apply", "--yes")["version_status"] == "ahead"
    assert not station.releases()


def test_the_daemon_checks_only_a_manifest_that_was_set_and_only_when_asked(stack, shop):
    shop.publish(b"\xef\xbb\xbf" + json.dumps({"dcc-mcp-server": ENTRY | {"release_notes": "Faster."}}).encode())
    assert json.loads(stack.cli("update", "check").stdout)["version_status"] == "not_configured"
    shop.asked.clear()
    stack.start_daemon("--update-manifest-url", shop.url)
    assert not shop.asked
    found = stack.get("/v1/update/check")
    assert (found["update_available"], found["latest_version"], found["release_notes"]) == (True, "90.1.0", "Faster.")
    assert stack.get("/v1/update/check?current_version=90.1")["version_status"] == "up_to_date"
    assert stack.request("GET", "/v1/update/check?current_version=new")[0] == 400
    assert json.loads(stack.cli("update", "check", "--binary", "dcc-mcp-server").stdout) == found


def test_a_remote_gateway_tells_only_an_admin_and_never_shows_the_manifests_password(stack, shop):
    shop.publish({"dcc-mcp-bus": ENTRY})
    artist, admin = new_token(stack, "artist"), new_token(stack, "operator", "admin")
    authority, port = Authority(stack.folder), free_port()
    address = shop.url.replace("//", "//ann:hunter2@") + "?key=hunter2"
    stack.start_daemon("--remote-port", str(port), *authority.flags("127.0.0.1"), "--update-manifest-url", address)
    with Stack(DCC_MCP_BASE_URL=f"https://127.0.0.1:{port}", DCC_MCP_GATEWAY_CA_FILE=str(authority.file)) as desk:
        assert answer(desk.cli("update", "check", DCC_MCP_GATEWAY_TOKEN=admin))["latest_version"] == "90.1.0"
        assert answer(desk.cli("update", "check", DCC_MCP_GATEWAY_TOKEN=artist), 1)["error"]["kind"] == "forbidden"
        assert "this machine only" in desk.cli("update", "apply", "--yes", DCC_MCP_GATEWAY_TOKEN=admin).stdout
    shop.publish(b"<html>")
    status, refusal = stack.request("GET", "/v1/update/check")
    assert (status, refusal["error"]["kind"]) == (502, "invalid-manifest")
    shown = answer(stack.cli("gateway", "daemon", "status"))["settings"]["update_manifest_url"]
    assert shown == shop.url.replace("//", "//***@") + "?key=***"


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"<html>", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (["dcc-mcp-bus"], "`dcc-mcp-bus`"),
        ({"dcc-mcp-bus": {"version": "1", "url": "a.whl"}}, "sha256"),
        ({"dcc-mcp-bus": ENTRY | {"sha256": "abc"}}, "sha256"),
        ({"dcc-mcp-bus": ENTRY | {"version": 2}}, "version"),
        ({"dcc-mcp-bus": ENTRY | {"version": "../2"}}, "dcc-mcp-bus.version"),
        ({"dcc-mcp-bus": ENTRY | {"url": "file:///new.whl"}}, "dcc-mcp-bus.url"),
        ({"dcc-mcp-bus": ENTRY | {"url": "http://["}}, "dcc-mcp-bus.url"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_manifest_is_refused_by_its_field(shop, content, named):
    shop.publish(content)
    with pytest.raises(BusError, match=named) as refusal:
        manifest.fetch(shop.url, "dcc-mcp-cli")
    assert refusal.value.kind == "invalid-manifest"


def test_a_manifest_may_lie_on_a_share_but_not_come_over_plain_http_from_elsewhere(shop, monkeypatch):
    shop.publish({"dcc-mcp-bus": ENTRY})
    assert (
        manifest.fetch((shop.folder / "manifest.json").as_uri(), "dcc-mcp-cli").url
        == (shop.folder / "new.whl").as_uri()
    )
    monkeypatch.setattr(manifest, "transfer", None)  # So that a broken guard could reach nothing.
    with pytest.raises(BusError, match="https"):
        manifest.fetch("http://studio.invalid/manifest.json", "dcc-mcp-cli")


def test_with_no_update_a_command_loads_nothing_of_this(stack):
    code = (
        "import sys; from dcc_bridges.cli.main import main; main(); print([m for m in sys.modules if 'updates' in m])"
    )
    assert stack.run(sys.executable, "-c", code, "--version").stdout.endswith("[]\n")


def test_components_are_the_extras_of_the_installed_wheel(station):
    listed = {row["component"]: row["status"] for row in station.answer("components", "status")["components"]}
    assert listed == {"paint": "missing", "absent": "missing", "old": "unsupported"}
    assert not station.answer("components", "ensure", "paint", status=1)["changed"]
    installed = station.answer("components", "ensure", "paint", "--yes")
    assert installed["changed"] and installed["packages"][0]["version"] == "1.0"
    assert station.run(station.bin / "python", "-c", "import studio_paint").returncode == 0
    assert "studio-absent" in station.answer("components", "ensure", "absent", "--yes", status=1)["error"]["message"]
    assert "capture node" in station.answer("components", "ensure", "dcc-cua", "--version", "0.6.0", "--yes")["message"]
    assert station.answer("components", "status", "requests", status=1)["error"]["kind"] == "not-found"


def test_installing_another_version_by_hand_sets_the_updates_aside(updated, installation):
    path = installation.packages / "dcc_bus/__init__.py"  # All that tells one of the shop's wheels from another.
    before = path.read_text()
    try:
        path.write_text(before.replace("90.0.0", "90.0.15"))
        assert updated.version() == "90.0.15"
    finally:
        path.write_text(before)
