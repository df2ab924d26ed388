"""Each parser gives a result or an error of ours. What is read here is never run or fetched."""

import json
import shlex
import tempfile
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import msgpack
import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import mutation
from dcc_bridges.encoding import from_json, to_json
from dcc_bridges.telemetry import destinations, wecom
from dcc_bridges.translate import command
from dcc_bridges.tunnel import link
from dcc_bridges.updates import manifest
from dcc_bus import pure_msgpack, wire
from dcc_bus.broker import Broker
from dcc_bus.errors import BusError
from dcc_nodes.gateway.audit.filters import Page
from dcc_nodes.gateway.offers import prompts
from dcc_nodes.gateway.record import parse_trace
from dcc_nodes.gateway.services import finding
from dcc_nodes.workflow import expressions
from dcc_nodes.workflow.cron import Cron, zone_named
from dcc_nodes.workflow.reading import SpecError
from dcc_nodes.workflow.schedule_file import read_schedules
from dcc_nodes.workflow.spec import WorkflowSpec
from dcc_skills.manifest import SkillError, read_skill
from dcc_skills.marketplace import catalog

NOW = 1_800_000_000
BODY = {"tool": "é", "arguments": {"at": [1, -40, 2.5, 70_000, None, True], "data": b"\0\1", 3: "x" * 40}}
ROOT = {"inputs": {"names": ["a", "b"], "n": 2}, "steps": {"scan": {"output": [{"size": 1, "name": "a"}, None, "x"]}}}
SKILL = {
    "SKILL.md": """---
name: props
description: Places props.
metadata:
  dcc-mcp: {dcc: maya, version: 1.0, tags: [a], depends: [base], tools: tools.yaml, prompts: prompts.yaml,
    resources: resources.yaml, groups: [{name: extra, tools: [place], default_active: false}]}
---
# Props
""",
    "tools.yaml": """tools:
- name: place
  description: Places one.
  source_file: scripts/place.py
  execution: async
  timeout_hint_secs: 30
  annotations: {read_only_hint: true}
  next-tools: {on-success: [count]}
  input_schema: {type: object, properties: {n: {type: integer, default: 1, enum: [1, 2]}}, required: [n]}
- count
""",
    "prompts.yaml": """prompts:
- {name: plan, description: A plan., template: "Dress {{set}}", arguments: [{name: set, required: true}]}
""",
    "resources.yaml": """resources:
- {uri: "props://all/{name}", name: all, mime_type: text/plain, source: {tool: place}}
""",
    "scripts/place.py": "def main(n=1): pass\n",
    "scripts/count.py": '''from typing import List, Literal, Optional
SIZE = 2.5
def main(name: str, kind: Literal["a", 1] = "a", at: Optional[List[float]] = (0, -1), by: "int | None" = SIZE, **more):
    """Counts.

    Args:
        name: Which.
    """
''',
}
WORKFLOW = """name: plate
inputs: {names: {type: array, default: [a]}, n: {type: integer, minimum: 1}}
steps:
- {id: scan, tool: scan, args: {n: "{{inputs.n}}"}, timeout_secs: 5, retry: {max_attempts: 2, backoff: exponential}}
- {id: each, kind: foreach, items: $.inputs.names, as: name, steps: [{id: one, tool: a, args: {a: "x{{name}}"}}]}
- {id: both, kind: parallel, steps: [{id: far, kind: tool_remote, dcc: maya, tool: b, idempotency_key: "{{inputs.n}}"}]}
- {id: pick, kind: branch, on: "$.steps.scan.output[?@.size > 1]", then: [{id: ask, kind: approve, prompt: Go?}]}
"""
SCHEDULES = """schedules:
- {id: a, workflow: plate, trigger: {kind: cron, expression: "30 2 * * MON-FRI", timezone: UTC, jitter_secs: 6}}
- {id: b, workflow: plate, inputs: {n: "{{trigger.payload.n}}"}, trigger: {kind: webhook, path: /webhooks/b}}
"""
CATALOG = """entries:
- {name: props, description: Props., version: 1.10, dcc: [maya], tags: [a], targets: [{kind: dcc, id: maya}],
   requires: {env: [A]}, policy: {installation: available}, package: {components: [{kind: skill, root: a}]},
   install: {type: zip, url: props.zip, sha256: ab}}
"""
FINDING = {
    **dict.fromkeys(("dcc_type", "adapter", "adapter_version", "core_version", "host_version", "os"), "1.2"),
    **dict.fromkeys(("tool_slug", "intent", "observed", "expected"), "a b"),
    "schema_version": 1,
    "fingerprint": f"sha256:{'0' * 64}",
    "phase": "skill",
    "severity": "blocker",
    "repro": {"steps": ["a"]},
    "evidence": {"error_kind": "timeout"},
    "redaction_status": {"mode": "public-safe", "redaction_markers_detected": False},
}
_folder = tempfile.TemporaryDirectory()


