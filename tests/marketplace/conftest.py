import json
import os

import pytest

from dcc_bridges.cli import app
from marketplace.shop import Shop


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("DCC_MCP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DCC_MCP_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DCC_MCP_GATEWAY_PORT", "0")
    monkeypatch.setenv("DCC_MCP_MARKETPLACE_NO_DEFAULT_SOURCES", "1")
    return tmp_path / "home"


@pytest.fixture
def shop(tmp_path, home, monkeypatch):
    shop = Shop(tmp_path / "shop")
    monkeypatch.setenv("DCC_MCP_MARKETPLACE_SOURCES", str(shop.catalog))
    return shop


@pytest.fixture
def cli(home, capfd):
    """The command, run in this process. `fails` is a part of the error that it must end with."""

    def run(*arguments, fails=None, status=0):
        ended = app.run([*map(str, arguments), "--output", "json"])
        output, run.stderr = capfd.readouterr()
        answer = json.loads(output)
        assert ended == (1 if fails else status), answer
        if fails:
            assert fails in answer["error"]["message"] and answer["error"]["kind"] != "internal"
        return answer

    return run


@pytest.fixture
def market(cli):
    return lambda *arguments, **expected: cli("marketplace", *arguments, **expected)
