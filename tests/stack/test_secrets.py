"""What a call may repeat of a secret is given to its caller, and is in no file of the daemon's."""

import json

import pytest
from PIL import Image

from harness import Stack, wait_for

SECRET = "hunter2-hush"
PADDING = "pass\n" * 4000  # Past what is searched before a call is sent.


def files_with(stack, text):
    """The state file, its write-ahead log, the logs, and what the daemon and its hosts have printed."""
    stack.get("/v1/debug/calls")  # Waits for the audit's writes.
    files = [each for each in stack.folder.rglob("*") if each.is_file()]
    assert any(each.name == "state.db-wal" for each in files)
    return [each.name for each in files if text.encode() in each.read_bytes()]


def restart(stack):
    stack.kill_daemon()
    wait_for(stack.instances, "the host to come back")


def job_of(host, tool, **arguments):
    """Outcomes are stored in order, so those of earlier calls are too when this returns."""
    job_id = host.post(tool, arguments, dcc={"async": True})[1]["output"]["job_id"]
    status = host.call("jobs_get_status", job_id=job_id, wait_secs=30)["structuredContent"]
    assert status["completed_at"]
    return status


def over_mcp(host, tool, **arguments):
    params = {"name": "call", "arguments": {"tool_slug": host.slug(tool), "arguments": arguments}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    _, body = host.stack.post("/mcp", message, {"Accept": "application/json"})
    return json.loads(body["result"]["content"][0]["text"])


@pytest.fixture(scope="module")
def host():
    with Stack() as stack:
        stack.start_daemon()
        yield stack.start_host()


def test_a_result_with_a_secret_is_repeated_from_memory_and_never_run_again(stack):
    stack.start_daemon()
    host, runs = stack.start_host(), stack.folder / "runs"
    count = f"open({str(runs)!r}, 'a').write('x')\n"
    scripts = {
        "given": f"{count}password = {SECRET!r}; result = password",
        "given-late": f"{count}{PADDING}password = {SECRET!r}; result = password",
        "returned": f"{count}result = {{'api_tok' + 'en': {SECRET[::-1]!r}[::-1]}}",
        "plain": f"{count}result = 'plain'",
        "plain-and-long": f"{count}{PADDING}result = 'plain'",
    }

    def ask(name):
        return host.post("execute_python", {"code": scripts[name]}, request_id=name)

    first = {name: ask(name) for name in scripts}
    job = job_of(host, "execute_python", code=scripts["given"])
    assert job["result"] == SECRET and str(first).count(SECRET) == 3
    assert {name: ask(name) for name in scripts} == first
    assert host.call("jobs_get_status", job_id=job["job_id"])["structuredContent"]["result"] == SECRET
    assert files_with(stack, SECRET) == []

    restart(stack)
    for name in scripts:
        status, body = ask(name)
        if name.startswith("plain"):
            assert (status, body) == first[name]
        else:
            assert (status, body["error"]["kind"], body["error"]["started"]) == (410, "result-expired", True)
    job = host.call("jobs_get_status", job_id=job["job_id"])["structuredContent"]
    assert (job["status"], job["result_expired"]) == ("completed", True)
    assert runs.read_text() == "x" * 6


def test_a_harmless_result_outlasts_the_daemon(stack):
    stack.start_daemon()
    host = stack.start_host()
    scripts = [
        "result = {'tokens': 123456, 'token': 'catmullClark', 'url': 'ssh://git@farm.example/a?key=sh010'}",
        "tokens = 'sh010_v003'.split('_')  # ***\nresult = tokens",
        f"api_key = {SECRET!r}; result = 'rendered'",
        f"{PADDING}api_key = {SECRET!r}; result = 'rendered'",
        "result = [[n / 3, 0.5, 0.25] for n in range(350_000)]",
        "#" * (9 << 20) + "\nresult = 'long'",
    ]
    jobs = [job_of(host, "execute_python", code=code) for code in scripts]
    assert all(job["result"] for job in jobs) and files_with(stack, SECRET) == []
    restart(stack)
    again = [host.call("jobs_get_status", job_id=job["job_id"])["structuredContent"] for job in jobs]
    assert [each == job for each, job in zip(again, jobs, strict=True)] == [True] * len(scripts)


@pytest.mark.parametrize("is_job", [False, True])
@pytest.mark.parametrize(
    "code",
    [
        f"password = {SECRET!r}; result = [*range(20_000), password]",
        f"result = [*range(20_000), {{'pass' + 'word': {SECRET[::-1]!r}[::-1]}}]",
    ],
    ids=["given", "returned"],
)
def test_a_long_mcp_result_with_a_secret_is_paged_from_memory(host, code, is_job):
    if is_job:
        job_id = job_of(host, "execute_python", code=code)["job_id"]
        preview = over_mcp(host, "jobs_get_status", job_id=job_id)
    else:
        preview = over_mcp(host, "execute_python", code=code)
    rest = preview["truncated"]["next_step"]["arguments"]["arguments"]
    assert SECRET in str(over_mcp(host, "artefact_read", **rest | {"offset": 20_000}))
    assert files_with(host.stack, SECRET) == []


@pytest.mark.parametrize("password", [SECRET, ""])
def test_the_original_of_a_scaled_picture_is_stored_unless_it_may_show_a_secret(host, tmp_path, password):
    Image.effect_noise((2100, 900), 90).save(path := tmp_path / "screen.png")
    images = f"[core.skill_image({str(path)!r})]"
    code = f"import dcc_mcp_core as core; password = {password!r}; result = core.skill_success('Here', images={images})"
    (note,) = over_mcp(host, "execute_python", code=code)["output"]["context"]["images"]
    stored = path.read_bytes() in [each.read_bytes() for each in host.stack.home.rglob("*.bin")]
    assert "shown_at" in note and stored == ("original" in note) == (not password)


def test_a_jobs_progress_is_not_stored_with_a_secret(host):
    code = f"import dcc_mcp_core; password = {SECRET!r}; dcc_mcp_core.report_progress(1, 2, password)"
    assert job_of(host, "execute_python", code=code)["progress"]["message"] == SECRET
    assert files_with(host.stack, SECRET) == []


@pytest.mark.parametrize("padding", [PADDING, "#" * (9 << 20) + "\n"], ids=["long", "very long"])
def test_an_error_cannot_quote_a_secret_from_deep_in_long_arguments(host, padding):
    given = {"code": f"{padding}password = {SECRET!r}; int(password)"}
    assert SECRET in str(host.post("execute_python", given))
    batch = {"calls": [{"tool_slug": host.slug("execute_python"), "arguments": given}]}
    assert SECRET in str(host.stack.post("/v1/call_batch", batch))
    assert SECRET in str(job_of(host, "execute_python", **given))
    assert files_with(host.stack, SECRET) == []


@pytest.mark.parametrize("items", [100, 20_000])
def test_nor_can_a_refusal(host, items):
    status, body = host.post("place", {"count": [*range(items), "--password", SECRET]})
    assert status == 400 and SECRET in body["error"]["message"]
    assert files_with(host.stack, SECRET) == []


def test_the_error_of_a_long_call_without_a_secret_is_audited(host):
    host.post("execute_python", {"code": f"{PADDING}int('seven')"})
    assert "'seven'" in host.stack.get("/v1/debug/calls?limit=1")["calls"][0]["message"]
