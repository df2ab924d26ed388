"""What one file's tool leaves in Blender's process never reaches the next file. Blender is real."""

import json

import pytest

from farm.support import PATIENCE, script

pytestmark = pytest.mark.timeout(4 * PATIENCE)

# Each adds to something that outlasts a file, and then counts it. These can be put back.
FORGOTTEN = {
    "module": "sys.path.insert(0, str(file.parent)); import studio; studio.seen.append(1); n = len(studio.seen)",
    "made": "n = len(vars(sys.modules.setdefault('mine', type(sys)('mine'))).setdefault('a', [])) + 1\n"
    "sys.modules['mine'].a.append(1)",
    "path": "sys.path.append('/mine'); n = sys.path.count('/mine')",
    "seed": "import random; n = 1 + (random.random() == random.Random(7).random()); random.seed(7)",
    "numpy": "from numpy import random as r; n = 1 + (r.rand() == r.RandomState(7).rand()); r.seed(7)",
    "harmless": "import csv, decimal, tempfile, xml.dom.minidom; tempfile.mkdtemp(); n = 1",
    "dates": "import mimetypes; mimetypes.guess_type('a.png'); time.strptime('2020', '%Y'); n = 1",
    "log": "import logging; logging.basicConfig(filename=f'{file}.log'); n = 2 - os.path.exists(f'{file}.log')",
    "pillow": "from PIL import Image; Image.new('RGB', (4, 4)).save(f'{file}.png'); Image.open(f'{file}.png').load()\n"
    "n = 1 + (Image.MAX_IMAGE_PIXELS is None); Image.MAX_IMAGE_PIXELS = None",
    "speedups": "import requests, yaml; n = yaml.safe_load('1')",
    "abstract": "from sitecustomize import Table; n = 1 + isinstance(file, Table)",
    "fbx": "bpy.ops.export_scene.fbx(filepath=f'{file}.fbx'); bpy.ops.import_scene.fbx(filepath=f'{file}.fbx'); n = 1",
}
# These need another Blender.
LASTING = {
    "attribute": "n = sys._mine = getattr(sys, '_mine', 0) + 1",
    "late": "import wave; n = wave.mine = getattr(wave, 'mine', 0) + 1",
    "startup": "from sitecustomize import Cache; Cache.seen['all'].append(1); n = len(Cache.seen['all'])",
    "cached": "import sitecustomize as preloaded; n = 1 + (preloaded.first_asker() != str(file))",
    "class": "n = 1 + hasattr(bpy.types, 'MY_OT_x')\n"
    "bpy.utils.register_class(type('MY_OT_x', (bpy.types.Operator,), {'bl_idname': 'my.x', 'bl_label': 'X'}))",
    "property": "n = 1 + hasattr(bpy.types.Mesh, 'mine'); bpy.types.Mesh.mine = bpy.props.IntProperty()",
    "logger": "import logging as l; (own := l.getLogger('a')).addHandler(l.StreamHandler()); n = len(own.handlers)",
    "setting": "import tempfile; n = 1 + (tempfile.gettempdir() == str(file.parent))\n"
    "tempfile.tempdir = str(file.parent)",
    "native": "from pxr import Usd, UsdUtils; (cache := UsdUtils.StageCache.Get()).Insert(Usd.Stage.CreateInMemory())\n"
    "n = cache.Size()",
    "tags": "import yaml; n = 1 + ('!a' in yaml.Loader.yaml_constructors); yaml.add_constructor('!a', str)",
    "printing": "import numpy; n = 1 + ('.1]' in str(numpy.array([0.12]))); numpy.set_printoptions(precision=1)",
    "mask": "n = 1 + (os.umask(0o17) == 0o17)",
    "thread": "import threading as t; t.Thread(target=time.sleep, args=[600], name='mine', daemon=True).start()\n"
    "n = sum(each.name == 'mine' for each in t.enumerate())",
}
PRELOADED = """
import collections, functools, sys
class Table(collections.UserDict): pass
class Cache:
    seen = {"all": []}
@functools.lru_cache()
def first_asker():
    return sys.modules["bpy"].data.filepath
"""


def run_each_twice(farm, cases):
    """Return each file's count, and the processes."""
    files = farm.scenes(*(f"{name}-{turn}" for name in cases for turn in (1, 2)))
    files[0].with_name("studio.py").write_text("seen = []")
    (startup := files[0].parent / "startup").mkdir()
    (startup / "sitecustomize.py").write_text(PRELOADED)
    more = f"import sys; exec({cases!r}[file.stem[:-2]], globals()); result = int(n), os.getpid()"
    report = farm.batch(*script(more), "--workers", "1", *files, PYTHONPATH=str(startup))
    results = {file.stem: row["output"]["context"]["result"] for file, row in zip(files, report["files"], strict=True)}
    assert {name: count for name, (count, _) in results.items() if count != 1} == {}
    return {pid for _, pid in results.values()}


def test_modules_paths_and_seeds_are_put_back_in_the_same_blender(farm):
    assert len(run_each_twice(farm, FORGOTTEN)) == 1


def test_what_cannot_be_put_back_costs_a_new_blender(farm):
    assert len(run_each_twice(farm, LASTING)) == 2 * len(LASTING)


def test_a_skills_helpers_start_afresh(farm):
    files = farm.scenes("a", "b")
    (scripts := files[0].parent / "skills" / "tally" / "scripts").mkdir(parents=True)
    metadata = "metadata: {dcc-mcp: {dcc: blender}}"
    scripts.with_name("SKILL.md").write_text(f"---\nname: tally\ndescription: Counts.\n{metadata}\n---\n")
    (scripts / "_kept.py").write_text("seen = []")
    (scripts / "count.py").write_text(
        "import os, _kept\ndef main():\n    _kept.seen.append(1)\n    return {'n': len(_kept.seen), 'pid': os.getpid()}"
    )
    report = farm.batch("tally__count", "--workers", "1", *files, DCC_MCP_SKILL_PATHS=str(scripts.parent.parent))
    first, second = (json.dumps(row["output"]) for row in report["files"])
    assert first == second and '"n": 1' in first


@pytest.mark.parametrize(("tool", "suffix"), [("export_gltf", "glb"), ("export_fbx", "fbx")])
def test_blenders_own_exporters_keep_their_blender(farm, tool, suffix):
    launches = farm.home / "daemon" / "launches"
    before, path = set(launches.glob("*/record.json")), "{{file.folder}}/{{file.stem}}." + suffix
    farm.batch(tool, "--json", json.dumps({"path": path}), "--workers", "1", *farm.scenes(*"abc"))
    assert len(set(launches.glob("*/record.json")) - before) == 1
