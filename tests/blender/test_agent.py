"""An agent builds a shot with the four MCP tools alone. It finds each tool by searching, and runs no script.

`pytest -s` prints the traffic. `DCC_TEST_KEEP` names a folder that gets the files.
"""

import asyncio
import base64
import io
import json
import os
import struct
from pathlib import Path

import pytest
from mcp import Client
from PIL import Image, ImageStat

MAX_ROUND_TRIPS, MAX_TEXT_BYTES = 25, 80_000
LEGS = {f"Leg {x:+} {y:+}": [0.52 * x, 0.32 * y, 0.35] for x in (-1, 1) for y in (-1, 1)}
TABLE = ["Top", *LEGS]


class Agent:
    def __init__(self, client):
        self.client, self.round_trips, self.text_bytes, self.pictures = client, 0, 0, []
        self.known = {}

    async def ask(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        texts = [block.text for block in result.content if block.type == "text"]
        assert not result.is_error, texts
        self.round_trips += 1
        self.text_bytes += len(json.dumps(arguments)) + len("".join(texts).encode())
        self.pictures += [base64.b64decode(block.data) for block in result.content if block.type == "image"]
        self.last = json.loads(texts[0])
        return self.last

    async def learn(self, *queries):
        """Only the first hit comes with its schema, so only that one counts as learnt."""
        for query in queries:
            hit = (await self.ask("search", query=query, limit=3))["hits"][0]
            assert "execute_python" not in hit["tool_slug"]
            self.known[query] = hit["tool_slug"]

    async def do(self, *steps):
        calls = [{"tool_slug": self.known[query], "arguments": arguments} for query, arguments in steps]
        reply = await self.ask("call", calls=calls, atomic=True)
        assert reply["success"], reply
        return [each["result"]["output"]["context"] for each in reply["results"]]


async def make_the_shot(agent, folder):
    box, cylinder, ball, hollow = "add a box", "add a cylinder", "add a ball", "hollow out"
    material, camera = "glass material", "add a camera"
    await agent.learn("delete objects", box, cylinder, ball, hollow, "bevel", material)
    await agent.do(
        ("delete objects", {"names": ["Cube", "Light", "Camera"]}),
        (box, {"name": "Floor", "dimensions": [60, 60, 0.1], "location": [0, 0, -0.05]}),
        (box, {"name": "Top", "dimensions": [1.2, 0.8, 0.05], "location": [0, 0, 0.725]}),
        *((box, {"name": name, "dimensions": [0.06, 0.06, 0.7], "location": at}) for name, at in LEGS.items()),
        (cylinder, {"name": "Glass", "radius": 0.09, "height": 0.28, "location": [-0.22, -0.1, 0.891]}),
        (hollow, {"name": "Glass", "facing": [0, 0, 1], "inset": 0.008, "distance": -0.25}),
        (ball, {"name": "Ball", "radius": 0.14, "location": [0.2, 0.05, 0.89]}),
        ("bevel", {"names": TABLE, "width": 0.012}),
        (material, {"name": "Slate", "color": [0.1, 0.13, 0.17], "roughness": 0.7, "objects": ["Floor"]}),
        (material, {"name": "Wood", "color": [0.28, 0.11, 0.04], "roughness": 0.4, "objects": TABLE}),
        (material, {"name": "Clear", "color": [1, 1, 1], "transmission": 1, "roughness": 0, "objects": ["Glass"]}),
        (material, {"name": "Gold", "color": [1, 0.7, 0.3], "metallic": 1, "roughness": 0.2, "objects": ["Ball"]}),
    )
    subject = {"objects": [*TABLE, "Glass", "Ball"]}
    await agent.learn(camera, "three point lighting", "turntable", "look at the scene")
    await agent.do(
        (camera, {"location": [1.7, -3.2, 1.7], "look_at": [0, 0, 0.5]}),
        ("three point lighting", subject),
        ("turntable", {**subject, "frames": 24}),
    )
    await agent.do(("look at the scene", {"width": 200, "samples": 4}))

    (mistake,) = await agent.do(("delete objects", {"names": ["Top"]}))
    assert mistake["changes"] == {"removed": {"objects": ["Top"]}}
    named = {"request_id": agent.last["request_id"]}  # The server's instructions say so.
    await agent.ask("call", tool_slug="undo", arguments=named)

    await agent.learn("render to a file", "export gltf", "export usd", "save the scene")
    _, gltf, usd, _ = await agent.do(
        ("render to a file", {"path": str(folder / "shot.png"), "width": 480, "samples": 8}),
        ("export gltf", {"path": str(folder / "shot.glb")}),
        ("export usd", {"path": str(folder / "shot.usda")}),
        ("save the scene", {"path": str(folder / "shot.blend")}),
    )
    assert (list(gltf["left_out"]), usd["left_out"]) == (["lights"], {})


@pytest.mark.parametrize("running_blender", ["module"], indirect=True)  # Debian's Blender has no USD.
def test_an_agent_makes_a_turntable_shot_in_few_round_trips(blender, tmp_path):
    folder = Path(os.environ.get("DCC_TEST_KEEP", tmp_path))

    async def session():
        async with Client(blender.host.stack.url + "/mcp") as client:
            agent, listed = Agent(client), await client.list_tools()
            assert len(listed.tools) == 4 and "undo" in client.instructions
            agent.round_trips = 2  # The handshake and the list.
            agent.text_bytes = len(listed.model_dump_json(exclude_none=True)) + len(client.instructions)
            await make_the_shot(agent, folder)
            return agent

    agent = asyncio.run(session())
    print(f"{agent.round_trips} round trips, {agent.text_bytes} bytes of text")
    assert agent.round_trips <= MAX_ROUND_TRIPS and agent.text_bytes <= MAX_TEXT_BYTES

    for picture in (Image.open(io.BytesIO(agent.pictures[0])), Image.open(folder / "shot.png")):
        grey = ImageStat.Stat(picture.convert("L"))
        assert 40 < grey.mean[0] < 200 and grey.stddev[0] > 15  # Neither dark, burnt out nor blank.
    glb = (folder / "shot.glb").read_bytes()
    gltf = json.loads(glb[20 : 20 + struct.unpack_from("<I", glb, 12)[0]])
    assert {node["name"] for node in gltf["nodes"]} >= {*TABLE, "Glass", "Ball", "Camera"}
    assert gltf["animations"] and "KHR_materials_transmission" in gltf["extensionsUsed"]
    usd = (folder / "shot.usda").read_text()
    assert usd.count("def RectLight") == 3 and "endTimeCode = 24" in usd and 'def Xform "Top"' in usd
    blender.by_hand(f"bpy.ops.wm.open_mainfile(filepath={str(folder / 'shot.blend')!r})")
    facts = "[objects['Top'].modifiers[0].type, scene.frame_end, scene.camera.parent.name]"
    assert blender.read(facts) == ["BEVEL", 24, "Turntable"]
