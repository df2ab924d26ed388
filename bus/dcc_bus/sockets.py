"""The ZeroMQ settings and reads that both ends of a link share."""

from __future__ import annotations

import uuid
from typing import Any

import zmq

from dcc_bus import wire

# Plain integers: combining pyzmq's flag enums costs more than the send itself.
NOBLOCK, SEND_MORE = int(zmq.NOBLOCK), int(zmq.NOBLOCK | zmq.SNDMORE)
POLLIN, POLLOUT, EVENTS = int(zmq.POLLIN), int(zmq.POLLOUT), int(zmq.EVENTS)

LINK_TIMEOUT_SECS = 10
FAR_FRAME_BYTES = 64 << 10
CURVE_BYTES = 33  # What encryption adds to a frame.


def open_socket(context: zmq.Context[Any], kind: int, is_far: bool = False) -> Any:
    socket = context.socket(kind)
    # With heartbeats on, libzmq aborts the process when a receive queue fills. The protocol bounds the work instead.
    socket.rcvhwm = socket.sndhwm = 0
    # Either way a dead link ends within 12 s. A gateway may have hundreds of far ones, and pays for each ping.
    socket.heartbeat_ivl, socket.heartbeat_timeout = (5000, 7000) if is_far else (2000, LINK_TIMEOUT_SECS * 1000)
    # It limits each frame, also in the handshake, where any stranger may send one.
    socket.maxmsgsize = (FAR_FRAME_BYTES if is_far else wire.MAX_BODY_BYTES) + CURVE_BYTES
    socket.linger = 0
    return socket


def watch_disconnects(socket: Any, also: int = 0) -> Any:
    address = f"inproc://monitor.{uuid.uuid4().hex}"
    socket.monitor(address, zmq.EVENT_DISCONNECTED | also)
    monitor = socket.context.socket(zmq.PAIR)
    monitor.rcvhwm = 0  # At a full queue the I/O thread blocks, with a lock that `close_watched` then waits for.
    monitor.connect(address)
    return monitor


def close_watched(socket: Any, monitor: Any, linger_ms: int = 0) -> None:
    socket.disable_monitor()  # First, or the I/O thread can block on reporting to a closed monitor.
    monitor.close(0)
    socket.close(linger_ms)


def read_frames(socket: Any) -> list[bytes]:
    frame = socket.recv(NOBLOCK, False)  # A frame knows if more follow. Asking the socket costs several times as much.
    frames = [frame.bytes]
    while frame.more:
        frame = socket.recv(NOBLOCK, False)
        frames.append(frame.bytes)
    return frames


send_frame = zmq.backend.Socket.send  # Without the wrapper that serves only draft sockets.


def send_message(socket: Any, message: wire.Message, is_far: bool = False) -> None:
    send_frame(socket, wire.header(message), SEND_MORE)
    rest: Any = message.body
    while is_far and len(rest) > FAR_FRAME_BYTES:  # Only a whole frame shows libzmq that a slow link is alive.
        rest = memoryview(rest)
        send_frame(socket, rest[:FAR_FRAME_BYTES], SEND_MORE)
        rest = rest[FAR_FRAME_BYTES:]
    send_frame(socket, rest, NOBLOCK)
