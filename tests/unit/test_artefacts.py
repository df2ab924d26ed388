import hashlib
import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcc_bus import artefacts
from dcc_bus.errors import BusError
from dcc_nodes.gateway.services import previews

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
texts = st.builds(str.__mul__, st.text(max_size=4), st.sampled_from([1, 400]))
values = st.recursive(
    st.none() | st.integers(-9999, 9999) | texts,
    lambda inner: (
        st.builds(list.__mul__, st.lists(inner, max_size=3), st.sampled_from([1, 30]))
        | st.dictionaries(st.text(max_size=5), inner, max_size=4)
    ),
    max_leaves=6,
)


def encoded(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def read_by_pages(text, path=""):
    """Put a value together as an agent would, following each cut."""
    offset, whole = 0, None
    while offset is not None:
        page = previews.page(text, path, offset, None, 1500)
        part = page["value"]
        assert len(encoded(part)) < 1700
        if "cuts" in page:
            key = offset if isinstance(part, list) else next(iter(part))
            inner = read_by_pages(text, f"{path}/{str(key).replace('~', '~0').replace('/', '~1')}")
            part = [inner] if isinstance(part, list) else {key: inner}
        whole = part if whole is None else whole | part if isinstance(part, dict) else whole + part
        offset = page.get("next_offset")
    return whole


@seeded
@given(values)
def test_a_preview_fits_and_admits_to_any_cut(value):
    shown, cuts = previews.preview(encoded(value), 1000)
    assert len(encoded(shown)) < 1200
    assert (shown == value) == (not cuts)


@seeded
@given(values.filter(lambda value: len(encoded(value)) < 100_000))
def test_paging_loses_nothing(value):
    assert read_by_pages(encoded(value)) == value


@pytest.mark.parametrize("index", ["2", "9" * 5000], ids=["near", "far"])
def test_an_index_past_the_end_is_the_callers_mistake(index):
    with pytest.raises(BusError, match="leads nowhere"):
        previews.page(b"[0, 1]", f"/{index}", 0, None, 1000)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("DCC_MCP_HOME", str(tmp_path))
    return tmp_path / "daemon" / "artefacts"


def test_the_same_bytes_are_stored_once_under_their_hash(home):
    refs = [artefacts.put_bytes(b"mesh", "model/obj") for _ in range(2)]
    assert {ref.uri for ref in refs} == {f"artefact://sha256/{hashlib.sha256(b'mesh').hexdigest()}"}
    assert (artefacts.get_bytes(refs[0].uri), artefacts.find(refs[0].uri).mime) == (b"mesh", "model/obj")
    assert len(list(home.iterdir())) == 2


def test_an_artefact_expires_and_storing_it_again_never_shortens_its_life(home, monkeypatch):
    brief, lasting = artefacts.put_bytes(b"a", ttl_secs=10), artefacts.put_bytes(b"b")
    artefacts.put_bytes(b"b", ttl_secs=10)
    later = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(BusError, match="expires"):
        artefacts.get_bytes(brief.uri)
    artefacts.sweep()
    assert sorted(home.iterdir()) == [lasting.path, lasting.path.with_suffix(".json")]


def test_the_oldest_make_room(home, monkeypatch):
    monkeypatch.setattr(artefacts, "MAX_TOTAL_BYTES", 250)
    refs = [artefacts.put_bytes(bytes([number]) * 100) for number in range(4)]
    assert [ref.path.exists() for ref in refs] == [False, False, True, True]
    with pytest.raises(BusError, match="at most"):
        artefacts.put_bytes(bytes(251))


def test_a_uri_cannot_name_another_file(home):
    with pytest.raises(BusError, match="not of the form"):
        artefacts.get_bytes("artefact://sha256/../token")
