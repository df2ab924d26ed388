"""Only the owner gets in."""

import os
import socket
import stat
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from dcc_bridges.web import owner
from harness import wait_for


def status(stack, **headers):
    return stack.request("GET", "/v1/instances", headers={k.replace("_", "-"): v for k, v in headers.items()})[0]


def bearer(stack):
    return f"Bearer {(stack.home / 'daemon' / 'token').read_text()}"


def test_the_owner_needs_no_token_on_loopback(shared):
    assert status(shared) == status(shared, Host=f"localhost:{shared.port}") == status(shared, Origin=shared.url) == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://site.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.example"},
        {"Host": "localhost.example"},
        {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "image"},
    ],
)
def test_web_pages_are_refused_even_with_the_token(shared, headers):
    assert status(shared, **headers) == status(shared, Authorization=bearer(shared), **headers) == 403


@pytest.mark.parametrize("name", ["Forwarded", "X_Forwarded_For", "Via"])
def test_a_forwarded_request_needs_the_token(shared, name):
    assert status(shared, **{name: "for=a"}) == 401
    assert status(shared, Authorization=bearer(shared), **{name: "for=a"}) == 200


def test_a_wrong_token_is_refused(shared):
    assert status(shared, Authorization="Bearer wrong") == 401


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="Only root can act as another user")
def test_another_user_needs_the_token(shared):
    def as_nobody(header):
        request = f"GET /v1/instances HTTP/1.0\\r\\nHost: 127.0.0.1\\r\\n{header}\\r\\n"
        script = f"exec 3<>/dev/tcp/127.0.0.1/{shared.port}; printf '{request}' >&3; head -n 1 <&3"
        return subprocess.run(["bash", "-c", script], user=65534, cwd="/", capture_output=True, text=True).stdout

    assert " 401 " in as_nobody("")
    assert " 200 " in as_nobody(f"Authorization: {bearer(shared)}\\r\\n")


@pytest.mark.parametrize("check", [owner.is_own_connection, owner.held_by_own_process])
def test_a_connection_that_its_process_has_closed_is_nobodys(check):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = socket.create_connection(listener.getsockname())
        ends = client.getsockname(), client.getpeername()
        with listener.accept()[0]:
            assert check(*ends)
            client.close()
            assert not check(*ends)
        assert not check(("127.0.0.1", 1), ends[1])


def test_a_system_that_cannot_list_its_connections_vouches_for_nobody(monkeypatch):
    def fail(_):
        raise RuntimeError("GetExtendedTcpTable failed")

    monkeypatch.setattr(psutil, "net_connections", fail)
    monkeypatch.setattr(owner, "sys", SimpleNamespace(platform="win32"))
    assert owner.is_own_connection(("127.0.0.1", 1), ("127.0.0.1", 2)) is False


def test_require_token_ends_the_exception_and_survives_a_restart(stack):
    stack.start_daemon("--require-token")
    assert (status(stack), status(stack, Authorization=bearer(stack))) == (401, 200)
    token = bearer(stack)
    stack.kill_daemon()
    stack.run(sys.executable, "-c", "from dcc_bus.launch import ensure_daemon; ensure_daemon()")
    assert wait_for(lambda: status(stack)) == 401
    assert status(stack, Authorization=token) == 200


def test_keys_and_state_are_the_owners_alone_and_only_loopback_is_bound(shared):
    folder = shared.home / "daemon"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    for name in ("token", "endpoint.json", "state.db"):
        assert stat.S_IMODE((folder / name).stat().st_mode) == 0o600
    assert {each.laddr.ip for each in psutil.Process(shared.daemon.pid).net_connections()} == {"127.0.0.1"}
