import msgpack


class Frames:
    """Speaks on `self.socket` as docs/protocol.md says, and with none of our own code."""

    def send(self, kind, body, message_id="", peer="gateway"):
        packed = msgpack.packb(body)
        frames = [packed[start : start + (64 << 10)] for start in range(0, len(packed), 64 << 10)]
        self.socket.send_multipart([msgpack.packb([1, kind, peer, message_id]), *frames])

    def receive(self, wanted):
        while True:
            (_, kind, _, message_id), body = map(msgpack.unpackb, self.socket.recv_multipart())
            if kind == wanted:
                return message_id, body
            assert kind != "goodbye", body

    def __enter__(self):
        return self
