"""A scene may link to a file that was handed over, and a step may save into it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from dcc_nodes.workflow.journal import KEEP_RUNS_SECS
from harness import wait_for
from workflows.support import finish, resume

PATH = "{{steps.make.file_refs[0].path}}"


def test_a_file_that_was_handed_over_outlasts_its_run(studio, ledger):
    state = finish(studio, ledger.step("make", pack="wood.png"), ledger.step("link", give=PATH))
    run, linked = state["workflow_id"], Path(state["outputs"]["link"]["context"]["given"])
    with closing(sqlite3.connect(studio.home / "daemon" / "state.db")) as file, file:
        file.execute("UPDATE workflow_runs SET completed_at = completed_at - ? WHERE id = ?", (KEEP_RUNS_SECS, run))
    finish(studio, ledger.step("later"))
    wait_for(lambda: studio.request("GET", f"/v1/workflows/{run}")[0] == 404, "the run to be forgotten")
    assert linked.read_bytes() == b"v 0 0 0"
    assert f"take 0 MiB, in {linked.parents[2]}" in studio.cli("doctor").stdout


def test_a_forced_step_does_not_overwrite_what_was_saved_into_its_copy(studio, ledger):
    state = finish(studio, ledger.step("make", pack="a.obj"), ledger.step("edit", file=PATH, fail_times=-1))
    edited = Path(state["file_refs"]["make"][0]["path"])
    fresh = Path(resume(studio, state["workflow_id"], "make")["file_refs"]["make"][0]["path"])
    assert (edited.read_text(), fresh.read_text(), fresh.name) == ("v 0 0 0edit\n", "v 0 0 0", "a.obj")
