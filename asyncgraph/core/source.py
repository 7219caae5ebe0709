"""The statements of the user's source, by their lines."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
import linecache
import textwrap

from .race import Edit
from .sites import Site

_SCOPES = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@dataclasses.dataclass(frozen=True)
class Statement:
    file: str
    node: ast.stmt
    scopes: tuple[ast.AST, ...]  # the module first
    parent: ast.AST

    @property
    def lines(self) -> range:
        """Of a compound statement, only its head."""
        body = getattr(self.node, "body", None)
        return range(
            self.node.lineno, max(body[0].lineno, self.node.lineno + 1) if body else (self.node.end_lineno or 0) + 1
        )

    @property
    def site(self) -> Site:
        return Site(self.file, self.node.lineno)

    @property
    def text(self) -> str:
        return textwrap.dedent("".join(linecache.getline(self.file, line) for line in self.lines)).rstrip()

    @property
    def stands_alone(self) -> bool:
        """It has its lines to itself, so that a block can be put around it."""
        with contextlib.suppress(SyntaxError):
            (parsed, *others) = ast.parse(self.text).body
            return not others and not hasattr(parsed, "body") and type(parsed) is type(self.node)
        return False

    @property
    def target(self) -> str | None:
        targets = getattr(self.node, "targets", None) or [getattr(self.node, "target", None)]
        is_named = isinstance(self.node, ast.Assign | ast.AnnAssign) and isinstance(
            targets[0], ast.Name | ast.Attribute
        )
        return ast.unparse(targets[0]) if is_named and targets[0] else None

    def replaced_by(self, text: str) -> Edit:
        indent = linecache.getline(self.file, self.node.lineno)[: self.node.col_offset]
        return Edit(self.file, self.lines[0], self.lines[-1], textwrap.indent(text, indent) + ("\n" if text else ""))

    def uses(self, name: str, lines: range, context: type[ast.expr_context]) -> bool:
        """Whether its scope loads, or stores, the name on one of those lines."""
        named = (node for node in ast.walk(self.scopes[-1]) if isinstance(node, ast.Name | ast.Attribute))
        return any(
            node.lineno in lines and isinstance(node.ctx, context) and ast.unparse(node) == name for node in named
        )

    def is_visible_at(self, later: Statement) -> bool:
        """Whether its target still holds its value there."""
        name = self.target
        if name is None or later.file != self.file:
            return False
        if later.scopes == self.scopes:
            between = range(self.lines.stop, later.lines.start)
            return self.lines.stop <= later.lines.start and not self.uses(name, between, ast.Store)
        shared = self.scopes[:-1] if name.startswith("self.") and len(self.scopes) > 2 else self.scopes
        stores = [
            node
            for node in ast.walk(shared[-1])
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store)
        ]
        stored = [
            *map(ast.unparse, stores),
            *(node.arg for node in ast.walk(later.scopes[-1]) if isinstance(node, ast.arg)),
        ]
        return later.scopes[: len(shared)] == shared and stored.count(name) == 1


@functools.lru_cache(maxsize=32)
def _statements(file: str, source: str) -> dict[int, Statement]:
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return {}
    found: dict[int, Statement] = {}
    pending: list[tuple[ast.AST, tuple[ast.AST, ...]]] = [(module, (module,))]
    for parent, scopes in pending:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.stmt):
                statement = Statement(file, node, scopes, parent)
                found.update(dict.fromkeys(statement.lines, statement))
            if not isinstance(node, ast.expr):
                pending.append((node, (*scopes, node) if isinstance(node, _SCOPES) else scopes))
    return found


def statement_at(site: Site) -> Statement | None:
    return _statements(site.file, "".join(linecache.getlines(site.file))).get(site.line)
