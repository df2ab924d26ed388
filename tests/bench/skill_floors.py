"""How much of `lint`, `marketplace pack`, `install` and a search of a new catalog is the interpreter's own work.

    python tests/bench/skill_floors.py

The inputs are those of wide.py, at both sizes. Each figure is the least CPU time of five runs, in ms. "Imports" is a
Python that only imports the libraries which the command loads. The next columns time, once for each input, the bare
library call that the command cannot do without. "Ours" is what is left.
"""

import ast
import gc
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import jsonschema_rs
import yaml

sys.path.pop(0)  # This folder has a `marketplace` too.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench.wide import SIZES, Inputs
from harness import BIN

RUNS = 5
LIST_MODULES = "import sys; from dcc_bridges.cli.main import main; main(); print(*sys.modules, file=sys.stderr)"


def of_process(command, before):
    def once():
        before()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0, command
        return usage.ru_utime + usage.ru_stime

    return 1000 * min(once() for _ in range(RUNS))


def of_calls(function, items):
    def once():
        began = time.process_time()
        deque(map(function, items), 0)
        return time.process_time() - began

    return 1000 * min(once() for _ in range(RUNS))


def library_work(folder, catalog):
    files = [path for path in folder.rglob("*") if path.is_file()] if folder else []
    texts = [path.read_text() for path in files if path.suffix == ".yaml"]
    tools = [tool for text in texts for tool in yaml.load(text, yaml.CSafeLoader).get("tools", ())]
    return [
        of_calls(Path.read_bytes, files),
        of_calls(lambda text: deque(iter(yaml.CBaseLoader(text).get_event, None), 0), texts),
        of_calls(ast.parse, [path.read_bytes() for path in files if path.suffix == ".py"]),
        of_calls(jsonschema_rs.validator_for, [tool["input_schema"] for tool in tools]),
        of_calls(json.loads, [catalog.read_bytes()] if catalog else []),
    ]


def row(words, folder=None, catalog=None, before=tuple):
    before()
    loaded = subprocess.run([sys.executable, "-c", LIST_MODULES, *words], capture_output=True, text=True).stderr
    libraries = [name for name in loaded.split() if not re.match(r"dcc_|_|.*\._|typing\.|.*cython", name)]
    imports = f"import gc; gc.disable()\nfor name in {libraries}: __import__(name)\ngc.freeze()"
    whole = of_process([BIN / "dcc-mcp-cli", *words], before)
    parts = [of_process([sys.executable, "-c", imports], tuple), *library_work(folder, catalog)]
    return [whole, *parts, whole - sum(parts)]


def rows(inputs, home):
    archive, catalog = inputs.folder / "kit.zip", inputs.shop / "marketplace.json"
    yield "Lint", row(["lint", inputs.skills], inputs.skills)
    yield "Pack", row(["marketplace", "pack", inputs.package, "--out", archive], inputs.package)
    inputs.write_catalog(archive)
    install = ["marketplace", "install", "kit", "--force", "--source", catalog]
    yield "Install", row(install, inputs.package, catalog)
    index, search = home / "daemon" / "marketplace.index", ["marketplace", "search", "light", "--source", catalog]
    yield "Search, new catalog", row(search, None, catalog, lambda: index.unlink(missing_ok=True))


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    gc.disable()  # As the commands do.
    print("| | Size | All | Imports | Reading files | libyaml | `ast.parse` | Compiling schemas | JSON | Ours |")
    print(f"|---|{'--:|' * 9}")
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["DCC_MCP_HOME"] = str(home := Path(folder, "home"))
            for name, figures in rows(Inputs(Path(folder, "inputs"), size, seed=None), home):
                print(f"| {name} | {size} | {' | '.join(f'{ms:.0f}' for ms in figures)} |", flush=True)


if __name__ == "__main__":
    main()
