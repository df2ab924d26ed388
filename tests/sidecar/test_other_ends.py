"""The sidecar in front of doubles that speak the formats of other adapters' host ends."""

import os
from urllib.parse import quote

import pytest

from harness import Stack, free_port, wait_for
from sidecar.support import failure, sidecar_command, start_other_end


@pytest.fixture(scope="module")
def running():
    with Stack() as stack:
        stack.start_daemon()
        yield stack


@pytest.fixture(scope="module", params=["qtserver", "commandport", "ws"])
def host(running, request):
    flags = "--adapter-version", "0.3.0", "--instance-id", "theirs"
    host, sidecar = start_other_end(running, request.param, *flags)
    host.scheme, host.sidecar = request.param, sidecar
    return host


def echo(host, text):
    return host.post("probe__echo", {"text": text})


def assert_unharmed(host):
    assert host.call("probe__echo", text="next")["payload"]["args"] == {"text": "next"}


def test_a_call_arrives_as_the_documented_payload_and_its_text_stays_text(host):
    text = "'\") or exit() #\n\\é😀\0"
    payload = host.call("probe__echo", text=text)["payload"]
    assert payload == {"action": "probe__echo", "args": {"text": text}, "request_id": payload["request_id"]}
    row = host.row()
    assert (row["adapter_version"], row["metadata"]["launcher_instance_id"]) == ("0.3.0", "theirs")


@pytest.mark.parametrize("text", ["noise", "flood", "twice"])
def test_what_is_not_the_answer_harms_no_other_call(host, text):
    response = echo(host, text)
    if host.scheme == "commandport" and text != "twice":  # With no ids, the first line is the answer.
        assert failure(response) == ("backend-error", "unknown")
        assert "noise" in response[1]["error"]["message"]
    else:
        assert response[1]["output"]["times"] == 1
    assert_unharmed(host)


def test_an_answer_that_is_too_large_has_an_unknown_outcome(host):
    assert failure(echo(host, "huge")) == ("backend-error", "unknown")
    assert_unharmed(host)


def test_silence_times_out_and_holds_up_no_later_call(running, host):
    """With a sidecar of its own: on a busy machine, any other call could meet so short a limit too."""
    impatient, _ = start_other_end(running, host.scheme, "--bridge-timeout-secs", "0.3")
    wait_for(lambda: failure(echo(impatient, "silence")) == ("timeout", "unknown"), "a call that was sent")
    wait_for(lambda: echo(impatient, "next")[0] == 200, "an answer")


def test_a_skills_files_are_served(running, host):
    found = running.get(f"/v1/resources/{quote('skill://probe/SKILL.md', safe='')}?instance_id={host.id}")
    assert "# Probe" in found["contents"][0]["text"]


def test_the_hosts_refusal_is_explained(host):
    text, cause = ("a" * 5000, "bufferSize") if host.scheme == "commandport" else ("error", "no-scene: Open one")
    assert cause in echo(host, text)[1]["error"]["message"]
    assert_unharmed(host)


def test_the_sidecar_exits_with_a_host_that_dies_in_mid_call(host):
    assert failure(echo(host, "die")) == ("backend-error", "unknown")
    assert host.sidecar.wait(10) == 0


def test_a_port_that_never_opens_is_an_error(running):
    command = sidecar_command(f"qtserver://127.0.0.1:{free_port()}", os.getpid(), "--connect-timeout-secs", "0.1")
    done = running.run(*command)
    assert (done.returncode, "takes no connection" in done.stderr) == (1, True)
