"""A batch runs no Python from a file, and must not quietly do without it."""

import json
from pathlib import Path

import pytest

from farm.support import PATIENCE, statuses

pytestmark = pytest.mark.timeout(4 * PATIENCE)

DRIVE = """
expression = 'frame * 2' if bpy.data.filepath.endswith('simple.blend') else '[0, 5][frame > 9]'
owner = bpy.data.materials['Material'].node_tree.nodes['Principled BSDF'].inputs['Roughness']
owner.driver_add('default_value').driver.expression = expression
"""


def test_a_file_whose_drivers_need_python_fails_unless_they_may_be_ignored(farm):
    files = farm.scenes("simple", "scripted")
    farm.batch("blender_scripting__execute_python", "--json", json.dumps({"code": DRIVE}), "--save", *files)
    command = "export_obj", "--json", '{"path": "{{file.path}}.obj"}', *files

    report = farm.batch(*command, status=1)
    assert statuses(report) == ["done", "failed"] and not Path(f"{files[1]}.obj").exists()
    assert "'Material'" in report["files"][1]["error"]["message"]
    assert statuses(farm.batch(*command, "--ignore-drivers")) == ["skipped", "done"]
