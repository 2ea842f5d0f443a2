"""Finds the file and the name by which a worker can import a function."""

import ast
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from goldendb.compilers.probes import by_version
from goldendb.model.errors import CaseError


def definition_of(function: Callable[..., object]) -> tuple[str, str]:
    for file, name in _names_of(function):
        if file.endswith(".py") and _import_gives(function, file, name):
            return file, name
    raise CaseError(
        f"a worker cannot import {getattr(function, '__qualname__', function)!r}. Define it at the top level "
        "of a .py file, under a name that is not reassigned, and pass it the arrays"
    )


def _names_of(function: Callable[..., object]) -> Iterator[tuple[str, str]]:
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    name = getattr(function, "__qualname__", "")
    with suppress(AttributeError, TypeError):
        if module and operator.attrgetter(name)(module) is function:
            yield str(module.__file__), name
    # A wrapper, as from `torch.compile`, may be known by another name or in another module.
    for namespace in (getattr(other, "__dict__", {}) for other in sys.modules.copy().values()):
        keys = [key for key, value in namespace.items() if value is function]
        yield from ((str(namespace.get("__file__")), key) for key in keys)


def _import_gives(function: Callable[..., object], file: str, name: str) -> bool:
    """False where the name may mean another function after a plain import, which the worker would then call."""
    try:
        unsteady, plain = _bindings(file)
    except (OSError, SyntaxError):  # running it will say so
        return True
    is_replaced = name in plain and getattr(function, "__qualname__", None) != name
    return name not in unsteady and not is_replaced


@by_version
def _bindings(file: str) -> tuple[set[str], set[str]]:
    """The names that a loop, a function or a script's main part binds, and those that only a bare `def` does."""
    tree = ast.parse(Path(file).read_bytes())
    unsteady = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    plain, other = set[str](), set[str]()
    pending: list[tuple[ast.AST, bool]] = [(tree, False)]
    while pending:
        node, is_unsteady = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            (unsteady if is_unsteady else other if node.decorator_list else plain).add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            (unsteady if is_unsteady else other).add(node.id)
        elif isinstance(node, ast.alias):
            (unsteady if is_unsteady else other).add(node.asname or node.name)
        elif not isinstance(node, ast.comprehension):
            is_main = isinstance(node, ast.If) and "'__main__'" in ast.unparse(node.test)
            is_unsteady |= is_main or isinstance(node, ast.For | ast.While)
            pending += [(child, is_unsteady) for child in ast.iter_child_nodes(node)]
    return unsteady, plain - other
