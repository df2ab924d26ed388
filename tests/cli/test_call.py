import io
import json
import signal
from pathlib import Path

import pytest
from PIL import Image

from dcc_bridges import json_text
from harness import wait_for


def python(code):
    return "call", "probe__execute_python", "--json", json.dumps({"code": code})


@pytest.mark.parametrize("transport", ["auto", "rest", "mcp"])
def test_each_transport_gives_results_and_failures(shared, transport):
    chosen = {"DCC_MCP_CLI_TRANSPORT": transport}
    answer = shared.answer("call", shared.host.slug("probe__echo"), "--json", '{"text": "a"}', **chosen)
    assert answer["output"]["context"] == {"text": "a"}
    assert shared.get("/v1/debug/calls?limit=1")["calls"][0]["via"] == ("mcp" if transport == "mcp" else "rest")
    assert "division by zero" in shared.answer(*python("1/0"), status=1, **chosen)["output"]["message"]
    assert shared.error("call", "echo", **chosen)["kind"] == "invalid-params"


def test_only_auto_falls_back_to_a_tool_that_mcp_alone_has(shared):
    arguments = "call", "search", "--json", '{"query": "echo"}'
    assert shared.answer(*arguments)["hits"][0]["tool_slug"] == shared.host.slug("probe__echo")
    assert shared.error(*arguments, "--transport", "rest")["kind"] == "unknown-slug"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_arguments_come_from_a_file_as_editors_save_it(shared, encoding):
    (shared.folder / "a.json").write_bytes('\r\n{\r\n"text": "球体"\r\n}\r\n\r\n'.encode(encoding))
    assert shared.answer("call", "echo", "--json-file", "a.json")["output"]["context"]["text"] == "球体"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_mesh_is_sent_and_printed_in_the_form_of_a_small_result(shared, encoding):
    mesh = {"name": "球🎬\n", "empty": [{}, []], "points": [[0.1, -2, None, True]] * 5000}
    (shared.folder / "mesh.json").write_text(json.dumps({"code": f"result = {mesh!r}"}), encoding)
    printed = shared.cli("call", "probe__execute_python", "--json-file", "mesh.json").stdout
    assert json.loads(printed)["output"] == mesh
    assert printed == json.dumps(json.loads(printed), indent=2) + "\n"


@pytest.mark.parametrize("odd", ["球🎬", "\ud800", 10**30, -0.0, 1e300, {}])
@pytest.mark.parametrize("count", [1, json_text.MANY_VALUES + 5])
def test_large_json_means_what_small_json_does(odd, count):
    value = {"odd": odd, "many": [0.1] * count}
    for indent in (None, 2):
        assert repr(json.loads(json_text.dumps(value, indent).decode("ascii"))) == repr(value)
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert repr(json_text.loads(json.dumps(value).encode(encoding))) == repr(value)
    for number in ("NaN", "1e999"):
        with pytest.raises(ValueError, match=number):
            json_text.loads(f"[{'0, ' * count}{number}]".encode())


def test_big_arguments_come_from_stdin(shared):
    text = "x" * 3_000_000
    answer = shared.answer("call", "echo", "--json-file", "-", input=json.dumps({"text": text}))
    assert answer["output"]["context"]["text"] == text


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["mark", "--json", "{name: 1}"], 1, "--json is not valid JSON"),
        (["mark", "--json", ""], 1, "--json is not valid JSON"),
        (["mark", "--json", '{"name": NaN}'], 1, "NaN"),
        (["mark", "--json", "[" * 50_000], 1, "not valid JSON"),
        (["mark", "--json", "[]"], 1, "must be a JSON object"),
        (["mark", "--json-file", "absent.json"], 1, "absent.json cannot be read"),
        (["mark", "--meta-json", "3"], 1, "--meta-json must be"),
        (["mark", "--timeout-secs", "nan"], 2, "--timeout-secs"),
        (["mark", "--wait-timeout-secs", "0"], 2, "--wait-timeout-secs"),
        (["mark", "--atomic"], 2, "needs --batch"),
        (["--batch"], 1, "list of calls"),
        ([], 2, "slug"),
    ],
)
def test_bad_input_is_refused_before_a_daemon_starts(stack, arguments, status, cause):
    error = stack.error("call", *arguments, status=status)
    assert cause in error["message"] and error["started"] is False
    assert not stack.home.exists()


