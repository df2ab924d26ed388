"""Times search through a real gateway with real host processes, over REST and MCP, and prints a Markdown table.

    python tests/bench/search_gateway.py SKILLS_FOLDER [--rounds N]

Give the `skills` folder of dcc-mcp-blender 0.2.26: the hosts are plain Python, with tools made from those skills.
A round asks each tuning query once. Every reply is checked, and each figure is the best round's. The CPU times
are those until the tools are searchable: the hosts' is mostly the start of their interpreters.
"""

import argparse
import io
import json
import statistics
import tempfile
import time
from contextlib import redirect_stderr
from pathlib import Path

import psutil
import yaml
from run import mcp, poster
from search_quality import QUERIES, multiplied, read_queries, read_tools

from harness import BIN, Stack, wait_for

TOOLS_IN_A_SKILL = 10


def write_skills(root, tools, start, count):
    """Deal some of the tools out into skills, and return the folder that holds them."""
    folder = root / f"{start}-{count}"
    for first in range(start, start + count, TOOLS_IN_A_SKILL):
        skill, dealt = folder / f"bench-{first}", tools[first : first + TOOLS_IN_A_SKILL]
        entries = [
            {
                "name": tool.short_name[-40:].lstrip("_"),
                "description": tool.description,
                "input_schema": tool.input_schema,
                "annotations": {"read_only_hint": tool.read_only},
                "source_file": "scripts/tool.py",
            }
            for tool, _ in dealt
        ]
        metadata = {"dcc-mcp": {"tools": "tools.yaml"}}
        header = {"name": skill.name, "description": dealt[0][1].description, "metadata": metadata}
        (skill / "scripts").mkdir(parents=True, exist_ok=True)
        (skill / "scripts" / "tool.py").write_text("def main(**arguments):\n    return arguments\n")
        (skill / "SKILL.md").write_text(f"---\n{json.dumps(header)}\n---\n")
        (skill / "tools.yaml").write_text(yaml.dump({"tools": entries}, Dumper=yaml.CSafeDumper))
    return folder


def time_searches(ask, queries):
    times, sizes, with_hits = [], [], 0
    for query in queries:
        began = time.perf_counter()
        reply = ask(query)
        times.append((time.perf_counter() - began) * 1000)
        sizes.append(len(reply) / 1000)
        assert b"total" in reply, (query, reply[:300])
        with_hits += b"__" in reply
    assert with_hits > 0.9 * len(queries), with_hits
    return statistics.median(times), statistics.quantiles(times, n=20)[-1], statistics.median(sizes)


def cpu(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def count_ready(stack):
    time.sleep(0.1)  # Or the asking would be much of the daemon's work.
    return sum(row["dispatch"]["ready"] for row in stack.instances())


def measure(folders, distinct, queries, rounds):
    """Start one host for each folder, all at once."""
    with redirect_stderr(io.StringIO()), Stack() as stack:  # A stack prints its logs as it ends.
        daemon = stack.start_daemon()
        began, before = time.perf_counter(), cpu(daemon)
        for folder in folders:
            stack.spawn(BIN / "dcc-mcp-server", "serve", "--app", "python", DCC_MCP_SKILL_PATHS=str(folder))
        wait_for(lambda: count_ready(stack) == len(folders), "the hosts", 300)
        ready = time.perf_counter() - began, sum(map(cpu, stack.processes[1:])), cpu(daemon) - before
        post = poster(stack.port)
        total = json.loads(post("/v1/search", {"query": "bench", "mode": "exact", "limit": 1}))["total"]
        assert total == distinct, total
        figures = [
            time_searches(lambda query: post("/v1/search", {"query": query}), queries)
            + time_searches(lambda query: post("/mcp", mcp("search", {"query": query})), queries)
            for _ in range(rounds)
        ]
        return (*map(min, zip(*figures, strict=True)), *ready, psutil.Process(daemon.pid).memory_info().rss / 1e6)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("skills", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    tools = read_tools(options.skills)
    queries = [query for query, _ in read_queries(QUERIES / "tuning.tsv", tools)]
    many = list(multiplied(tools, 10_000))
    columns = ["REST median, ms", "p95, ms", "Reply, KB", "MCP median, ms", "p95, ms", "Reply, KB"]
    columns += ["Until searchable, s", "Hosts' CPU, s", "Daemon's CPU, s", "Daemon, MB"]
    print(f"| Case | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    with tempfile.TemporaryDirectory() as scratch:
        parts = [write_skills(Path(scratch), many, start, 200) for start in range(0, len(many), 200)]
        cases = {
            "350 tools on one host": ([write_skills(Path(scratch), many, 0, 350)], 350),
            "50 hosts with the same 200 tools": (parts[:1] * 50, 200),
            "50 hosts with 10,000 distinct tools": (parts, 10_000),
        }
        for label, case in cases.items():
            figures = measure(*case, queries, options.rounds)
            print(f"| {label} | {' | '.join(f'{figure:.2f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
