"""What every host's `execute_python` tool does."""

from __future__ import annotations

import ast
from typing import Any

from dcc_bus import wire
from dcc_nodes.host import context
from dcc_nodes.host.results import Envelope, plain, skill_success

FILENAME = "<execute_python>"


def execute(code: str, **names: Any) -> Envelope:
    """Run a caller's code with `names` defined. Return its variable `result`, or else its last expression's value."""
    module = ast.parse(code, FILENAME)
    last = module.body[-1] if module.body else None
    value = ast.Expression(last.value) if isinstance(last, ast.Expr) else None
    if value is not None:
        module.body.pop()
    # Both parts are compiled first, so that a syntax error runs nothing.
    statements = compile(module, FILENAME, "exec", dont_inherit=True)
    expression = compile(value or "None", FILENAME, "eval", dont_inherit=True)
    namespace = {"__name__": "__main__", **names}
    exec(statements, namespace)
    result = eval(expression, namespace)
    envelope = skill_success("Ran the script.", result=namespace.get("result", result))
    return wire.unpack(wire.pack(envelope, _plain_or_repr))


def scripts_are_off() -> bool:
    """Whether any script tool is switched off for the current call. A scene file must then not run code either."""
    work = context.current.get()
    return work is not None and any(call.get("scripts_off") for call in work.params.get("calls", [work.params]))


def _plain_or_repr(value: Any) -> Any:
    """A script that ends by making an object has worked, though its value has no JSON form."""
    try:
        return plain(value)
    except Exception:  # An application's objects may claim to be sequences, and then fail in their own ways.
        return repr(value)
