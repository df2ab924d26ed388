"""Marketplace search over 5,000 entries.

The catalog is made here, from the words of the shipped tools' descriptions, with a fixed seed. Reading it and building
the index are timed once. Then each query runs 20 times through `Market.search`, with and without a DCC filter, as wall
time in this process. Last, the CPU time of a whole `marketplace search` command, without and with a kept index.
Run: python tests/bench/marketplace.py
"""

import json
import os
import random
import re
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import dcc_skills
from dcc_skills.marketplace import sources

ENTRIES = 5000
QUERIES = ("maya rigging", "export fbx", "render", "materail", "set the keyframes of a camera", "uv", "zzzz")


def main():
    library = Path(dcc_skills.__file__).parent / "library"
    text = " ".join(path.read_text("utf-8") for path in sorted(library.rglob("tools.yaml")))
    words, pick = re.findall("[a-z]{3,}", " ".join(re.findall("description: (.*)", text))), random.Random(1)
    entries = [
        {
            "name": "-".join([*pick.sample(words, 2), str(number)]),
            "description": " ".join(pick.sample(words, 25)),
            "version": "1.0.0",
            "dcc": [pick.choice(("maya", "blender", "houdini", "any"))],
            "tags": pick.sample(words, 4),
            "source": {"type": "git", "url": f"repo-{number}", "ref": "0" * 40},
        }
        for number in range(ENTRIES)
    ]
    with TemporaryDirectory() as folder:
        Path(folder, "marketplace.json").write_text(json.dumps({"skills": entries}))
        os.environ["DCC_MCP_HOME"] = folder
        market = sources.Market([sources.named(folder)])
        print(f"read and index the catalog: {timed(market.search, 'first'):.0f} ms")
        times = [timed(market.search, query, dcc) for query in QUERIES for dcc in (None, "maya") for _ in range(20)]
        p99 = statistics.quantiles(times, n=100)[-1]
        print(f"search: median {statistics.median(times):.1f} ms, p99 {p99:.1f} ms, slowest {max(times):.1f} ms")
        Path(folder, "daemon", "marketplace.index").unlink()
        first, *later = [command_cpu("marketplace", "search", query, "--source", folder) for query in QUERIES]
        print(f"the command's CPU: first {first:.0f} ms, then median {statistics.median(later):.0f} ms")


def command_cpu(*arguments):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([Path(sys.executable).with_name("dcc-mcp-cli"), *arguments], check=True, capture_output=True)
    return (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) * 1000


def timed(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - began) * 1000


if __name__ == "__main__":
    main()
