"""What Windows needs, as far as it can be shown anywhere: its limits are set here by hand."""

import asyncio

import pytest
from aiohttp import web

from dcc_bridges.web import connection
from dcc_bus import files
from dcc_skills import pack_archive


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
