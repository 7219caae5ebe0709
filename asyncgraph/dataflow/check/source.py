"""The statements of the user's source that made a graph's ops, and the names that hold them."""

from __future__ import annotations

import ast
import linecache
import re
import sys

from ...agent.places import is_library
from ...core.sites import Site, chain_of
from ...core.source import Statement, statement_at
from ...core.walk import reachable
from ..graph.graph import Graph
from ..graph.ops import Operation, Transient

_SCOPES = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
# These give something other than the one op that they make last.
_GIVE_SEVERAL = re.compile(
    r"(^|\.)(?!Print|Assert)[A-Z]\w*$|gradients|split|unstack|while_loop|cond|case|moments|rnn|tuple|top_k|global_norm|[vV]ariable|dequeue|get_next|py_func|metrics|scan"
)


def statements_of(op: Operation) -> list[Statement]:
    """The user's own that were running when the op was made, the innermost first."""
    sites = [site for site in chain_of(op.site) if not is_library(site.file)] if op.site else []
    return list(dict.fromkeys(filter(None, map(statement_at, sites))))


def module_name(op: Operation) -> str:
    """What the file that made the op calls the library, with a dot."""
    for statement in statements_of(op):
        source = "".join(linecache.getlines(statement.file))
        for node in ast.walk(statement.scopes[0]):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                imported = ".".join(filter(None, [getattr(node, "module", None), alias.name]))
                name = alias.asname or alias.name
                if imported in ("asyncgraph", "tensorflow", "tensorflow.compat.v1"):
                    return name + (".compat.v1." if f"{name}.compat.v1." in source else ".")
    return "asyncgraph." if op.site and "tensorflow" not in sys.modules and not op.graph.is_loaded else "tf."


class Source:
    """Which ops each statement made."""

    def __init__(self, graph: Graph) -> None:
        self._by_line: dict[Site, list[Operation]] = {}
        for op in graph.get_operations():
            for site in chain_of(op.site) if op.site else ():
                self._by_line.setdefault(site, []).append(op)

    def ops_of(self, statement: Statement) -> list[Operation]:
        ops = {op for line in statement.lines for op in self._by_line.get(Site(statement.file, line), ())}
        return sorted(ops, key=lambda op: op.id)

    def wrappable(self, op: Operation, after: Operation) -> Statement | None:
        """The innermost statement that made `op`, and made nothing until `after` was there."""
        statements = (each for each in statements_of(op) if each.stands_alone)
        return next((each for each in statements if self.ops_of(each)[0].id > after.id), None)

    def variable_name(self, maker: Operation) -> str | None:
        """The name that holds a variable, if it is given one at once and is never bound again."""
        for statement in statements_of(maker)[:1]:
            value, name = getattr(statement.node, "value", None), statement.target
            if name and isinstance(value, ast.Call) and ast.unparse(value.func).endswith(("Variable", "get_variable")):
                return None if statement.uses(name, range(statement.lines.stop, sys.maxsize), ast.Store) else name
        return None

    def holder(self, op: Operation, at: Statement | None = None) -> tuple[Statement, str] | None:
        """A statement whose target, as an item of a list, stands for `op` or something that waits for it."""
        for statement in statements_of(op):
            name, value = statement.target, getattr(statement.node, "value", None)
            if name is None or (at is not None and not statement.is_visible_at(at)):
                continue
            if isinstance(value, ast.List | ast.ListComp):
                parts = value.elts if isinstance(value, ast.List) else [value.elt]
                if all(map(_is_one_op, parts)):
                    return statement, "*" + name
            elif _is_one_op(value):
                last = self.ops_of(statement)[-1]
                made_by = statements_of(last)[0]
                is_result = made_by == statement or (
                    isinstance(made_by.node, ast.Return) and _is_one_op(made_by.node.value)
                )
                earlier = reachable(
                    [last], lambda each: (*(t.op for t in each.inputs), *each.controls) if each.id > op.id else ()
                )
                if is_result and op in earlier and not _is_an_argument(last, value):
                    return statement, name
        return None


def _is_one_op(value: ast.expr | None) -> bool:
    if isinstance(value, ast.Call):
        return not _GIVE_SEVERAL.search(ast.unparse(value.func).rpartition(")")[2]) or ast.unparse(value.func).endswith(
            "apply_gradients"
        )
    return isinstance(value, ast.BinOp | ast.UnaryOp | ast.Compare)


def _is_an_argument(op: Operation, value: ast.expr | None) -> bool:
    """In `result = run(call())` the name does not hold the call, though that is the last op that the line makes."""
    if not isinstance(op, Transient) or not isinstance(value, ast.Call):
        return False
    inner = (node for node in ast.walk(value) if isinstance(node, ast.Call) and node is not value)
    called = ast.unparse(value.func).rpartition(".")[2]
    return any(inner) and called not in (op.attrs["token"], "map", "after")
