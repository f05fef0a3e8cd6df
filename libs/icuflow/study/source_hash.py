"""A hash of the source code that a module-level name depends on, so that an edit invalidates stored results."""

import ast
import inspect
from collections.abc import Iterator
from functools import cache, partial
from importlib import import_module
from importlib.util import resolve_name
from types import ModuleType

from icuflow.settings import compute_fingerprint

type _Reference = tuple[str, str | None]
"""A module, and a name in it or None for the whole module."""

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def hash_definition(module_name: str, name: str) -> str:
    """Hash the statements that define `name` in `module_name`, and those that they use in its top-level package.

    Comments, docstrings, formatting and unrelated definitions have no effect. Raises OSError if there is no source.
    """
    package_name = module_name.partition(".")[0]
    references: list[_Reference] = [(module_name, name)]
    texts: set[str] = set()
    parse_module = cache(_parse_module)
    for current_module_name, current_name in references:  # The list grows during the iteration.
        module = import_module(current_module_name)
        for statement in parse_module(module).body:
            for selected in _select_statements(statement, current_name):
                texts.add(ast.unparse(selected))
                for reference in _iter_references(selected, module, package_name):
                    if reference not in references:
                        references.append(reference)
    return compute_fingerprint(*sorted(texts))


def _parse_module(module: ModuleType) -> ast.Module:
    """Return the syntax tree of `module`, without docstrings. A namespace package or an extension has an empty one."""
    get_source = getattr(module.__loader__, "get_source", None)
    tree = ast.parse((get_source(module.__name__) or "") if get_source else inspect.getsource(module))
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *_DEFINITIONS)) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return tree


def _select_statements(statement: ast.stmt, name: str | None) -> Iterator[ast.stmt]:
    """Yield the part of the top-level `statement` that binds or modifies `name`, if any."""
    if name is None:
        yield statement
    elif isinstance(statement, ast.Import | ast.ImportFrom):
        build = ast.Import if isinstance(statement, ast.Import) else partial(_narrow_import, statement)
        aliases = (item for item in statement.names if (item.asname or item.name).partition(".")[0] in (name, "*"))
        yield from (build([alias]) for alias in aliases)
    elif isinstance(statement, _DEFINITIONS):
        if statement.name == name:
            yield statement
    else:
        roots: list[ast.AST] = [statement]
        if isinstance(statement, ast.Assign | ast.AnnAssign):  # Reading `name` in the value does not modify it.
            roots = [*statement.targets] if isinstance(statement, ast.Assign) else [statement.target]
        nodes = (node for root in roots for node in ast.walk(root))
        if any(name in (getattr(node, field, None) for field in ("id", "name", "asname")) for node in nodes):
            yield statement


def _narrow_import(statement: ast.ImportFrom, aliases: list[ast.alias]) -> ast.ImportFrom:
    return ast.ImportFrom(statement.module, aliases, statement.level)


def _iter_references(statement: ast.stmt, module: ModuleType, package_name: str) -> Iterator[_Reference]:
    """Yield the names of `module` that `statement` reads, and what it imports from `package_name`."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and hasattr(module, node.id):
            yield module.__name__, node.id
        elif isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names if alias.name.partition(".")[0] == package_name)
        elif isinstance(node, ast.ImportFrom):
            source_name = resolve_name("." * node.level + (node.module or ""), module.__package__)
            if source_name.partition(".")[0] == package_name:
                yield from (_resolve_import(source_name, alias.name, package_name) for alias in node.names)


def _resolve_import(module_name: str, name: str, package_name: str) -> _Reference:
    value = getattr(__import__(module_name, fromlist=[name]), name, None)
    if isinstance(value, ModuleType) and value.__name__.partition(".")[0] == package_name:
        return value.__name__, None
    return module_name, None if name == "*" else name
