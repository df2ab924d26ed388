"""What the gateway can ask of a host. Each method returns its result, or steps that end in one."""

from __future__ import annotations

import functools
import logging
import os
import time
from collections import deque
from contextlib import ExitStack
from pathlib import Path
from types import GeneratorType
from typing import Any, Callable, Dict, Iterable

from dcc_bus import wire
from dcc_bus.errors import BusError
from dcc_nodes.host import host_languages, pack_guard, programs, written_files
from dcc_nodes.host.application import Application
from dcc_nodes.host.context import CancelledError, Steps, Work
from dcc_nodes.host.history import History
from dcc_nodes.host.questions import Question
from dcc_nodes.host.results import describe_exception, failed, plain, skill_error
from dcc_nodes.host.scripts import Scripts, public
from dcc_nodes.host.skill_folders import SkillFolders, lacks

log = logging.getLogger(__name__)

MAX_RESOURCE_BYTES = 16 << 20
RECENT_CALLS = 20

Runner = Callable[[Dict[str, Any]], Any]


class RecentCall:
    """What the artist is shown of one tool."""

    seconds = 0.0
    ok: bool | None = None  # None while it runs.

    def __init__(self, tool: str) -> None:
        self.tool, self.at = tool, time.time()

    def end(self, output: Any) -> None:
        self.seconds, self.ok = time.time() - self.at, not failed(output)


class Methods:
    def __init__(self, application: Application, folders: SkillFolders) -> None:
        self.paused = False  # The artist's switch: no tool starts, and none takes its next step.
        self.recent_calls: deque[RecentCall] = deque(maxlen=RECENT_CALLS)
        self._history = History(application.undo, application.name)
        self._application = application
        self._folders = folders
        self._scripts = Scripts(folders)
        self._declared: dict[str, tuple[dict[str, Any], Runner]] = {}
        self._announced = self._declared
        self._methods: dict[str, Callable[[Work], Any]] = {
            "undo": self._undo,
            "read": self._read,
            "rescan": self._rescan,
            "lacks": lambda work: {"lacks": [lacks(kind, name) for kind, name in work.params["requirements"]]},
            "unload": self._unload,
            "ui": self._ui,
            "unsaved_work": self._unsaved_work,
        }

    def declare(self, tools: Iterable[tuple[dict[str, Any], Runner]]) -> None:
        """Replace the tools that are served in code: entries as in tools.yaml, each with what takes its arguments."""
        self._declared = {entry["name"]: (entry, runner) for entry, runner in tools}

    def unload_skills(self, except_under: tuple[str, ...]) -> None:
        """Have the next call import its skill's helpers anew."""
        for folder, place in list(self._folders.paths.items()):
            if not os.path.realpath(place).startswith(except_under):
                self._scripts.unload(folder)

    def perform(self, work: Work) -> Steps:
        work.began = time.perf_counter()
        if work.method == "run":
            return self._run(work)
        return self._batch(work) if work.method == "batch" else self._at_once(work)

    def settle(self) -> None:
        """Finish what can wait until a reply has been sent."""
        try:
            self._history.settle()
        except Exception:
            log.exception("The undo step was not recorded")

    def announcement(self) -> dict[str, Any]:
        self._announced = declared = self._declared
        return {"skills": self._folders.announcement(), "tools": [entry for entry, _ in declared.values()]}

    def changes(self) -> dict[str, Any]:
        """Return the announcement if it is out of date, or else nothing."""
        try:
            self._scripts.forget_removed()
            return self.announcement() if self._folders.poll() or self._announced is not self._declared else {}
        except Exception:  # The heartbeat must go on.
            log.exception("Cannot look for changed skills")
            return {}

    def sources(self, digests: list[str]) -> dict[str, Any]:
        return self._folders.sources(digests)

    def close(self) -> None:
        for folder in self._folders.paths:
            self._scripts.unload(folder)

    def _begin(self, tool: str) -> RecentCall:
        shown = RecentCall(tool)
        self.recent_calls.append(shown)
        return shown

    def _refuse_if_paused(self) -> None:
        if self.paused:
            raise paused_error()

    def _ui(self, work: Work) -> dict[str, Any]:
        self._refuse_if_paused()
        result = self._application.serve_ui(work.params, lambda: self.paused)
        if work.params["op"] == "act":
            self._begin("ui_control__act").end(result)
        return result

    def _undo(self, work: Work) -> dict[str, Any]:
        self._refuse_if_paused()
        shown = self._begin("undo")
        if "own_call" in work.params:
            output = self._history.undo_own(work.params["own_call"], work.params["agent"])
        else:
            output = self._history.undo(work.params["steps"], work.params["caller"], work.params.get("call"))
        shown.end(output)
        return {"output": output}

    def _rescan(self, _: Work) -> dict[str, Any]:
        self._folders.rescan()
        return self.announcement()

    def _read(self, work: Work) -> dict[str, Any]:
        name = work.params["path"]
        path = Path(self._scripts.path_of(work.params["folder"], name))
        if not path.is_file():  # Opening a pipe would hang the application.
            raise BusError("not-found", f"The skill's file {name} no longer exists.")
        try:
            if path.stat().st_size > MAX_RESOURCE_BYTES:
                raise BusError("too-large", f"The skill's file {name} is over {MAX_RESOURCE_BYTES >> 20} MiB.")
            return {"data": path.read_bytes()}
        except OSError as error:
            raise BusError("backend-error", f"The skill's file {name} cannot be read: {error.strerror}") from None

    def _unsaved_work(self, _: Work) -> dict[str, Any]:
        editors = self._application.unsaved_editors()
        unsaved = bool(editors) or self._application.has_unsaved_work()
        return {"unsaved": unsaved, "editors": editors, "paused": self.paused}

    def _unload(self, work: Work) -> dict[str, Any]:
        self._scripts.unload(work.params["folder"])
        return {}

    def _at_once(self, work: Work) -> Steps:
        if work.method not in self._methods:
            raise BusError("not-found", f"This host has no method {work.method!r}.")
        yield from ()
        return self._methods[work.method](work)

    def _runner(self, call: dict[str, Any]) -> Runner:
        """Raise `BusError` now for a tool that could not start."""
        self._refuse_if_paused()
        if call["script"] is None:
            if call["folder"]:
                raise BusError("not-found", f"{call['tool']} is a plug-in's method, which only a bridge can call.")
            if call["name"] not in self._declared:
                raise BusError("not-found", f"This host no longer has the tool {call['tool']}.")
            return self._declared[call["name"]][1]
        if call.get("guard"):
            return pack_guard.runner(self._application, call, self._runner)
        script = self._scripts.locate(call["folder"], call["script"])
        if call.get("subprocess"):
            return programs.prepare(script.path, call["arguments"], call["instance_id"])
        if script.suffix != ".py":
            return host_languages.prepare(script.path)
        if "program" in call:
            start = functools.partial(self._scripts.run, script, {}, as_main=call["program"] == "file")
            return functools.partial(programs.run_inside, start, script.path)
        return functools.partial(self._scripts.run, script)

    def _run(self, work: Work) -> Steps:
        call = work.params
        runner = self._runner(call)
        name = call["tool"].rpartition("__")[2]
        step = self._history.begin(name, call["caller"], work.id) if call["undoable"] else None
        try:
            result = yield from self._run_tool(work, runner, call)
        finally:
            self._history.end(step)
        if work.stopped_early and failed(result["output"]):
            raise BusError("cancelled", "The tool stopped part way, because the call was cancelled.", started=True)
        return result

    def _batch(self, work: Work) -> Steps:
        calls, atomic = work.params["calls"], work.params["atomic"]
        runners = [self._runner(call) for call in calls]
        if atomic and work.params["undoable"]:
            self._history.require_undo()
        results: list[dict[str, Any]] = []
        with ExitStack() as scope:
            if work.params["undoable"]:
                step = self._history.begin(f"{len(calls)} calls", work.params["caller"], work.id)
                scope.callback(self._history.end, step)
            watch = scope.enter_context(written_files.Watch(calls)) if atomic else None
            for call, runner in zip(calls, runners):
                work.report(work, None)
                if work.cancelled:
                    break
                result = yield from self._run_tool(work, runner, call)
                results.append(_snapshot(result))
                if work.params["stop_on_error"] and failed(results[-1]["output"]):
                    break
        if watch is None or (len(results) == len(calls) and not failed(results[-1]["output"])):
            return {"results": results}
        refusal = self._history.roll_back(work.params["caller"]) if work.params["undoable"] else None
        files = watch.files(results)
        return {
            "results": results,
            "rollback": {"rolled_back": refusal is None, "reason": refusal, "files_kept": files},
        }

    def _run_tool(self, work: Work, runner: Runner, call: dict[str, Any]) -> Steps:
        shown = self._begin(call["tool"])
        changes = self._application.record_changes() if call["undoable"] else None
        try:
            output = runner(public(call["arguments"]))
            if isinstance(output, GeneratorType):
                output = yield from _until_cancelled(work, output)
        except GeneratorExit:
            raise
        except SystemExit as stop:
            output = skill_error(f"The script exited with {stop.code!r}.", "SystemExit")
        except BaseException as error:
            details = describe_exception(error)
            message = f"Execution failed: {details['message'] or details['type']}"
            output = {"success": False, "message": message, "error": details["type"], "_meta": {"dcc.error": details}}
        output = output if changes is None else _with_changes(output, changes)
        shown.end(output)
        printed = work.take_printed()
        return {"output": output, "stdout": printed} if printed else {"output": output}


