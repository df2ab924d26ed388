import os
import time
from types import SimpleNamespace

import stage

playing = False
frame = 0
callbacks = []
tickers = []
clicks = []  # What the artist does before Slate's next tick.
dirty_assets = []


class SystemLibrary:
    get_frame_count = staticmethod(lambda: frame)
    get_engine_version = staticmethod(lambda: "5.6.0-43139311+++UE5+Release-5.6")
    get_command_line = staticmethod(lambda: "Game.uproject" + ("" if stage.windowed else " -run=PythonScript"))


class EditorLoadingAndSavingUtils:
    get_dirty_map_packages = staticmethod(lambda: ["map"] * stage.is_modified())
    get_dirty_content_packages = staticmethod(lambda: dirty_assets)


class LevelEditorSubsystem:
    def is_in_play_in_editor(self):
        return playing


class UnrealEditorSubsystem:
    def get_editor_world(self):
        package = SimpleNamespace(get_path_name=lambda: stage.path)
        return SimpleNamespace(get_outermost=lambda: package) if stage.path and not playing else None


class ScopedEditorTransaction:
    def __init__(self, desc):
        self._desc = desc

    def __enter__(self):
        stage.begin()

    def __exit__(self, *_):
        stage.end(self._desc)


def get_editor_subsystem(subsystem):
    return subsystem() if stage.windowed or subsystem is not LevelEditorSubsystem else None


def register_slate_post_tick_callback(callback):
    callbacks.append(callback)
    return callback


def unregister_slate_post_tick_callback(handle):
    callbacks.remove(handle)


def register_ticker_callback(callback, delay=0.0):
    tickers.append(callback)
    return callback


def unregister_ticker_callback(handle):
    tickers.remove(handle)


def tick_slate():
    for callback in list(callbacks):
        callback(0.008)
    time.sleep(0.008)


def show_dialog(path):
    """It is open for as long as the file exists."""
    tick_slate()
    open(path, "w").close()
    while os.path.exists(path):
        tick_slate()


def tick_until_unwanted():
    global frame
    while callbacks or tickers:
        while clicks:
            clicks.pop()()
        tick_slate()
        frame += 1
        for ticker in list(tickers):
            if not ticker(0.008) and ticker in tickers:
                tickers.remove(ticker)
