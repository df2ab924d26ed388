"""Real processes, killed with SIGKILL or run at once."""

import itertools
import shutil
import signal
import subprocess
import sys

import pytest

from harness import BIN
from marketplace.shop import Shop, files_in, install_as_dcc_mcp_core, seen

# For each number on its input it forks a command, which is killed before its change to the disk of that number.
KILLER = """
import os, signal, sys
from dcc_bridges.cli import app, marketplace
import dcc_skills.lint, rich.progress

def count(event, arguments):
    global left
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.rename", "os.remove", "os.rmdir"):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)

for line in sys.stdin:
    if not os.fork():
        os.dup2(2, 1)
        left = int(line)
        sys.addaudithook(count)
        os._exit(app.run(["marketplace", *sys.argv[1:]]))
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.mark.parametrize("case", ["update", "uninstall", "take over", "take over by update"])
def test_a_kill_at_any_step_leaves_the_old_or_the_new_version(market, shop, home, tmp_path, case):
    root = home / "marketplace"
    if case.startswith("take over"):
        install_as_dcc_mcp_core(root, "rig-tools", ["rig-tools", "extra"], source_url=str(shop.catalog))
    else:
        shop.offer()
        market("install", "rig-tools")
    shop.offer(version="2.0.0")
    start = shutil.copytree(root, tmp_path / "start")
    again = ["update" if "by update" in case else "install", "rig-tools", *(["--force"] * ("take over" in case))]
    words = ["uninstall", "rig-tools"] if case == "uninstall" else again
    outcomes, pipes = [], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-B", "-c", KILLER, *words], text=True, **pipes) as killer:
        for step in itertools.count():
            print(step, file=killer.stdin, flush=True)
            status = int(killer.stdout.readline())
            outcomes.append(seen().get("rig-tools"))
            if status == 0:
                break
            assert status == -signal.SIGKILL
            market(*again)
            assert seen() == {"rig-tools": "2.0.0"}
            assert again[0] == "update" or not (root / ".staging").exists()  # An update may find nothing to do.
            shutil.rmtree(root)
            shutil.copytree(start, root)
    assert [version for version, _ in itertools.groupby(outcomes)] == [
        "1.0.0",
        None if case == "uninstall" else "2.0.0",
    ]
    assert len(outcomes) > 5


def test_installs_at_once_never_show_a_host_half_a_version(market, shop, home, tmp_path):
    shop.offer()
    market("install", "rig-tools")
    processes = []
    for number in range(2, 6):
        other = Shop(tmp_path / f"shop{number}")
        other.offer(version=f"{number}.0.0")
        command = [BIN / "dcc-mcp-cli", "marketplace", "install", "rig-tools", "--source", other.catalog]
        processes.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
    while any(process.poll() is None for process in processes):
        seen()
    assert [process.returncode for process in processes] == [0] * 4
    [row] = market("list-installed")["packages"]
    assert seen() == {"rig-tools": row["version"]} != {"rig-tools": "1.0.0"}
    assert sum(path.name == "SKILL.md" for path in files_in(home)) == 2
