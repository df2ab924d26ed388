"""The least that a call can cost here: aiohttp in front of a ZeroMQ echo in another process, and nothing else.

Like the daemon, it has no aiohttp application, and polls between a script's calls.
"""

import asyncio
import itertools
import multiprocessing
import sys

import uvloop
import zmq
from aiohttp import web

from dcc_bus.wakeful import Wakeful


def echo(address):
    socket = zmq.Context().socket(zmq.DEALER)
    socket.connect(address)
    while socket.poll(60_000):
        socket.send_multipart(socket.recv_multipart())


async def serve(port, address):
    socket = zmq.Context().socket(zmq.DEALER)
    socket.bind(address)
    loop, waiting, numbers, wakeful = asyncio.get_running_loop(), {}, itertools.count(), Wakeful()

    def drain():
        while socket.get(zmq.EVENTS) & 1:
            number, body = socket.recv_multipart()
            waiting.pop(number).set_result(body)

    async def call(request):
        wakeful.on_request()
        number, body = b"%d" % next(numbers), await request.read()
        answer = waiting[number] = loop.create_future()
        socket.send_multipart([number, body])
        drain()
        response = web.Response(body=await answer)
        wakeful.on_answer()
        return response

    loop.add_reader(socket.fd, drain)
    await loop.create_server(web.Server(call, access_log=None), "127.0.0.1", port)
    await asyncio.Event().wait()


if __name__ == "__main__":
    multiprocessing.Process(target=echo, args=[sys.argv[2]], daemon=True).start()
    uvloop.run(serve(int(sys.argv[1]), sys.argv[2]))
