"""What the text of a Python script says about how to run it. The script is parsed, and never imported."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal

Function = ast.FunctionDef | ast.AsyncFunctionDef

_HOST_MODULES = {
    *("bpy", "bmesh", "mathutils", "maya", "pymel", "hou", "nuke", "pymxs", "MaxPlus", "unreal", "c4d", "krita"),
    *("substance_painter", "mari", "Katana", "pyfbsdk", "FreeCAD", "Rhino", "dcc_mcp_blender", "dcc_mcp_maya"),
}
_COMMAND_LINE = {"argparse", "ArgumentParser", "optparse", "getopt", "fileinput"}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")  # The fields in which statements nest.
_FILE_NAME = "<skill script>"

warnings.filterwarnings("ignore", module=_FILE_NAME)  # Such as a stray backslash, which is the author's business.


class Script:
    def __init__(self, content: bytes) -> None:
        """Raises SyntaxError."""
        self.content = content
        try:
            self.tree = ast.parse(content, _FILE_NAME)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "nested too deeply") from None
        self._guards = [statement for statement in self.tree.body if _is_guard(statement)]
        self._on_import = [statement for statement in self.tree.body if statement not in self._guards]
        self._bindings: dict[str, list[ast.AST]] = {}
        for node in own_nodes(self._on_import):
            if name := _bound_name(node):
                self._bindings.setdefault(name, []).append(node)
        self.program = self._program()

    def function(self, name: str) -> Function | None:
        """The function of this name, unless the name may mean something else by the time it is called."""
        bindings = self._bindings.get(name, [])
        return bindings[0] if len(bindings) == 1 and isinstance(bindings[0], Function) else None

    def binds(self, name: str) -> bool:
        return name in self._bindings

    @property
    def has_main(self) -> bool:
        return self.binds("main") or self.binds("*")

    @property
    def acts_when_run(self) -> bool:
        statements = (node for node in own_nodes(self._on_import) if isinstance(node, ast.Expr))
        return bool(self._guards) or any(isinstance(node.value, ast.Call) for node in statements)

    @cached_property
    def imports(self) -> set[str]:
        """The first part of each imported name, wherever the import stands."""
        names, statements = set(), list(self.tree.body)
        for node in statements:  # Not `ast.walk`: most of a tree is expressions, which hold no import.
            if isinstance(node, ast.ImportFrom) and node.module:
                names.add(node.module)
            elif isinstance(node, (ast.Import, ast.ImportFrom)):
                names.update(alias.name for alias in node.names)
            elif hasattr(node, "body") or isinstance(node, ast.Match):
                statements += [inner for block in _BLOCKS for inner in getattr(node, block, ())]
        return {name.partition(".")[0] for name in names}

    @property
    def uses_host(self) -> bool:
        return self.binds("__mcp_result__") or not self.imports.isdisjoint(_HOST_MODULES)

    def _program(self) -> Literal["main", "file"] | None:
        """What starts it, if it reads its own arguments or prints its result.

        `main` is preferred to the whole file, whose guard may hold a trial run that is not meant for a real scene.
        """
        main = self.function("main")
        if main is None:
            only_defines = not self.acts_when_run and any(isinstance(each, Function) for each in self.tree.body)
            return None if self.has_main or only_defines else "file"
        if not self._guards:
            return None
        parameters = [each.arg for each in ast.walk(main.args) if isinstance(each, ast.arg)]
        if parameters not in ([], ["argv"]):
            return None
        used = {last_name(node) for statement in self._on_import for node in ast.walk(statement)}
        if used & _COMMAND_LINE or (used & {"argv", "stdin"} and "sys" in self.imports):
            return "file" if parameters and not main.args.defaults else "main"
        exits = any(last_name(node) in ("exit", "SystemExit") for guard in self._guards for node in ast.walk(guard))
        prints_result = not parameters and used & {"print", "stdout"} and _returns_only_a_status(main, exits)
        return "main" if prints_result else None


def own_nodes(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes of one scope: a function or class is given, but not entered."""
    waiting = list(statements)
    while waiting:
        node = waiting.pop()
        yield node
        if not isinstance(node, _SCOPES):
            waiting.extend(ast.iter_child_nodes(node))


def last_name(node: ast.AST) -> str:
    """`c` for both `c` and `a.b.c`."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        return node.name
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    return node.id if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) else None


def _is_guard(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(test=ast.Compare(left=left, ops=[ast.Eq()], comparators=[right])):
            return "__name__" in (last_name(left), last_name(right)) and any(
                isinstance(side, ast.Constant) and side.value == "__main__" for side in (left, right)
            )
    return False


def _returns_only_a_status(main: Function, exits: bool) -> bool:
    nodes = list(own_nodes(main.body))
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes):
        return False
    if exits and main.returns is not None and last_name(main.returns) == "int":
        return True
    values = [node.value for node in nodes if isinstance(node, ast.Return) and node.value]
    for value in values:
        if isinstance(value, ast.IfExp):
            values += [value.body, value.orelse]
        elif not (isinstance(value, ast.Constant) and type(value.value) in (int, type(None))):
            return False
    return True