def paused_error() -> BusError:
    return BusError("policy-denied", "The artist has paused agents in this application. Ask them to resume.")


def _with_changes(output: Any, finish: Callable[[], dict[str, Any]]) -> Any:
    """Only an envelope has room for them, and a tool's own `changes` stay."""
    try:
        changes = finish()
    except Exception:  # The edit has been made, so its result must still be sent.
        log.exception("Cannot tell what the edit changed")
        return output
    if not isinstance(output, dict) or "success" not in output or (failed(output) and not changes):
        return output
    facts = output.get("context") or {}
    return {**output, "context": {"changes": changes, **facts}} if isinstance(facts, dict) else output


def _until_cancelled(work: Work, steps: Any) -> Steps:
    try:
        yielded = next(steps)
        while True:
            work.question = question = yielded if isinstance(yielded, Question) else None
            yield
            work.question = None
            try:
                work.raise_if_cancelled()
            except CancelledError as cancel:
                yielded = steps.throw(cancel)
            else:
                yielded = steps.send(None if question is None else question.outcome(work.answer))
    except StopIteration as end:
        return end.value
    finally:
        steps.close()


def unsendable(error: Exception) -> dict[str, Any]:
    message = f"The tool ran, but its result cannot be sent: {error}"
    return {"output": skill_error(message, "non_serializable_result", prompt="Do not repeat the call: it took effect.")}


def _snapshot(result: dict[str, Any]) -> dict[str, Any]:
    """Copy a result before the batch's next call, or its rollback, changes the live objects in it."""
    try:
        return wire.unpack(wire.pack(result, plain))
    except Exception as error:
        return unsendable(error)
