import json

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcc_nodes.limits import MAX_STORED_ARGUMENT_CHARS
from dcc_nodes.masking import storable

SECRET = "hunter2hunter2hunter2"


def stored(arguments):
    return storable(arguments, len(msgpack.packb(arguments)))


@pytest.mark.parametrize(
    "arguments",
    [
        {"password": SECRET},
        {"farm": {"API_Key": [SECRET]}},
        {"headers": [{"Authorization": SECRET}]},
        {"code": f"login(user='a', password='{SECRET}')"},
        {"code": f'os.environ["SG_TOKEN"] = "{SECRET}"'},
        {"url": f"https://artist:{SECRET}@farm.example/jobs"},
        {"url": f"https://farm.example/jobs?access_token={SECRET}&page=2"},
        {"command": f"submit --password {SECRET} shot.ma"},
        {"header": f"Authorization: Bearer {SECRET}"},
        {"header": f"Authorization: Token {SECRET}"},
        {"argv": ["submit", "--password", SECRET]},
        {"command": f"submit --farm-token '{SECRET} x'"},
        {"code": f'password: str | None = "{SECRET}"'},
        {"code": f'password        =        "{SECRET}"'},
        {"code": f'password = """a"b\n{SECRET}"""'},
        {"code": f'os.environ.setdefault("SG_TOKEN", "{SECRET}")'},
        {"env": [{"name": "SG_TOKEN", "value": SECRET}]},
        {"env": [["SG_TOKEN", SECRET]]},
        {"db_pwd": SECRET},
        {"url": f"https://{SECRET}@git.example/a"},
        {"url": f"https://artist:p@{SECRET}@git.example/a"},
        {"key": f"sk-{SECRET}"},
        {"code": "x" * 985 + f" token={SECRET}"},
    ],
)
def test_secrets_are_masked(arguments):
    text, intact = stored(arguments)
    assert SECRET[:6] not in text
    assert not intact


def test_ordinary_arguments_are_stored_as_they_are():
    arguments = {"name": "球体", "points": list(range(100)), "url": "https://farm.example/a", "task": "desk-lamp"}
    text, intact = stored(arguments)
    assert intact
    assert json.loads(text) == arguments


@pytest.mark.parametrize("value", [b"raw", float("inf"), {1: "a"}])
def test_what_json_would_change_is_not_called_intact(value):
    assert not stored({"value": value})[1]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.recursive(
        st.integers(0, 9) | st.text().map(lambda text: text * 500) | st.binary(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    )
)
def test_what_is_stored_is_bounded_json(value):
    text, _ = stored({"value": value})
    assert len(text) <= MAX_STORED_ARGUMENT_CHARS
    assert isinstance(json.loads(text), dict)
