"""The OpenAPI document against a real daemon, and the page that shows it."""

import json
import re
from html.parser import HTMLParser

import pytest
import schemathesis

from dcc_bridges.web.docs_page import page
from harness import BIN, Stack
from rest.support import SHELF, fetch

SETTINGS = """
seed = 4
[generation]
max-examples = 10
database = "none"
[phases.stateful]
enabled = false

# Names that exist, so that requests get past the look-up.
[parameters]
"path.pinned_id" = "{id}"
"path.instance_id" = "{id}"
"path.dcc" = "python"
"path.tool_slug" = "look"
"path.job_id" = "{job}"
"path.uri" = "{uri}"
"path.name" = "dress"
"path.sha256" = "{sha256}"
"query.backend_tool" = "look"
"body.tool_slug" = {{ dictionary = "tools", probability = 0.8 }}
"body.backend_tool" = {{ dictionary = "tools", probability = 0.8 }}
"body.skill_name" = {{ dictionary = "skills", probability = 0.8 }}
"body.instance_id" = {{ dictionary = "hosts", probability = 0.8 }}
"body.dcc" = {{ dictionary = "dccs", probability = 0.8 }}
"body.dcc_type" = {{ dictionary = "dccs", probability = 0.8 }}
[dictionaries]
hosts.values = ["{id}"]
dccs.values = ["python"]
tools.values = ["look"]
skills.values = ["prop-shelf"]

# The daemon would connect to a generated address.
[[operations]]
include-path = "/v1/instances/register"
enabled = false

# The stream never ends.
[[operations]]
include-path = "/mcp/{{pinned_id}}/v1/resources/{{uri}}/events"
enabled = false

# No schema of a route holds a tool's own schema, or says that one of several names is needed.
[[operations]]
include-path-regex = "/(call|call_batch|load_skill|unload_skill)$|^/v1/describe$"
checks.positive_data_acceptance.expected-statuses = ["2xx", "400", "404", "409"]

# Nor can one say that `since` comes before `until`.
[[operations]]
include-path-regex = "^/v1/debug/(calls|stats)$"
checks.positive_data_acceptance.expected-statuses = ["2xx", "400"]
"""


@pytest.fixture(scope="module")
def shelf():
    """A host whose every tool is harmless, whatever its arguments."""
    with Stack(DCC_MCP_SKILL_PATHS=str(SHELF)) as stack:
        stack.start_daemon("--allowed-skill-names", "prop-shelf")
        stack.host = stack.start_host()
        yield stack


@pytest.mark.timeout(400)
def test_schemathesis_finds_no_fault(shelf):
    host, settings = shelf.host, shelf.folder / "schemathesis.toml"
    job = host.post("look", **{"dcc.async": True})[1]["output"]["job_id"]
    sha256 = host.call("pack", text="a")["uri"].rpartition("/")[2]
    settings.write_text(SETTINGS.format(id=host.id, job=job, uri="scene%3A%2F%2Fcurrent", sha256=sha256))
    command = BIN / "schemathesis", "--config-file", settings, "run", f"{shelf.url}/v1/openapi.json", "--checks", "all"
    run = shelf.run(*command, timeout=380, NO_PROXY="127.0.0.1", NO_COLOR="1")
    assert run.returncode == 0, run.stdout[-20000:] + run.stderr
    operations = sum(map(len, shelf.get("/v1/openapi.json")["paths"].values()))
    assert f"Tested: {operations - 2}" in run.stdout
    assert shelf.get("/v1/debug/stats?tool=look")["successful_calls"] > 5


def test_the_document_is_valid_openapi(shelf):
    schemathesis.openapi.from_dict(shelf.get("/v1/openapi.json")).validate()


class Markup(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_the_page_shows_every_route_and_needs_nothing_else(shelf):
    status, headers, content = fetch(shelf, "GET", "/docs")
    markup = Markup(content.decode())
    assert status == 200 and headers["Content-Security-Policy"].startswith("default-src 'none'")
    for path, operations in shelf.get("/v1/openapi.json")["paths"].items():
        assert all(f"{verb.upper()}{path} " in markup.text for verb in operations)
    anchors = {f"#{value}" for name, value in markup.attributes if name == "id"}
    assert {value for name, value in markup.attributes if name in ("href", "src")} - anchors == {"/v1/openapi.json"}


def test_the_documents_text_stays_text(shelf):
    text = fetch(shelf, "GET", "/v1/openapi.json")[2].decode()
    prose = r'("(?:summary|description|title|version|pattern|name|default)":")'
    markup = Markup(page(json.loads(re.sub(prose, r"\1<blink>", text).replace('"tags":["', '"tags":["<blink>'))))
    assert "blink" not in markup.tags and "<blink>Run a tool" in markup.text