def test_a_repeated_request_id_runs_once(shared):
    arguments = "call", "mark", "--json", '{"name": "once"}'
    first = shared.answer(*arguments, "--request-id", "r1")
    assert shared.answer(*arguments, "--meta-json", '{"request_id": "r1"}') == first
    assert shared.host.call("probe__marks")["context"]["marks"].count("once") == 1


def test_a_timeout_reaches_the_gateway(shared):
    error = shared.error("call", "count_up", "--json", '{"steps": 500}', "--timeout-secs", "0.2")
    assert error["kind"] == "timeout"


def test_two_hosts_need_an_instance_id(stack):
    first, second = stack.start_host(), stack.start_host()
    assert stack.error("call", "marks")["kind"] == "ambiguous"
    stack.answer("call", "mark", "--json", '{"name": "b"}', "--dcc-type", "python", "--instance-id", second.id[:8])
    stack.answer("call", "--batch", "--json", '[{"tool_slug": "marks"}]', "--instance-id", first.id)
    assert [host.call("probe__marks")["context"]["marks"] for host in (first, second)] == [[], ["b"]]


def test_a_batch_fails_if_one_call_does_and_an_atomic_one_runs_nothing(shared):
    calls = json.dumps([{"tool_slug": "mark", "arguments": {"name": "batched"}}, {"tool_slug": "nothing"}])
    assert "Nothing ran" in shared.error("call", "--batch", "--atomic", "--json", calls)["message"]
    assert [item["ok"] for item in shared.answer("call", "--batch", "--json", calls, status=1)["results"]] == [1, 0]
    assert shared.host.call("probe__marks")["context"]["marks"].count("batched") == 1


@pytest.fixture
def png():
    buffer = io.BytesIO()
    Image.new("RGB", (4, 4), "red").save(buffer, "PNG")
    return buffer.getvalue()


def picture_call(png):
    return python(f"import dcc_mcp_core as d; result = d.skill_success('ok', images=[d.skill_image({png!r})])")


def test_pictures_are_saved_and_never_overwrite(shared, png):
    (shared.folder / "execute_python.png").write_text("the artist's")
    for number, flags in enumerate([(), ("--async", "--wait")], 2):
        (image,) = shared.answer(*picture_call(png), *flags)["output"]["context"]["images"]
        assert image == {"mime_type": "image/png", "path": str(shared.folder / f"execute_python-{number}.png")}
        assert Path(image["path"]).read_bytes() == png
    (image,) = shared.answer(*picture_call(png), "--transport", "mcp", "--image-dir", "new")["images"]
    assert Path(image["path"]).parent.name == "new" and Path(image["path"]).read_bytes() == png
    assert (shared.folder / "execute_python.png").read_text() == "the artist's"


def test_a_picture_that_cannot_be_saved_stays_in_the_result(shared, png):
    (shared.folder / "file").touch()
    done = shared.cli(*picture_call(png), "--image-dir", "file")
    assert "could not be saved" in done.stderr and json.loads(done.stdout)["output"]["context"]["images"][0]["data"]


def test_ctrl_c_during_a_call_says_that_it_may_have_started(shared, tmp_path):
    process = shared.begin("call", "hold", "--json", json.dumps({"until": str(tmp_path / "go")}))
    wait_for((tmp_path / "go.started").exists)
    process.send_signal(signal.SIGINT)
    out, err = process.communicate()
    (tmp_path / "go").touch()
    assert (process.returncode, err, json.loads(out)["error"]["started"]) == (130, "", "unknown")
