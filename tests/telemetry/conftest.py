import pytest

from telemetry.support import API, Receiver, put


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def studio(shared):
    """The shared stack, with every integration removed afterwards."""
    yield shared
    shared.get("/v1/debug/stats")  # Hands over the calls so far, which the next test's receiver must not get.
    for each in shared.get(API)["integrations"]:
        if each["config"]["url"]:
            put(shared, each["kind"], each["name"])
    shared.get("/v1/debug/stats")
