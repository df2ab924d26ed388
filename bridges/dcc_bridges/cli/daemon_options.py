"""Gives a command one option for each of the daemon's settings."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from dcc_bridges.daemon.settings import Settings, for_logging, to_boolean

_FIELDS = dataclasses.fields(Settings)
_LOG_FIELDS = tuple(field for field in _FIELDS if field.name.startswith(("log_", "no_log_")))


def with_daemon_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command's `chosen` parameter gets the options that were given, by setting name."""
    return _with_options(command, _FIELDS, command)


def with_log_options(command: Callable[..., None]) -> Callable[..., None]:
    """For a process other than the daemon, which gets a log file of its own."""

    def run(chosen: dict[str, Any], **options: Any) -> None:
        from dcc_bridges.daemon import logs

        logs.start(for_logging(chosen), stderr="%(message)s")
        command(**options)

    return _with_options(command, _LOG_FIELDS, run)


def _with_options(
    command: Callable[..., None], fields: tuple[dataclasses.Field[Any], ...], run: Callable[..., None]
) -> Callable[..., None]:
    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        given = {field.name: options.pop(field.name) for field in fields}
        run(chosen={name: value for name, value in given.items() if value is not None}, **options)

    own = [each for each in inspect.signature(command, eval_str=True).parameters.values() if each.name != "chosen"]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in own] + [_option(field) for field in fields]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapper


def _option(field: dataclasses.Field[Any]) -> inspect.Parameter:
    facts = field.metadata
    default = f" Default: {field.default}." if field.default else ""
    panel = "Logs" if field in _LOG_FIELDS else "Daemon"
    name = f"--{field.name.replace('_', '-')}"
    option = typer.Option(
        f"{name}/{_opposite(name)}" if isinstance(field.default, bool) else name,
        help=f"{facts['help']}{default} ({facts['variable']})",
        show_default=False,
        rich_help_panel="Policy, which holds until it is changed here" if facts["guards"] else panel,
    )
    annotation = Annotated[type(field.default) | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _opposite(switch: str) -> str:
    return f"--{switch[5:]}" if switch.startswith("--no-") else f"--no-{switch[2:]}"


def spell_out_booleans(arguments: list[str]) -> list[str]:
    """Turn `--read-only=false` into `--no-read-only`, the form that the parser knows."""
    switches = {f"--{field.name.replace('_', '-')}" for field in _FIELDS if isinstance(field.default, bool)}
    switches.add("--daemon")

    def spelled(argument: str) -> str:
        name, has_value, value = argument.partition("=")
        if name not in switches or not has_value:
            return argument
        try:
            return name if to_boolean(value) else _opposite(name)
        except ValueError as error:
            raise SystemExit(f"{argument}: {error}.") from None

    return [spelled(argument) for argument in arguments]
