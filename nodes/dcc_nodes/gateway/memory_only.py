"""What may hold a secret is kept here, in place of the state file, and so lasts only as long as the daemon."""

from __future__ import annotations

from collections import OrderedDict

from dcc_nodes import limits

ENTRY_BYTES = 300  # What Python spends on each.


class MemoryOnly:
    """One thread may change it while others call `get`."""

    def __init__(self) -> None:
        self._values: OrderedDict[str | bytes, bytes] = OrderedDict()
        self._bytes = 0
        self.get = self._values.get

    def put(self, name: str | bytes, value: bytes) -> None:
        """The oldest make room."""
        earlier = self._values.get(name)
        self._bytes += len(value) + (len(name) + ENTRY_BYTES if earlier is None else -len(earlier))
        self._values[name] = value
        self._values.move_to_end(name)
        while self._bytes > limits.MAX_MEMORY_ONLY_BYTES and len(self._values) > 1:
            self._bytes -= sum(map(len, self._values.popitem(last=False))) + ENTRY_BYTES
