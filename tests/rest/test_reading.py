"""Requests that arrive in awkward pieces are all read and answered."""

import asyncio
from contextlib import suppress

from aiohttp import web

from dcc_bridges.web.connection import Connection, SmallJson

POST = b"POST / HTTP/1.1\r\nHost: localhost\r\n"
SMALL = POST + b"Content-Length: 2\r\n\r\n{}"


def answers_to(*writes, expected):
    """Return how many requests were answered, when the server reads each of `writes` by itself."""

    async def count_bytes(request):
        return SmallJson(b"%d" % len(await request.read()))

    async def talk():
        loop, routes = asyncio.get_running_loop(), web.Server(count_bytes)
        async with await loop.create_server(
            lambda: Connection(routes, loop=loop, access_log=None), "127.0.0.1", 0
        ) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            for data in writes:
                writer.write(data)
                await asyncio.sleep(0.02)
            answered = 0
            with suppress(TimeoutError):
                while answered < expected:
                    await asyncio.wait_for(reader.readuntil(b"200 OK"), 10)
                    answered += 1
            writer.close()
            await routes.shutdown(0.1)
        return answered

    return asyncio.run(talk())


def test_many_pipelined_requests_follow_one_whose_body_came_late():
    assert answers_to(SMALL[:-2], SMALL[-2:], SMALL * 100, expected=101) == 101


def test_a_body_goes_on_after_a_burst_of_tiny_chunks():
    head, chunk = POST + b"Transfer-Encoding: chunked\r\n\r\n", b"1\r\n \r\n"
    for count in (2**12 + 1, 2**13 + 1, 2**14 + 1):  # At one of them, aiohttp pauses just as the input ends.
        assert answers_to(head, chunk * count, chunk * 2 + b"0\r\n\r\n", expected=1) == 1, count
