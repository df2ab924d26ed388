"""The standard library's codec, against the real one."""

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcc_bus import pure_msgpack
from dcc_nodes.host.results import plain

LEAVES = st.none() | st.booleans() | st.integers(-(1 << 63), (1 << 64) - 1) | st.floats(allow_nan=False)
LEAVES |= st.text() | st.binary()
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(0, 9), inner))


def agree(value):
    packed = msgpack.packb(value)
    assert pure_msgpack.packb(value) == packed
    assert msgpack.packb(pure_msgpack.unpackb(packed)) == packed


@given(VALUES)
def test_both_write_and_read_the_same_bytes(value):
    agree(value)


def test_each_form_is_used_up_to_its_edge():
    edges = [sign * (1 << bits) + step for bits in range(65) for sign in (1, -1) for step in (-1, 0, 1)]
    agree([number for number in edges if -(1 << 63) <= number < 1 << 64])
    for size in (15, 16, 31, 32, 255, 256, 65535, 65536):
        agree(["a" * size, b"a" * size, [0] * size, dict.fromkeys(range(size))])
    assert pure_msgpack.unpackb(msgpack.packb(1.5, use_single_float=True)) == 1.5


@pytest.mark.parametrize("width", [0, 1, 3, 15, 16])
def test_a_mesh_is_the_same_bytes_whatever_strays_into_it(width):
    points = [[row / 7 - column for column in range(width)] for row in range(20)]
    agree(points)
    agree([*map(tuple, points), [float("inf")] * width])
    for stray in ([1] * width, [True] * width, [0.5] * (width + 1), dict.fromkeys(points[0]), "a" * width, 0.5):
        assert pure_msgpack.packb([*points, stray]) == msgpack.packb([*points, stray])


def test_other_values_are_converted_or_refused_as_the_library_does():
    value = [{1}, 1 << 64, (bytearray(b"a"), memoryview(b"b")), "\udc80"]
    options = {"default": plain, "unicode_errors": "backslashreplace"}
    assert pure_msgpack.packb(value, **options) == msgpack.packb(value, **options)
    with pytest.raises(TypeError):
        pure_msgpack.packb(object(), lambda same: same)
    value.append(value)
    with pytest.raises(ValueError, match="recursion"):
        pure_msgpack.packb(value, **options)


@pytest.mark.parametrize(
    "data", [b"", b"\xa3a", b"\x01\x01", b"\xcd\0", b"\xdd\xff\xff\xff\xff", b"\x91" * 5000, b"\xc1"]
)
def test_damaged_bytes_are_refused(data):
    with pytest.raises(ValueError):
        pure_msgpack.unpackb(data)
