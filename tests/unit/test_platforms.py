"""What we assume of the systems and of libzmq. The limits of Windows are set here by hand."""

import asyncio
import itertools
import os
import socket

import pytest
import zmq
from aiohttp import web
from packaging.version import Version

from dcc_bridges.daemon import start
from dcc_bridges.web import connection
from dcc_bus import artefacts, files, home, launch, sockets
from dcc_nodes.gateway.hosts.instance import located
from dcc_skills.marketplace import pack_archive
from dcc_skills.model import Problem


def test_a_connection_past_the_limit_is_closed_and_a_freed_place_is_used_again(monkeypatch):
    monkeypatch.setattr(connection, "MAX_CONNECTIONS", connection.Connection._open_count + 2)

    async def answer(_):
        return web.Response()

    async def scenario():
        loop, server, writers = asyncio.get_running_loop(), web.Server(answer), []

        async def is_served():
            reader, writer = await asyncio.open_connection(*listening.sockets[0].getsockname())
            writers.append(writer)
            writer.write(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
            try:
                return b"200" in await reader.readline()
            except ConnectionError:
                return False

        async with await loop.create_server(lambda: connection.Connection(server, loop=loop), "127.0.0.1") as listening:
            assert [await is_served() for _ in range(3)] == [True, True, False]
            writers[0].close()
            while not await is_served():
                await asyncio.sleep(0.01)
            for writer in writers:
                writer.close()
            await server.shutdown(0.05)

    asyncio.run(asyncio.wait_for(scenario(), 30))


def test_a_file_that_is_in_use_for_a_moment_is_waited_for(monkeypatch):
    refusals = [PermissionError(), PermissionError()]

    def action():
        if refusals:
            raise refusals.pop()
        return "done"

    monkeypatch.setattr(files, "SHARING_PATIENCE_SECS", 0)
    with pytest.raises(PermissionError):
        files.patiently(action)
    monkeypatch.setattr(files, "SHARING_PATIENCE_SECS", 30)
    assert files.patiently(action) == "done"


@pytest.mark.parametrize("name", ["CONOUT$", "conin$.txt", "COM¹", "lpt³.py", "nul .txt"])
def test_a_pack_cannot_name_a_device(name):
    assert not pack_archive.is_safe_name(name) and pack_archive.is_safe_name(f"a{name}")


@pytest.mark.parametrize("path", ["/shows/a/scripts/b.py", r"C:\a\scripts\b.py", r"\\nas\shows\a\scripts\b.py"])
def test_a_skills_problem_has_the_separators_of_its_host(path):
    assert located(Problem("scripts/b.py", 3, "x/y"), path[: -len("/scripts/b.py")]) == f"{path}:3: x/y"


def test_versions_are_ordered_as_pip_orders_them(monkeypatch):
    parts = (
        ("0.9", "0.10", "0.10.0", "0.10.0.1"),
        ("", "a2", "b1", "rc1", "rc10"),
        ("", ".post0"),
        ("", ".dev0", ".dev2"),
    )
    versions = {text: Version(text) for text in map("".join, itertools.product(*parts))}
    for ours in versions:
        monkeypatch.setattr(launch, "__version__", ours)
        assert {each for each in versions if launch.is_newer_than(each)} == {
            each for each in versions if versions[ours] > versions[each]
        }
    assert launch.is_newer_than("unknown") and not launch.is_newer_than("9" * 5000)


def test_a_dead_daemons_endpoint_is_gone_before_the_next_looks_alive(tmp_path, monkeypatch):
    take_lock, believed = launch.take_lock, []

    def take_and_look(shared=False):
        lock = take_lock(shared)
        if not shared:
            believed.append(launch.running_endpoint())
        return lock

    monkeypatch.setattr(launch, "take_lock", take_and_look)
    with home.using(tmp_path):
        home.write_private(launch.ENDPOINT, '{"url": "stale"}')
        os.close(start._take_lock())
    assert believed == [{}]


def test_events_that_a_busy_host_leaves_unread_do_not_stop_its_socket():
    with zmq.Context() as context:
        watched = sockets.open_socket(context, zmq.ROUTER)
        monitor = sockets.watch_disconnects(watched)
        port = watched.bind_to_random_port("tcp://127.0.0.1")
        try:
            for _ in range(2100):  # A monitor's usual queue holds 2,000.
                with socket.create_connection(("127.0.0.1", port), 20) as connection:
                    assert connection.recv(1) == b"\xff"  # The greeting, from the I/O thread.
        finally:
            while monitor.poll(0):
                monitor.recv()
            sockets.close_watched(watched, monitor)


def test_an_artefact_that_is_stored_again_is_replaced_only_if_it_is_damaged(tmp_path):
    with home.using(tmp_path):
        path = artefacts.put_bytes(b"frame").path
        with path.open("rb") as download:
            assert os.path.samestat(artefacts.put_bytes(b"frame").path.stat(), os.fstat(download.fileno()))
        path.write_bytes(b"fr\0\0\0")
        assert artefacts.get_bytes(artefacts.put_bytes(b"frame").uri) == b"frame"
