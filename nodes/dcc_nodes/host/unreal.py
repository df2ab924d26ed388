"""The Unreal Editor. It has no Qt, so the pump runs on the engine's ticks."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import unreal  # type: ignore[import-not-found]

from dcc_nodes.host.application import Application, UndoRefused, one_document
from dcc_nodes.host.listed_undo import ListedUndo
from dcc_nodes.host.pump import Pump


class Unreal(Application):
    has_main_thread_api = True

    def __init__(self) -> None:
        super().__init__("unreal", unreal.SystemLibrary.get_engine_version().partition("-")[0])
        self.undo = UnrealUndo()
        self._level: str | None = None
        self._callbacks = ExitStack()
        self._frame: int | None = None  # Of the last turn in which tools could run.
        self._is_free = True

    def state(self) -> dict[str, Any]:
        # Either is None where its module is not loaded. Asking for the editor's world during play logs an error.
        levels, editor = map(unreal.get_editor_subsystem, (unreal.LevelEditorSubsystem, unreal.UnrealEditorSubsystem))
        if editor and not (levels and levels.is_in_play_in_editor()):
            world = editor.get_editor_world()
            self._level = world.get_outermost().get_path_name() if world else None
        return one_document(self._level)

    def has_unsaved_work(self) -> bool:
        saving = unreal.EditorLoadingAndSavingUtils
        return len(saving.get_dirty_map_packages()) + len(saving.get_dirty_content_packages()) > 0

    def schedule(self, pump: Pump) -> bool:
        if "-run=" in unreal.SystemLibrary.get_command_line().lower():  # A commandlet never ticks.
            return False

        def turn(_seconds: float) -> bool:
            # Dialogs and progress bars tick Slate again and again within one frame of the engine.
            last, self._frame = self._frame, unreal.SystemLibrary.get_frame_count()
            self._is_free = last != self._frame
            try:
                pump()
            finally:
                self._is_free = False
            return True

        self._is_free = False
        # From 5.7, tools run between frames. Slate's tick then only keeps cancels and heartbeats going.
        has_ticker = hasattr(unreal, "register_ticker_callback")
        if has_ticker:
            self._callbacks.callback(unreal.unregister_ticker_callback, unreal.register_ticker_callback(turn))
        slate = unreal.register_slate_post_tick_callback((lambda _: pump()) if has_ticker else turn)
        self._callbacks.callback(unreal.unregister_slate_post_tick_callback, slate)
        return True

    def unschedule(self) -> None:
        self._callbacks.close()

    def is_occupied(self) -> bool:
        return not self._is_free


class UnrealUndo(ListedUndo):
    """Each call is a named step for the artist. Python cannot read the history, so an agent may not undo."""

    def __init__(self) -> None:
        super().__init__()
        self._transaction = ExitStack()

    def check(self) -> None:
        raise UndoRefused("Unreal cannot show whose steps are on top. The artist can undo them in Edit > Undo History.")

    def open_step(self, name: str) -> None:
        self._transaction.enter_context(unreal.ScopedEditorTransaction(name))

    def close_step(self) -> None:
        self._transaction.close()

    def names(self, document: None) -> list[str]:
        return []