def saved(name, content):
    path = Path(_folder.name, name)
    path.write_bytes(content)
    return path


def spoiled(random, document):
    """The bytes of a YAML or JSON text, with a flaw in its encoding, its syntax or its meaning."""
    roll = random.random()
    if roll < 0.05:
        return mutation.binary(random, document.encode())
    if roll < 0.5:
        return mutation.text(random, document).encode()
    return json.dumps(mutation.value(random, yaml.load(document, yaml.CSafeLoader))).encode()


def bus_frames(random):
    broker = Broker()
    broker.receive(b"a", [wire.header(wire.Message(wire.HELLO, "a", "", b"")), wire.EMPTY])
    header = wire.header(wire.Message(random.choice(sorted(wire.KINDS)), wire.GATEWAY, "id", b""))
    for _, message in broker.receive(b"a", [mutation.binary(random, header), wire.EMPTY]):
        assert wire.parse([wire.header(message), message.body]) == message
    with suppress(BusError):
        assert isinstance(wire.unpack(mutation.binary(random, wire.pack(BODY))), dict)


def msgpack_without_the_library(random):
    data = mutation.binary(random, wire.pack(BODY))
    try:
        ours = pure_msgpack.unpackb(data)
    except (ValueError, TypeError):  # The two that `wire` expects.
        return
    assert msgpack.packb(ours) == msgpack.packb(msgpack.unpackb(data, strict_map_key=False))


def json_text(random):
    with suppress(BusError):
        value = from_json(spoiled(random, json.dumps(ROOT)))
        assert json.loads(to_json(value)) == value


def skill_files(random):
    files = {name: text.encode() for name, text in SKILL.items()}
    name = random.choice(sorted(SKILL))
    files[name] = (
        spoiled(random, SKILL[name]) if name.endswith(".yaml") else mutation.text(random, SKILL[name]).encode()
    )
    with suppress(SkillError):
        skill = read_skill({"folder": "props", "files": files, "listing": list(files)})
        json.dumps(asdict(skill), allow_nan=False, ensure_ascii=False).encode()
        for prompt in skill.prompts:
            with suppress(BusError):
                assert prompt.tool or isinstance(prompts._fill(prompt, {"set": "{{set}}"}), str)


def workflow_files(random):
    with suppress(SpecError):
        WorkflowSpec(spoiled(random, WORKFLOW).decode(errors="replace")).validate()


def workflows_as_values(random):
    with suppress(SpecError):
        WorkflowSpec(
            {"name": "a", **_mapping(mutation.value(random, yaml.load(WORKFLOW, yaml.CSafeLoader)))}
        ).validate()


def _mapping(value):
    return value if isinstance(value, dict) else {"steps": value}


def workflow_templates(random):
    text = mutation.text(random, "{{inputs.names[0]}} of {{ steps.scan.output.0.size }}{{n}}")
    try:
        used = list(expressions.references(text))
    except ValueError as error:
        assert "is no template" in str(error)
        return
    with suppress(BusError):
        assert (expressions.render(text, ROOT) != text) == bool(used)


def json_paths(random):
    seeds = ["$.steps.scan.output[?@.size > 1 && length(@.name) == 1]", "$..names[0:2:1]", "$['inputs'].names[-1, *]"]
    path = mutation.text(
        random, random.choice([*seeds, "$..[?@.name in ['a'] || count(@.*) < 1.5e1]", "$..[?1 in @.name]"])
    )
    try:
        expressions.path_references(path)
    except ValueError as error:
        assert "JSONPath" in str(error) or "several paths" in str(error)
        return
    with suppress(BusError):
        to_json(expressions.query(path, ROOT))


def schedule_files(random):
    with suppress(SpecError):
        schedules, _ = read_schedules([saved("schedules.yaml", spoiled(random, SCHEDULES))])
        assert all(each.cron or each.path for each in schedules.values())


def cron(random):
    seeds = ["30 2 * * MON-FRI", "*/5 0 1-5/2 L JAN,6 ?", "0 0 LW * 5L", "0 0 29 2 1#5", "0 0 0 1 1 SUN *", "@daily"]
    try:
        schedule = Cron(mutation.text(random, random.choice(seeds)), zone_named("Europe/Berlin"))
    except ValueError as error:
        assert "cron expression" in str(error) or "name the weekdays" in str(error)
        return
    assert (schedule.after(NOW) or NOW + 1) > NOW


def wecom_templates(random):
    template = mutation.text(random, "$event: ${tool-slug} on $dcc-type, $$5")
    parsed = destinations.MessageTemplate(template)
    if parsed.is_valid() and {*parsed.get_identifiers()} <= {*destinations.TEMPLATE_FIELDS}:
        text = wecom.render(template, {"event": "a", "data": {"tool_slug": mutation.value(random, "<@all>\n$event")}})
        assert 0 < len(text.encode()) <= wecom.MAX_CONTENT_BYTES and text.count("<") <= template.count("<")


