"""Job objects: what ends with a host, and what leaves its starter's job."""

import json
import subprocess
import sys
import time

import psutil
import pytest
import win32job

PRELUDE = """import os, subprocess, sys, time
python = sys.executable
sleeper = [python, "-c", "import time; time.sleep(90)"]
"""
SCRIPT = (
    PRELUDE + "open('pids', 'w').write(str([os.getpid(), subprocess.Popen(sleeper).pid])); time.sleep(int(sys.argv[1]))"
)
HOST = (
    PRELUDE
    + f"from dcc_nodes.host.programs import execute; execute([python, '-c', {SCRIPT!r}, sys.argv[1]], os.environ)"
)
STARTER = (
    PRELUDE
    + """from dcc_bus.launch import start_detached
input()
with open("log", "wb") as log:
    options = dict(env={**os.environ, "WORD": "é"}, cwd=os.getcwd(), stdin=subprocess.PIPE, stdout=log, stderr=log)
    echo = start_detached([python, "-c", "import os; print(input(), ascii(os.environ['WORD'])); exit(7)"], **options)
    with echo.stdin:
        echo.stdin.write(b"heard")
    assert echo.wait() == 7
    daemon = start_detached(sleeper, **{**options, "stdin": subprocess.DEVNULL})
    assert daemon.poll() is None
open("pids", "w").write(str([daemon.pid]))
time.sleep(90)"""
)


def processes_in(folder):
    file, deadline = folder / "pids", time.monotonic() + 30
    while not (file.exists() and file.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return [psutil.Process(pid) for pid in json.loads(file.read_text()) if psutil.pid_exists(pid)]


def survivors(processes):
    alive = psutil.wait_procs(processes, 3)[1]
    for process in alive:
        process.kill()
    return len(alive)


def test_a_host_that_crashes_takes_its_program_and_that_ones_children_along(tmp_path):
    with subprocess.Popen([sys.executable, "-c", HOST, "90"], cwd=tmp_path) as host:
        family = processes_in(tmp_path)
        host.kill()
    assert (len(family), survivors(family)) == (2, 0)


def test_what_a_finished_program_left_running_stays(tmp_path):
    subprocess.run([sys.executable, "-c", HOST, "0"], cwd=tmp_path, check=True)
    assert survivors(processes_in(tmp_path)) == 1


@pytest.mark.parametrize("may_leave", [True, False])
def test_a_detached_process_leaves_its_starters_job_if_that_allows_it(tmp_path, may_leave):
    job = win32job.CreateJobObject(None, "")
    limits = win32job.QueryInformationJobObject(job, win32job.JobObjectExtendedLimitInformation)
    leave = win32job.JOB_OBJECT_LIMIT_BREAKAWAY_OK if may_leave else 0
    limits["BasicLimitInformation"]["LimitFlags"] = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | leave
    win32job.SetInformationJobObject(job, win32job.JobObjectExtendedLimitInformation, limits)
    with subprocess.Popen([sys.executable, "-c", STARTER], cwd=tmp_path, stdin=subprocess.PIPE) as starter:
        win32job.AssignProcessToJobObject(job, int(starter._handle))
        starter.stdin.write(b"\n")
        starter.stdin.close()
        daemon = processes_in(tmp_path)
        job.Close()
        starter.wait(10)
    assert survivors(daemon) == may_leave
    assert (tmp_path / "log").read_text().strip() == "heard '\\xe9'"
