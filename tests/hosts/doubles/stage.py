"""What the doubles share: a scene of names, and a history that drops empty steps and merges nested ones."""

import json
import os

windowed = os.environ.get("DOUBLE_WINDOW") == "1"
path = None
recording = True
names = []
saved = []  # The names as they were last saved.
steps = []  # Oldest first, each with the scene as it was before.
depth = 0
_before = []
values = {}  # By name and knob. Setting one leaves no step.
settings = {}  # What belongs to no node, so that no node reports it.
on_save = []  # A studio's callbacks.
looked_at = []  # The names that Houdini has listed, or whose knobs Nuke has written.
listeners = []  # Each with the name that it listens to: "/" for what comes and goes, None for all.


def begin():
    global depth
    if not depth:
        _before[:] = names
    depth += 1


def end(label):
    global depth
    assert depth, "No step is open"
    depth -= 1
    if not depth and recording and names != _before:
        steps.append((label, list(_before)))


def add(name):
    begin()
    names.append(name)
    tell("/", made=name)
    end("Add " + name)


def set_unrecorded(name, value, knob="label"):
    values.setdefault(name, {})[knob] = value
    tell(name)


def write(file):
    for callback in on_save:
        callback()
    try:
        with open(file, "w") as opened:
            json.dump({"names": names, "settings": settings}, opened)
    except OSError:
        return False
    return True


def tell(name, **details):
    for wanted, listener in listeners:
        if wanted in (name, None):
            listener(**details)


def undo():
    assert not depth, "A step is open"
    names[:] = steps.pop()[1]
    tell("/")


def newest_first():
    return [label for label, _ in reversed(steps)]


def is_modified():
    return names != saved
