"""The faults that other tests rely on are real."""

import socket
import time

from namespaces import Network


def test_delay_loss_and_partition(tmp_path):
    with Network() as network:
        near, far = network.machine(), network.machine(delay_ms=20)
        with near.inside():
            receiver = socket.socket(type=socket.SOCK_DGRAM)
        with far.inside():
            sender = socket.socket(type=socket.SOCK_DGRAM)
        receiver.bind((near.address, 9000))
        sender.bind((far.address, 9000))

        def arrivals(count, source=sender, target=receiver, patience=10):
            for _ in range(count):
                source.sendto(b"x", target.getsockname())
            target.settimeout(patience)
            for arrived in range(count):
                try:
                    target.recv(1)
                except TimeoutError:
                    return arrived
            return count

        with sender, receiver:
            assert arrivals(1) == 1
            began = time.monotonic()
            assert arrivals(1) == 1 and time.monotonic() - began >= 0.019
            with far.partitioned():
                assert arrivals(1, patience=0.2) == arrivals(1, receiver, sender, patience=0.2) == 0
            assert arrivals(1, receiver, sender) == 1
            far.lose(50)
            assert 0 < arrivals(60, patience=0.5) < 60
        assert "default" not in far.shell("ip route")
        (tmp_path / "file").touch()
        far.hide(tmp_path)
        assert (near.shell(f"ls {tmp_path}"), far.shell(f"ls {tmp_path}")) == ("file\n", "")
