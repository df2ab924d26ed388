"""The same skills in Blender, in Python 3.7, and where what they need is missing."""

import functools
import json
import os
import subprocess
import sys

import pytest
from PIL import Image

from harness import ROOT
from pipeline.support import needs_ffmpeg

SOURCES = os.pathsep.join(str(ROOT / folder) for folder in ("bus", "skills", "nodes", "bridges"))
SKILLS = {"media", "usd", "imagemagick-tools", "git-automation", "project"}
STAGE = {"units": "m", "up_axis": "Z"}


@pytest.fixture(scope="module")
def blender(bus, adopt):
    return adopt(bus.start_blender())


def test_blender_and_usd_core_read_each_other(blender, tmp_path):
    blender.ok("export_usd", path=tmp_path / "out.usdc")
    facts = blender.ok("inspect_usd_stage", input_path=tmp_path / "out.usdc")
    assert (facts["counts"]["Mesh"], facts["units"], facts["up_axis"]) == (1, "m", "Z")

    info = blender.ok("get_scene_info", type="light")
    info["objects"][0]["name"] = "Copy"
    blender.ok("scene_info_json_to_stage", scene_info=info | STAGE, output_path=tmp_path / "in.usda")
    blender.ok("import_file", path=tmp_path / "in.usda")
    (copy,) = blender.ok("get_scene_info", name_contains="Copy")["objects"]
    for key in ("location", "rotation"):
        assert copy[key] == pytest.approx(info["objects"][0][key], abs=0.01)


@needs_ffmpeg
def test_blenders_multilayer_exr_becomes_a_movie(blender, tmp_path):
    code = f"""
import bpy
scene = bpy.context.scene
scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 1, False
scene.render.resolution_x = scene.render.resolution_y = 32
scene.render.image_settings.file_format, scene.render.filepath = "OPEN_EXR_MULTILAYER", "{tmp_path}/a.1.exr"
bpy.ops.render.render(write_still=True)
"""
    blender.ok("blender_scripting__execute_python", code=code)
    blender.ok("sequence_to_mp4", input_pattern=tmp_path / "a.#.exr", output_path=tmp_path / "a.mp4")
    for name in ("a.1.exr", "a.mp4"):
        blender.ok("thumbnail", input_path=tmp_path / name, output_path=tmp_path / f"{name}.png", width=32)
        assert 55 < Image.open(tmp_path / f"{name}.png").getpixel((1, 1))[0] < 70  # The world's grey.


def test_a_working_set_goes_from_blender_to_another_host(blender, host, folder):
    blender.ok("save_scene", path=folder / "shot.blend")
    blender.stack.post("/v1/load_skill", {"skill_name": "git-automation", "instance_id": blender.id})
    state = blender.ok("project_save", loaded_assets=["a.abc"], metadata={"note": "灯"})["state"]
    assert state == json.loads((folder / ".dcc-mcp" / "project.json").read_text())
    assert (state["scene_path"], state["loaded_assets"]) == (str(folder / "shot.blend"), ["a.abc"])
    assert blender.refusal("project_save", scene_path=folder / "shot.blend").startswith("file_exists")

    resumed = host.ok("project_resume", project_dir=folder)
    assert "git-automation" in resumed["loaded"] and "blender-scene" in resumed["not_loaded"]
    assert host.ok("project_load", scene_path=folder / "other.ma")["state"] == state


@pytest.mark.parametrize(
    ("query", "ours"),
    [
        *[(query, False) for query in ("convert to mesh", "save the scene", "get scene info", "export to usd")],
        *[(query, False) for query in ("save my project", "inspect the cube", "render the animation", "import usd")],
        *[
            (query, False)
            for query in (
                "resize the cube",
                "resize Suzanne",
                "find the camera",
                "resize an object",
                "resize the sphere",
            )
        ],
        *[(query, True) for query in ("make an mp4 from the frames", "resize an image", "validate a usd file")],
    ],
)
def test_search_puts_the_right_side_first(blender, query, ours):
    hit = blender.stack.post("/v1/search", {"query": query, "instance_id": blender.id})[1]["hits"][0]
    assert (hit["skill_name"] in SKILLS) == ours, hit["tool_slug"]


@pytest.mark.skipif("DCC_TEST_PYTHON37" not in os.environ, reason="Set DCC_TEST_PYTHON37, as .ci/run does")
@needs_ffmpeg
def test_every_skill_works_in_python_37(bus, adopt, folder):
    code, python = "import dcc_mcp_core; dcc_mcp_core.attach().serve_forever()", os.environ["DCC_TEST_PYTHON37"]
    old = adopt(bus.start_script(code, python, PYTHONPATH=SOURCES, DCC_MCP_PYTHON_EXECUTABLE=python))
    assert old.row()["version"].startswith("3.7.")
    Image.new("RGB", (64, 32), "white").save(folder / "big.png")
    old.ok("resize", input_path=folder / "big.png", output_path=folder / "a.1.png", width=32)
    old.ok("sequence_to_mp4", input_pattern=folder / "a.#.png", output_path=folder / "a.mp4")
    back = Image.open(old.ok("extract_frames", input_path=folder / "a.mp4", output_dir=folder)["first"])
    assert (back.size, min(back.getpixel((1, 1))) > 250) == ((32, 16), True)
    old.ok("scene_info_json_to_stage", scene_info=STAGE, output_path=folder / "a.usda")
    assert 'upAxis = "Z"' in (folder / "a.usda").read_text()
    subprocess.run(["git", "init", "-q", folder], check=True)
    assert old.refusal("repo_stats", repo_path=folder).startswith("unknown_ref")
    assert "media" in old.ok("project_save", scene_path=folder / "a.ma")["state"]["active_skills"]


def test_what_is_missing_is_named_with_its_cure(bus, adopt, tmp_path, request):
    bare = adopt(bus.start_host(PATH=str(tmp_path)))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "empty"], check=True)
    python, record = tmp_path / "empty" / "bin" / "python", bus.home / "daemon" / "launch.json"
    request.addfinalizer(functools.partial(record.write_text, record.read_text()))
    record.write_text(json.dumps(json.loads(record.read_text()) | {"python": str(python)}))

    assert "apt install ffmpeg" in bare.refusal("media__probe", input_path=record)
    assert "apt install git" in bare.refusal("repo_stats", repo_path=tmp_path)
    assert f"{python}. Run `dcc-mcp-cli components ensure usd" in bare.refusal("inspect_usd_stage", input_path=record)
