"""What recording adds to a call, and the time and memory that `capture diff` takes. Prints a Markdown table.

    python tests/bench/traffic.py

Each sink has a daemon and a headless Blender of its own. They take turns, so that other load falls on all alike. A
turn's time is its mean, and includes writing all its frames. Each figure is the mean of the five best turns.
"""

import itertools
import json
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from run import BIN, HERE, Stack, mcp, poster

TURNS = 40
SINKS = ("off", "jsonl", "sqlite")
# From a small process, because a child's peak starts at its parent's size.
PEAK = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"


def turn(stack, path, body, expected, calls):
    post = poster(stack.port)
    post(path, body)
    stack.get("/v1/debug/traffic")
    began = time.perf_counter()
    for _ in range(calls):
        assert expected in post(path, body)
    state = stack.get("/v1/debug/traffic")
    took = time.perf_counter() - began
    assert not state.get("dropped") and not state.get("stopped_files")
    return took / calls * 1000


def time_diff(recording, frames):
    file = recording.with_name("long.jsonl")
    with recording.open("rb") as source, file.open("wb") as copy:
        copy.writelines(itertools.islice(itertools.cycle(itertools.islice(source, 1000)), frames))
    began = time.perf_counter()
    command = [sys.executable, "-c", PEAK, BIN / "dcc-mcp-server", "capture", "diff", file, file]
    report, _, usage = subprocess.check_output(command, text=True).strip().rpartition("\n")
    took = time.perf_counter() - began
    assert json.loads(report)["equal"] and json.loads(report)["after_frames"] == frames
    print(f"diff of {frames:,} frames: {took:.1f} s, peak {int(usage) / 1000:.0f} MB")


def main():
    with ExitStack() as cleanup:
        stacks = {sink: cleanup.enter_context(Stack(DCC_MCP_SKILL_PATHS=str(HERE / "skills"))) for sink in SINKS}
        for sink, stack in stacks.items():
            stack.start_daemon("--traffic-capture", "off" if sink == "off" else f"{sink}:{stack.folder}/run")
            stack.host = stack.start_blender()
        cases = {
            "MCP read of the smallest tool": ("/mcp", "repeat", {"word": "hello"}, b"hello", 200),
            "REST edit": ("/v1/call", "nudge", {"x": 1}, b"at 1", 50),
            "REST result of 10,000 points": ("/v1/call", "grid", {"size": 10_000}, b"made 10000", 10),
            "MCP result of 10,000 points": ("/mcp", "grid", {"size": 10_000}, b"made 10000", 10),
        }
        print("| Call | Off, ms | JSONL | SQLite |\n|---|--:|--:|--:|")
        for label, (path, tool, arguments, expected, calls) in cases.items():
            times = {sink: [] for sink in SINKS}
            for _, (sink, stack) in itertools.product(range(TURNS), stacks.items()):
                call = {"tool_slug": stack.host.slug(f"timing__{tool}"), "arguments": arguments}
                times[sink].append(turn(stack, path, mcp("call", call) if path == "/mcp" else call, expected, calls))
            off, *others = (statistics.mean(sorted(times[sink])[:5]) for sink in SINKS)
            print(f"| {label} | {off:.2f} | {' | '.join(f'{on / off - 1:+.0%}' for on in others)} |")
        for frames in (1000, 100_000):
            time_diff(Path(stacks["jsonl"].folder, "run"), frames)


if __name__ == "__main__":
    main()