def command_strings(random):
    with suppress(BusError):
        words = command.split(mutation.text(random, r"""C:\bin\tool --a="b c" d\ e 'f"g' \\share\h"""))
        assert words[0] and command.split(shlex.join(words)) == words


def catalogs(random):
    with suppress(BusError):
        for entry in catalog.parse(spoiled(random, CATALOG), "catalog"):
            assert entry.name and json.dumps(entry.written, allow_nan=False, ensure_ascii=False).encode()


def findings(random):
    with suppress(BusError):
        found, _ = finding.read(saved("finding.json", spoiled(random, json.dumps(FINDING))))
        assert found.fingerprint_in("a/b").startswith("sha256:")


def update_manifests(random):
    entry = {"version": "1.2.3rc1", "url": "wheels/a.whl", "sha256": "a" * 64, "release_notes": "New."}
    path = saved("manifest.json", spoiled(random, json.dumps({manifest.PACKAGE: entry})))
    with suppress(BusError):
        offer = manifest.fetch(path.as_uri(), "dcc-mcp-cli")
        assert to_json(
            manifest.compare(offer, "dcc-mcp-cli", mutation.text(random, "1.0") if random.random() < 0.2 else "1")
        )


def tunnel_frames(random):
    head = link.Request("POST", "/mcp", {"accept": "a"}, "ana", False, 1.5, 2)
    frame = random.choice([link.Data(1, b"{}", True, head), link.Credit(1, 9), link.Close(1, "timeout", "a", False)])
    with suppress(msgspec.DecodeError, UnicodeError):  # The two that end a link as a breach of the protocol.
        read = link._decode(mutation.binary(random, link._encode(frame)))
        assert link._decode(link._encode(read)) == read


def traceparents(random):
    if trace := parse_trace(mutation.text(random, f"00-{'ab' * 16}-{'cd' * 8}-01")):
        assert [len(bytes.fromhex(part)) for part in trace] == [16, 8, 1]


def filters(random):
    query = {
        "since": "0001-01-01T00:00:00+14:00",
        "until": "9999-12-31T23:59:59Z",
        "tool": "a.b",
        "q": "ß",
        "limit": "5",
    }
    with suppress(msgspec.ValidationError):
        page = msgspec.convert(mutation.value(random, query), Page, strict=False)
        since, until = page.period()
        assert since < until and all(test("a") in (True, False) for _, test in page.conditions())


PARSERS = [
    *(bus_frames, msgpack_without_the_library, json_text, skill_files, workflow_files, workflows_as_values),
    *(workflow_templates, json_paths, schedule_files, cron, wecom_templates, command_strings, catalogs, findings),
    *(update_manifests, tunnel_frames, traceparents, filters),
]


@pytest.mark.parametrize("parser", PARSERS)
@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(random=st.randoms(use_true_random=True))
def test_a_spoiled_input_is_read_or_refused(parser, random):
    parser(random)


def test_the_unspoiled_inputs_are_valid():
    skill = read_skill(
        {"folder": "props", "files": {name: text.encode() for name, text in SKILL.items()}, "listing": []}
    )
    assert skill.problems == () and len(skill.tools) == 2 and skill.prompts and skill.resources
    WorkflowSpec(WORKFLOW).validate()
    assert read_schedules([saved("schedules.yaml", SCHEDULES.encode())])[0].keys() == {"a", "b"}
    assert catalog.parse(CATALOG.encode(), "catalog") and finding.read(saved("a.json", json.dumps(FINDING).encode()))


@pytest.mark.parametrize("path", ["$..names[0:1e999]", "$.a[1e2]", "$.a[?@ == /(/]"])
def test_a_path_that_the_library_stumbles_on_is_named(path):
    with pytest.raises(ValueError, match="is no JSONPath"):
        expressions.path_references(path)


@pytest.mark.parametrize("path", ["$.inputs.names[?1 in @]", "$..[?@ in @]", "$.inputs[?typeof(@) == 1]"])
def test_a_filter_that_does_not_fit_the_data_is_the_workflows_fault(path):
    with pytest.raises(BusError, match="cannot be followed"):
        expressions.query(path, ROOT)


def test_a_manifest_with_half_a_surrogate_pair_and_an_endless_version_are_refused():
    entry = {"version": "1", "url": "a.whl", "sha256": "a" * 64, "release_notes": "\ud800"}
    with pytest.raises(BusError, match="is not JSON"):
        manifest.fetch(saved("manifest.json", json.dumps({manifest.PACKAGE: entry}).encode()).as_uri(), "dcc-mcp-cli")
    with pytest.raises(BusError, match="is not a version"):
        manifest.compare(None, "dcc-mcp-cli", "9" * 5000)
