"""Makes and reads the tests' .blend files, in a Blender that knows nothing of batches. Run as a script."""

import json
import sys
from pathlib import Path

import bpy


def make(folder):
    bpy.ops.wm.save_as_mainfile(filepath=f"{folder}/plain.blend", compress=False)
    image = bpy.data.images.new("wood", 4, 4)
    image.source, image.filepath, image.use_fake_user = "FILE", "//textures/wood.png", True
    bpy.data.workspaces[0].name = "The artist's own"
    text = bpy.data.texts.new("embedded.py")
    text.write("import bpy; open(bpy.data.filepath + '.ran', 'w').close()")
    text.use_module = True
    bpy.ops.wm.save_as_mainfile(filepath=f"{folder}/rich.blend", compress=True, relative_remap=False)


def read(path):
    bpy.ops.wm.open_mainfile(filepath=path, use_scripts=False)
    return {
        "edits": len(bpy.data.objects) - 3,
        "images": [image.filepath for image in bpy.data.images if image.source == "FILE"],
        "workspaces": bpy.data.workspaces.keys(),
    }


if __name__ == "__main__":
    if sys.argv[1] == "make":
        make(sys.argv[2])
    else:
        Path(sys.argv[2]).write_text(json.dumps(list(map(read, sys.argv[3:]))))
