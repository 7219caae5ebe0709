"""Tells from a function's source what it carries past a call, such as the result, or a total in a loop."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from ..core.sites import Site
from .exclusion import blocks_in, function_at, parsed

_LEAVING = (ast.Break, ast.Continue, ast.Return, ast.Raise)
_KEEPING_NOTHING = (ast.While, ast.If, ast.Try)  # a `for` keeps its iterator, and a `with` its manager
_FIRST_PARTS: dict[type, str] = {ast.NamedExpr: "value", ast.Compare: "left", ast.UnaryOp: "operand"}
_HIDING = (ast.Yield, ast.YieldFrom, ast.Lambda, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Match)


def carries_nothing(site: Site) -> bool:
    """Whether all that the function goes on with, after the call on this line, is its arguments and the result."""
    tree = parsed(site.file)
    function = function_at(tree, site.line) if tree else None
    if function is None or any(isinstance(node, _HIDING) for each in function.body for node in ast.walk(each)):
        return False
    *around, statement = _statements_around(function.body, site.line) or [function]
    if not (_begins_with_its_only_call(statement) and all(isinstance(each, _KEEPING_NOTHING) for each in around)):
        return False
    nodes = [node for each in function.body for node in ast.walk(each)]
    shared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    own = _names(function.body, ast.Store) - shared
    if any(isinstance(node, ast.Name) and node.id in own and node.lineno < statement.lineno for node in nodes):
        return False
    return own.isdisjoint(_read_before_assigned(function.body, set()))


def drops_result(site: Site) -> bool:
    """Whether the line is one call, whose result is not used."""
    tree = parsed(site.file)
    statements = _statements_around(tree.body, site.line)[-1:] if tree else []
    return any(
        isinstance(each, ast.Expr) and isinstance(each.value, ast.Call) and _begins_with_its_only_call(each)
        for each in statements
    )


def _statements_around(block: list[ast.stmt], line: int) -> list[ast.stmt]:
    """The outermost first."""
    found: list[ast.stmt] = []
    while len(holding := [each for each in block if each.lineno <= line <= (each.end_lineno or 0)]) == 1:
        found += holding
        block = [each for inner in blocks_in(holding[0]) for each in inner]
    return [] if holding else found


def _begins_with_its_only_call(statement: ast.stmt) -> bool:
    """So no value is half worked out while the call lasts."""
    match statement:
        case ast.For(
            iter=ast.Call(func=ast.Name("iter"), args=[ast.Attribute() as method, ast.Constant() | ast.Name()])
        ):
            return not any(isinstance(node, ast.Call) for node in ast.walk(method))
        case ast.While(test=value) | ast.If(test=value) | ast.Assign(value=value) | ast.Expr(value=value):
            pass
        case ast.Return(value=ast.Call() as call):
            value = call
        case _:
            return False
    first = value
    while (part := _FIRST_PARTS.get(type(first))) is not None:
        first = getattr(first, part)
    plain = (ast.Name, ast.Attribute, ast.Constant, ast.keyword, ast.Starred, ast.Load)
    return (
        isinstance(first, ast.Call)
        and all(isinstance(node, plain) for node in list(ast.walk(first))[1:])
        and (sum(isinstance(node, ast.Call) for node in ast.walk(value)) == 1)
    )


def _names(nodes: Iterable[ast.AST], context: type[ast.expr_context]) -> set[str]:
    found = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))
    return {each.id for each in found if isinstance(each.ctx, context)}


def _read_before_assigned(block: list[ast.stmt], assigned: set[str]) -> Iterator[str]:
    """A name counts as assigned only if it is on every path, and in the same round of each loop."""
    for statement in block:
        heads = [each for each in ast.iter_child_nodes(statement) if not isinstance(each, ast.stmt | ast.ExceptHandler)]
        inner = _names(
            [each.target for head in heads for each in ast.walk(head) if isinstance(each, ast.comprehension)], ast.Store
        )
        yield from _names(heads, ast.Load) - assigned - inner
        if isinstance(statement, ast.AugAssign):
            yield from _names([statement.target], ast.Store) - assigned
        stored = _names(heads, ast.Store) - inner
        for each in blocks_in(statement):
            yield from _read_before_assigned(
                each, assigned | (stored if each is getattr(statement, "body", None) else set())
            )
        if isinstance(statement, ast.Try) and all(isinstance(each.body[-1], _LEAVING) for each in statement.handlers):
            stored |= _names([each for each in statement.body if isinstance(each, ast.Assign)], ast.Store)
        assigned = assigned if isinstance(statement, ast.For) else assigned | stored
