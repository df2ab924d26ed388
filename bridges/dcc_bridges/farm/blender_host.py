"""The script that a batch's Blender runs."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    import bpy

    if not bpy.app.background:
        sys.exit("A batch needs a Blender without a window, and the launch plan's arguments kept --background from it.")
    # Last, so that Blender's own packages win. If this pyzmq is for another Python, a sidecar takes its place.
    sys.path += [each for each in os.environ["DCC_MCP_BATCH_IMPORTS"].split(os.pathsep) if each not in sys.path]

    from dcc_nodes.host.attach import attach

    skills = Path(__file__).with_name("skills")
    # A daemon that it started would inherit its temporary folder, and die with it.
    attach(skill_paths=[skills], display_name="Batch", job_recovery="drop", start_daemon=False).serve_forever()
