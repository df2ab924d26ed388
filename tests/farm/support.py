import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from harness import BIN, Stack

PATIENCE = 180  # Seconds, for a machine under load.
SCENES = Path(__file__).with_name("scenes.py")
# It adds one object, then does what the file's name says.
SCRIPT = """
import os, pathlib, time
file = pathlib.Path(bpy.data.filepath)
bpy.context.scene.collection.objects.link(bpy.data.objects.new("Edit", None))
with open(f"{file}.runs", "a") as runs:
    runs.write("x")
while os.path.exists(f"{file}.hold"):
    time.sleep(0.02)
result = os.getpid()
"""


def script(more=""):
    return "blender_scripting__execute_python", "--json", json.dumps({"code": SCRIPT + more})


def runs(file):
    return len(marks.read_text()) if (marks := Path(f"{file}.runs")).exists() else 0


def hold(file):
    """The script waits in this file until the result is removed."""
    (flag := Path(f"{file}.hold")).touch()
    return flag


def statuses(report):
    return [row["status"] for row in report["files"]]


class Farm(Stack):
    def __init__(self):
        super().__init__()
        self.env["TMPDIR"] = str(self.folder)
        assert self.run(sys.executable, SCENES, "make", self.folder).returncode == 0

    def scenes(self, *names, kind="plain"):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        return [Path(shutil.copy(self.folder / f"{kind}.blend", folder / f"{name}.blend")) for name in names]

    def read(self, *files):
        assert self.run(sys.executable, SCENES, "read", "read.json", *files).returncode == 0
        return json.loads((self.folder / "read.json").read_text())

    def edits(self, *files):
        return [each["edits"] for each in self.read(*files)]

    def begin(self, *arguments, **env):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [BIN / "dcc-mcp-cli", "batch", *arguments]
        self.processes.append(subprocess.Popen(command, env=self.env | env, cwd=self.folder, text=True, **streams))
        return self.processes[-1]

    def end(self, process, status=0):
        output, errors = process.communicate(timeout=2 * PATIENCE)
        assert process.returncode == status, (output[:4000], errors)
        assert "Traceback" not in errors
        return json.loads(output)

    def batch(self, *arguments, status=0, **env):
        return self.end(self.begin(*arguments, **env), status)

    def leftovers(self, supervisors=True):
        """This stack's Blenders, tethers and supervisors, and their temporary folders."""
        found = list(self.folder.glob("dcc-batch-*"))
        for process in psutil.process_iter(["cmdline"]):
            line = " ".join(process.info["cmdline"] or ())
            with suppress(psutil.Error):
                is_ours = "blender_host.py" in line or (supervisors and "supervisor.watching" in line)
                if is_ours and process.environ().get("DCC_MCP_HOME") == str(self.home):
                    found.append(process)
        return found
