"""When the daemon's loop polls in place of sleeping. The clock is the test's."""

import asyncio

import pytest

from dcc_bus import wakeful


@pytest.fixture
def polled(monkeypatch):
    """Play requests, each a pause and a time to its answer in ms. Return whether the loop polled during each."""
    now = [1.0]
    monkeypatch.setattr(wakeful, "perf_counter", lambda: now[0])

    async def wait(ms):
        now[0] += ms / 1000
        await asyncio.sleep(0)
        await asyncio.sleep(0)

    async def play(requests):
        loop, seen = wakeful.Wakeful(), []
        for pause, took in requests:
            await wait(pause)
            loop.on_request()
            seen.append(loop._is_polling)
            await wait(took)
            loop.on_answer()
        await wait(2)
        assert not loop._is_polling
        return seen

    return lambda requests: asyncio.run(play(requests))


def test_a_script_of_quick_calls_keeps_the_loop_awake_and_an_agent_does_not(polled):
    assert polled([(0.2, 0.4)] * 5) == [False, True, True, True, True]
    assert not any(polled([(2, 0.4)] * 5))


def test_late_answers_all_but_stop_the_polling_until_they_are_quick_again(polled):
    seen = polled([(0.2, 3)] * 5000 + [(0.2, 0.4)] * 1000)
    assert 0 < sum(seen[:5000]) < 50
    assert all(seen[-500:])


def test_one_late_answer_costs_the_next_calls_nothing(polled):
    assert all(polled([(0.2, 0.4), (0.2, 3)] + [(0.2, 0.4)] * 5)[1:])
