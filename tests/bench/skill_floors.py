"""How much of `lint`, `marketplace pack`, `install`, a search of a new catalog and a reload is not our own code.

    python tests/bench/skill_floors.py

The inputs are those of wide.py, at both sizes. Each figure is the least CPU time of nine runs, in ms. "Imports" is a
Python that only imports the libraries which the command loads. The next columns time, once for each input, the bare
library call that the command makes. None of our code runs in any of them. "Our modules" is what importing those adds,
and "Our code" is all that is left. That errs against us: it holds typer's parsing, lint's SQLite file and event loop,
any library call that we repeat, and what a call costs more in a new process. A reload is the host's look at the disk.
"""

import ast
import gc
import hashlib
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import deque
from pathlib import Path

import jsonschema_rs
import yaml

sys.path.pop(0)  # This folder has a `marketplace` too.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench.wide import SIZES, Inputs
from dcc_skills import discovery
from harness import BIN

RUNS = 9
COLUMNS = ("All", "Imports", "Files and hashes", "libyaml", "`ast`", "Schemas", "JSON, pickle", "Our modules")
LIST_MODULES = "import sys; from dcc_bridges.cli.main import main; main(); print(*sys.modules, file=sys.stderr)"


def of_processes(commands, before):
    """They take turns, so that a change in the machine's load meets them all."""

    def once(command):
        before()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0, command
        return usage.ru_utime + usage.ru_stime

    return [1000 * min(times) for times in zip(*(list(map(once, commands)) for _ in range(RUNS)), strict=True)]


def of_calls(function, items):
    def once():
        began = time.process_time()
        deque(map(function, items), 0)
        return time.process_time() - began

    return 1000 * min(once() for _ in range(RUNS))


def read_and_hash(folder):
    for entry in list(os.scandir(folder)):
        if entry.is_dir():
            read_and_hash(entry.path)
        else:
            descriptor = os.open(entry.path, os.O_RDONLY)
            hashlib.sha256(os.read(descriptor, os.fstat(descriptor).st_size)).digest()
            os.close(descriptor)


def unzip(path):
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(path) as archive:
        archive.extractall(folder)


def library_work(folder=None, archive=None, catalog=None, index=None):
    files = list(folder.rglob("*")) if folder else []
    texts = [path.read_text() for path in files if path.suffix == ".yaml"]
    tools = [tool for text in texts for tool in yaml.load(text, yaml.CSafeLoader).get("tools", ())]
    return [
        of_calls(read_and_hash, [folder] if folder else []) + of_calls(unzip, [archive] if archive else []),
        of_calls(lambda text: deque(iter(yaml.CBaseLoader(text).get_event, None), 0), texts),
        of_calls(ast.parse, [path.read_bytes() for path in files if path.suffix == ".py"]),
        of_calls(jsonschema_rs.validator_for, [tool["input_schema"] for tool in tools]),
        of_calls(json.loads, [catalog.read_bytes()] if catalog else [])
        + of_calls(pickle.dumps, [pickle.loads(index.read_bytes()[32:])] if index else []),  # After its key.
    ]


def importing(names):
    return [sys.executable, "-c", f"import gc; gc.disable()\nfor name in {names}: __import__(name)\ngc.freeze()"]


def row(words, before=tuple, **inputs):
    before()
    loaded = subprocess.run([sys.executable, "-c", LIST_MODULES, *words], capture_output=True, text=True).stderr
    work = library_work(**inputs)
    modules = [name for name in loaded.split() if not re.match(r"_|.*\._|typing\.|.*cython", name)]
    libraries = [name for name in modules if not name.startswith("dcc_")]
    commands = [BIN / "dcc-mcp-cli", *words], importing(libraries), importing(modules)
    whole, imports, with_ours = of_processes(commands, before)
    return [whole, imports, *work, with_ours - imports]


def rows(inputs, home):
    archive, catalog = inputs.folder / "kit.zip", inputs.shop / "marketplace.json"
    yield "Lint", row(["lint", inputs.skills], folder=inputs.skills)
    package = {"folder": inputs.package, "archive": archive}
    yield "Pack", row(["marketplace", "pack", inputs.package, "--out", archive], **package)
    inputs.write_catalog(archive)
    yield "Install", row(["marketplace", "install", "kit", "--force", "--source", catalog], catalog=catalog, **package)
    index, search = home / "daemon" / "marketplace.index", ["marketplace", "search", "light", "--source", catalog]
    yield "Search, new catalog", row(search, lambda: index.unlink(missing_ok=True), catalog=catalog, index=index)
    whole, files = of_calls(discovery.scan, [[str(inputs.skills)]]), of_calls(read_and_hash, [inputs.skills])
    yield "Reload", [whole, 0, files, 0, 0, 0, 0, 0]


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    gc.disable()  # As the commands do.
    print(f"| | Size | {' | '.join(COLUMNS)} | Our code |\n|---|{'--:|' * (len(COLUMNS) + 2)}")
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["DCC_MCP_HOME"] = str(home := Path(folder, "home"))
            for name, (whole, *parts) in rows(Inputs(Path(folder, "inputs"), size, seed=None), home):
                figures = " | ".join(f"{ms:.0f}" for ms in (whole, *parts, whole - sum(parts)))
                print(f"| {name} | {size} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
