"""The official Python client, over both transports and in both eras."""

import asyncio
import importlib.util
import json

import pytest

from harness import wait_for
from mcp_edge.support import ERAS, FIXTURES, MODERN, Http, payload, picture, with_sdk


@pytest.mark.parametrize("version", ERAS)
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_the_client_searches_calls_follows_and_cancels(shared, transport, version):
    async def scenario(client):
        async def call(slug, progress=None, **arguments):
            return await client.call_tool("call", {"tool_slug": slug, "arguments": arguments}, None, progress)

        async def on_progress(current, total, message):
            counted.append(current)
            counting.set()

        assert len((await client.list_tools()).tools) == 4 and "search" in client.instructions
        echo = payload(await client.call_tool("search", {"query": "echo"}))["hits"][0]["tool_slug"]
        assert (await call(echo)).is_error

        counted, counting = [], asyncio.Event()
        endless = asyncio.create_task(call("probe__count_up", on_progress, steps=100_000))
        await counting.wait()
        endless.cancel()
        assert counted[0] == 1
        await asyncio.to_thread(wait_for, lambda: shared.host.row()["queue"]["held"] == 0, "the tool to stop")

        texts = [f"球体🎬\n{number}" for number in range(50)]
        replies = await asyncio.gather(*(call(echo, text=text) for text in texts))
        assert [payload(reply)["output"]["context"]["text"] for reply in replies] == texts

    with_sdk(shared, transport, version, scenario)


@pytest.mark.skipif(importlib.util.find_spec("bpy") is None, reason="The `blender` extra is not installed")
def test_an_agent_makes_a_sphere_in_blender_and_sees_it(stack):
    stack.start_daemon()
    host = stack.start_blender()

    async def scenario(client):
        async def find(query):
            found = await client.call_tool("search", {"query": query})
            assert len(found.content[0].text) < 4500
            return payload(found)["hits"][0]["tool_slug"]

        sphere = await find("make a sphere")
        assert sphere.endswith("create_sphere")
        made = await client.call_tool("call", {"tool_slug": sphere, "arguments": {"name": "Ball"}})
        assert not made.is_error and "Ball" in payload(made)["output"]["message"]
        calls = [{"tool_slug": sphere, "arguments": {"name": "Gone"}}]
        calls += [{"tool_slug": "probe__execute_python", "arguments": {"code": "1 / 0"}}]
        assert payload(await client.call_tool("call", {"calls": calls, "atomic": True}))["rollback"]["rolled_back"]
        size = {"width": 96, "height": 64}
        return await client.call_tool("call", {"tool_slug": await find("render the scene"), "arguments": size})

    rendered = with_sdk(stack, "stdio", MODERN, scenario)
    image = picture(rendered.content[1].model_dump(by_alias=True))
    darkest, brightest = image.convert("L").getextrema()
    assert image.size == (96, 64) and brightest > darkest and rendered.structured_content is None
    direct = Http(stack, path=f"/mcp/{host.id}")
    assert "get_scene_info" in direct.names() and len(direct.names()) <= 40
    scene = json.dumps(direct.tool("get_scene_info"))
    assert "Ball" in scene and "Gone" not in scene


@pytest.mark.filterwarnings("ignore:.*2026-07-28")  # The client calls these requests deprecated.
def test_a_2025_sessions_subscriptions_and_log_level_outlast_the_daemon(stack):
    news, logged, uri = asyncio.Queue(), [], "gateway://instances"

    async def on_message(message):
        if getattr(message, "method", "") == "notifications/resources/updated":
            news.put_nowait(str(message.params.uri))

    async def on_log(params):
        logged.append(params.data)

    async def scenario(client):
        await client.subscribe_resource(uri)
        await client.subscribe_resource("gateway://events")
        await client.unsubscribe_resource("gateway://events")
        await client.set_logging_level("debug")
        await asyncio.to_thread(stack.answer, "gateway", "daemon", "restart")
        assert await asyncio.wait_for(news.get(), 20) == uri  # It may have changed meanwhile.
        await asyncio.to_thread(stack.start_host, DCC_MCP_SKILL_PATHS=str(FIXTURES))
        assert await asyncio.wait_for(news.get(), 20) == uri
        assert not (await client.call_tool("call", {"tool_slug": "test_tool_with_logging"})).is_error
        assert logged and {news.get_nowait() for _ in range(news.qsize())} <= {uri}

    stack.start_daemon()
    with_sdk(stack, "http", "2025-11-25", scenario, message_handler=on_message, logging_callback=on_log)
