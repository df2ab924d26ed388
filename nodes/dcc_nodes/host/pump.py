"""Gives a node its share of the main thread: all of it when headless, and a few milliseconds at a time in a window."""

from __future__ import annotations

import logging
import os
import threading
import time
from typing import Callable

from dcc_nodes.host.application import Application, Undo
from dcc_nodes.host.node import HEARTBEAT_SECS, HostNode

log = logging.getLogger(__name__)

UI_BUDGET_SECS = 0.008  # Half a frame at 60 Hz.
LINGER_SECS = 0.002  # A script's next call usually follows at once, and would otherwise wait for the next poll.
POLL_SECS = 0.001
HELD_POLL_SECS = 0.02


class Pump:
    def __init__(self, application: Application, node: HostNode) -> None:
        self.closed = False
        self.running = False
        self.turns = 0
        self.longest_job_secs = 0.0
        self._application = application
        self._undo = application.undo or Undo()
        self._node = node
        self._pid = os.getpid()
        self._loop_thread: int | None = None  # Of the event loop that gives the turns.
        self._left = self._undo_is_resumed = False

    @property
    def overrun_cycles(self) -> int:
        return self._node.overrun_cycles

    def __call__(self) -> float | None:
        """Take a turn from a timer. Return the seconds to the next one, or None once closed."""
        self._turn(UI_BUDGET_SECS, LINGER_SECS)
        if self._left:
            return None
        return POLL_SECS if self._node.link.joined else self._node.link.retry_in()

    def when_woken(self) -> tuple[float, list[int]]:
        """Take a turn from a loop that watches descriptors. Return how long it may sleep, and what ends the sleep.

        The descriptors may be closed during the next turn, so stop watching them first.
        """
        # One pass of such a loop may give two turns, from a descriptor and from the timer.
        delay, link = self._turn(UI_BUDGET_SECS / 2, 0), self._node.link
        if delay is not None or self._left:
            return delay or 0, []
        descriptors = link.idle_descriptors()
        if descriptors is None:
            return 0, []
        return HEARTBEAT_SECS / 4 if link.joined else link.retry_in(), descriptors

    def run_while(self, wanted: Callable[[], bool]) -> None:
        """Keep this thread, where there is no event loop."""
        self.running, self._loop_thread = True, None
        try:
            while not self.closed and wanted():
                self.turns += 1
                self._job()
                if not self.closed:
                    self._node.wait()
        finally:
            self._end()

    def close(self) -> None:
        """Cancel running tools, and leave the bus as soon as the thread that owns the sockets can."""
        if os.getpid() != self._pid:  # A forked child must not touch its parent's sockets.
            return
        self.closed = True
        self._node.cancel_all()
        if self.running or self._loop_thread not in (None, threading.get_ident()):
            self._node.wake()
        else:
            self._end()

    def _turn(self, budget: float, linger: float) -> float | None:
        """Return the seconds after which there is more to do, or None if that depends on what arrives."""
        self._loop_thread = threading.get_ident()
        if self.closed and not self.running:
            self._end()
            return None
        self.turns += 1
        try:
            if self.running or self._application.is_occupied():
                self._node.read()  # Cancels and heartbeats go on, and tools wait.
                if self._application.awaits_user():
                    self._node.serve_ui()
                return HELD_POLL_SECS
            return self._work(budget, linger)
        except Exception:  # An event loop drops a timer that raises.
            log.exception("The pump failed")
            return HELD_POLL_SECS

    def _work(self, budget: float, linger: float) -> float | None:
        self.running = True
        try:
            end = time.monotonic() + budget
            try:
                while self._job(self._resume_undo):
                    if self.closed or time.monotonic() + linger >= end or self._application.needs_turn():
                        return 0
                    if linger:
                        self._node.wait(linger)
                return None
            finally:
                if self._undo_is_resumed:
                    self._undo_is_resumed = False
                    self._undo.pause()
        finally:
            self._end()

    def _resume_undo(self) -> None:
        """Only for a turn that has work: while an edit is open, this and `pause` may scan the whole scene."""
        if not self._undo_is_resumed:
            self._undo_is_resumed = True
            self._undo.resume()

    def _job(self, before_work: Callable[[], None] = lambda: None) -> bool:
        start = time.monotonic()
        if not self._node.turn(before_work):
            return False
        took = time.monotonic() - start
        self._node.overrun_cycles += took > 2 * UI_BUDGET_SECS
        self.longest_job_secs = max(self.longest_job_secs, took)
        return True

    def _end(self) -> None:
        self.running = False
        if self.closed and not self._left:
            self._left = True
            self._application.unschedule()
            self._node.close()
