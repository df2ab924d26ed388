"""typer inspects every option of every command in a group, and a run needs only one command."""

import copy
from typing import Any

import typer


def build(group: typer.Typer, words: tuple[str, ...]) -> Any:
    """With only the command that `words` begin with. If they name none, help or a suggestion needs them all."""
    return typer.main.get_group(_narrowed(group, words))


def _narrowed(group: typer.Typer, words: tuple[str, ...]) -> typer.Typer:
    def is_named(command: Any) -> bool:
        return words[:1] == (command.name or typer.main.get_command_name(command.callback.__name__),)

    narrow = copy.copy(group)
    narrow.registered_commands = list(filter(is_named, group.registered_commands))
    narrow.registered_groups = [copy.copy(each) for each in group.registered_groups if words[:1] == (each.name,)]
    for each in narrow.registered_groups:
        assert each.typer_instance is not None
        each.typer_instance = _narrowed(each.typer_instance, words[1:])
    return narrow if narrow.registered_commands or narrow.registered_groups else group
