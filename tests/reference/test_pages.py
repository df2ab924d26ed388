"""The generated pages match the code."""

import re

import pytest

from harness import ROOT
from reference import generate

SOURCES = [
    path for package in ("bus", "skills", "capture", "nodes", "bridges") for path in (ROOT / package).rglob("*.py")
]
CODE = "\n".join(path.read_text(encoding="utf-8") for path in SOURCES)


@pytest.mark.parametrize("name", generate.PAGES)
def test_a_page_is_current(name):
    is_current = (generate.DOCS / name).read_text(encoding="utf-8") == generate.PAGES[name]()
    assert is_current, "Run `python tests/reference/generate.py`."


def test_every_variable_that_the_code_spells_out_is_listed():
    listed = set(re.findall(r"DCC_MCP_\w+", generate.settings_page().replace("[<APP>_]", "")))
    replaced = set(re.findall(r"DCC_MCP_\w+", (generate.DOCS / "migrating.md").read_text(encoding="utf-8")))
    spelled = set(re.findall(r'"(DCC_MCP_\w*[A-Z])"', CODE))
    composed = {"DCC_MCP_MAYA_PORT", "DCC_MCP_TUNNEL_AGENT", "DCC_MCP_TUNNEL_RELAY"}  # <APP>_PORT, and two prefixes.
    assert len(spelled) > 40
    assert spelled - listed - replaced - composed == set(), "Add them to tests/reference/variables.toml."


def test_no_variable_is_listed_that_the_code_has_lost():
    text = (generate.HERE / "variables.toml").read_text(encoding="utf-8")
    keys = " ".join(re.findall(r'^"?([A-Z<[][^="\n]*)"? = ', text, re.MULTILINE))
    # The code joins these beginnings on.
    ends = {re.sub(r"^(.*<APP>_]?)?(GATEWAY_|DISABLE_)?", "", name) for name in keys.split()}
    assert len(ends) > 30
    assert [end for end in ends if not re.search(f'{end}"', CODE, re.IGNORECASE)] == []
