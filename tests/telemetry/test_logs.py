import json
import logging
import os
import re
import time
from pathlib import Path

import pytest

from dcc_bridges.daemon import logs
from dcc_bridges.daemon.settings import Settings
from harness import BIN, wait_for

DAY = 86400
GONE = 999_999_999  # No process has this pid.


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Give a function that logs lines of 100 bytes with some settings, and returns the files' names."""
    root, level = logging.getLogger(), logging.getLogger().level
    monkeypatch.setattr(root, "handlers", [])
    monkeypatch.setattr(logs, "_settings", Settings())

    def write(*days, text="x" * 66, **settings):
        logs.start(Settings(log_dir=str(tmp_path), **settings), stderr=None)
        now = time.time()
        for day in days:
            facts = {"name": "t", "msg": text, "levelno": 20, "levelname": "INFO", "created": now + day * DAY}
            root.handle(logging.makeLogRecord(facts))
        root.handlers[0].close()
        return sorted(path.name for path in tmp_path.iterdir())

    yield write
    root.setLevel(level)


def leave(folder, name, age_days, size=1):
    (folder / name).write_bytes(b"x" * size)
    os.utime(folder / name, (time.time() - age_days * DAY,) * 2)


@pytest.mark.parametrize(("policy", "count"), [("size", 3), ("daily", 2), ("both", 4)])
def test_rotation(write, tmp_path, policy, count):
    assert len(write(0, 0, 0, 1, 1, 1, log_rotation=policy, log_max_size=200)) == count
    assert len(logs.entries()) == 6


def test_only_the_last_rolled_files_stay(write):
    stem = f"shot.{os.getpid()}.{time.strftime('%Y%m%d')}"
    names = write(*[0] * 6, log_max_size=100, log_max_files=2, log_file_prefix="shot")
    assert names == [f"{stem}.4.log", f"{stem}.5.log", f"{stem}.log"]


def test_retention_spares_other_files_and_those_in_use(write, tmp_path):
    spared = ["render.log", f"other.{GONE}.20200101.log", f"dcc-mcp.{os.getppid()}.20200101.log"]
    old, large, recent = (f"dcc-mcp.{GONE}.2020010{day}.log" for day in (1, 2, 3))
    for name in [*spared, old]:
        leave(tmp_path, name, 8)
    leave(tmp_path, large, 2, 700_000)
    leave(tmp_path, recent, 1, 700_000)
    everything = {*write(0, log_retention_days=0, log_max_total_size_mb=0)}
    assert everything > {*spared, old, large, recent}
    assert everything - {*write(0)} == {old}
    assert everything - {*write(0, log_max_total_size_mb=1)} == {old, large}


def test_a_message_cannot_pass_for_another_entry(write):
    text = "first\n2027-01-01T00:00:00.000Z ERROR forged: second"
    write(0, text=text)
    assert [(entry["level"], entry["message"]) for entry in logs.entries()] == [("INFO", text)]


def test_a_secret_that_a_skill_logs_is_masked_in_the_file(write, tmp_path):
    [name] = write(0, text="Logging in to https://ann:hunter2@farm.invalid with api_key=hunter2")
    assert (tmp_path / name).read_text().endswith("https://ann:***@farm.invalid with api_key=***\n")


def test_the_daemon_and_a_host_each_write_a_file_unless_told_not_to(stack):
    started = stack.run(BIN / "dcc-mcp-server", "gateway", "--daemon", "--log-dir", "here", "--log-file-prefix", "gw")
    log = Path(json.loads(started.stdout)["log"])
    assert log.parent == stack.folder / "here" and re.fullmatch(
        rf"gw\.{stack.endpoint()['pid']}\.\d{{8}}\.log", log.name
    )
    assert "Serving" in log.read_text() and log.stat().st_mode & 0o777 == 0o600
    hosts = [stack.start_host(*flags, DCC_MCP_LOG_DIR=str(log.parent)) for flags in ([], ["--no-log-file"])]
    wait_for(lambda: all(host.id in (stack.folder / "output.log").read_text() for host in hosts))
    (own,) = log.parent.glob("dcc-mcp.*")
    assert own.name.split(".")[1] == str(hosts[0].process.pid) and hosts[0].id in own.read_text()


@pytest.mark.parametrize("flags", [("--log-file-prefix", "../up"), ("--log-rotation", "hourly"), ("--log-dir", "file")])
def test_a_bad_flag_is_named(stack, flags):
    (stack.folder / "file").touch()
    done = stack.run(BIN / "dcc-mcp-server", "serve", *flags)
    assert done.returncode == 1 and flags[0] in done.stderr and "Traceback" not in done.stderr
