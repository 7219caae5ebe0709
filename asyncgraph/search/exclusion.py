"""Puts a lock around some of the program's lines, or a wait before them, so that advice is tried before it is given."""

from __future__ import annotations

import ast
import asyncio
import builtins
import concurrent.futures
import contextlib
import functools
import linecache
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from types import CodeType
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..policies.waits import Actor
from ..runtime.current import current_place
from ..runtime.observer import Observer
from ..runtime.replacing import replaced
from ..runtime.scope import Scope
from ..watch import adapters
from ..watch.instrument import set_substitutes
from .orders import Span

_GUARD = "__asyncgraph_guard__"
# In seconds. Work may go on until a later line stops it, so that line must still run.
_LONGEST_WAIT = 3.0
Function = ast.FunctionDef | ast.AsyncFunctionDef


class Exclusion(Observer):
    def __init__(self, spans: Sequence[Span], rewrites: Sequence[tuple[str, str]]) -> None:
        self._spans, self._rewrites = tuple(spans), dict(rewrites)
        self.has_given_up = False  # on work that did not end
        self._locks: dict[bool, Any] = {}
        self._awaited: dict[str, Any] = {span.waits_for: None for span in spans}  # each thread, task or future, by key

    def scope_opens(self, stack: contextlib.ExitStack) -> None:
        set_substitutes(_substitutes(self._spans))
        stack.callback(set_substitutes, {})
        if self._rewrites:
            stack.enter_context(replaced(adapters, "rewrites", self._rewrites))
        if self._spans:
            stack.enter_context(replaced(builtins, _GUARD, self._guard))

    def actor_made(self, actor: Actor, thing: Any) -> None:
        if actor.key in self._awaited and type(thing) is not tuple:  # a job is waited for through its future
            self._awaited[actor.key] = thing

    def job_submitted(self, job: Actor, future: Any) -> None:
        self.actor_made(job, future)

    def for_a_child(self, is_forked: bool) -> Callable[[Scope], Observer]:
        return functools.partial(_in_a_child, self._spans, tuple(self._rewrites.items()))

    def _guard(self, is_async: bool, is_shared: bool, waits_for: str) -> Any:
        if waits_for:
            return (self._after_awaiting if is_async else self._after_joining)(self._awaited[waits_for])
        return self._lock(is_async, is_shared)

    @contextlib.contextmanager
    def _after_joining(self, work: Any) -> Iterator[None]:
        if isinstance(work, threading.Thread):
            work.join(_LONGEST_WAIT)
            self.has_given_up |= work.is_alive()
        elif isinstance(work, concurrent.futures.Future):
            self.has_given_up |= bool(concurrent.futures.wait([work], _LONGEST_WAIT).not_done)
        yield

    @contextlib.asynccontextmanager
    async def _after_awaiting(self, work: Any) -> AsyncIterator[None]:
        if isinstance(work, concurrent.futures.Future | asyncio.Task):
            _, pending = await asyncio.wait([asyncio.wrap_future(work)], timeout=_LONGEST_WAIT)
            self.has_given_up |= bool(pending)
        yield

    def _lock(self, is_async: bool, is_shared: bool) -> Any:
        if is_shared and (place := current_place()) is not None and place[0].processes is not None:
            return place[0].processes.lock_for_advice()
        if is_async not in self._locks:
            on_trio = is_async and asyncio._get_running_loop() is None
            self._locks[is_async] = (
                sys.modules["trio"].Lock() if on_trio else asyncio.Lock() if is_async else threading.RLock()
            )
        return self._locks[is_async]


def _in_a_child(spans: Sequence[Span], rewrites: Sequence[tuple[str, str]], scope: Scope) -> Exclusion:
    return Exclusion(spans, rewrites)


def parsed(file: str) -> ast.Module | None:
    """The tree is shared, and must not be changed."""
    return _parsed("".join(linecache.getlines(file)))


@functools.lru_cache(16)
def _parsed(source: str) -> ast.Module | None:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return None


@functools.lru_cache(256)
def function_at(tree: ast.AST, line: int) -> Function | None:
    """The innermost function whose body has this line."""
    around = [
        each
        for each in ast.walk(tree)
        if isinstance(each, Function) and each.body[0].lineno <= line <= (each.end_lineno or 0)
    ]
    return max(around, key=lambda each: each.lineno, default=None)


def statements_over(block: list[ast.stmt], first: int, last: int) -> tuple[list[ast.stmt], int, int] | None:
    """The innermost block that holds both lines, and the places of the first and last statement that they touch."""
    places = [place for place, each in enumerate(block) if each.lineno <= last and first <= (each.end_lineno or 0)]
    if not places:
        return None
    for inner in blocks_in(block[places[0]]) if len(places) == 1 else ():
        if (
            inner[0].lineno <= first
            and last <= (inner[-1].end_lineno or 0)
            and inner[0].lineno > block[places[0]].lineno
        ):
            return statements_over(inner, first, last)
    return block, places[0], places[-1]


def blocks_in(statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    for part in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
        yield from filter(None, (getattr(part, name, None) for name in ("body", "orelse", "finalbody")))


@functools.lru_cache(8)
def _substitutes(spans: tuple[Span, ...]) -> dict[tuple[str, str, int], CodeType]:
    found = {}
    for file in {span.file for span in spans}:
        if (tree := _parsed.__wrapped__("".join(linecache.getlines(file)))) is None:
            continue
        changed = set()
        for span in (span for span in spans if span.file == file):
            function = function_at.__wrapped__(tree, span.first)
            if (place := statements_over((function or tree).body, span.first, span.last)) is not None:
                block, start, end = place
                arguments: list[ast.expr] = [ast.Constant(span.is_async), ast.Constant(span.is_shared)]
                arguments.append(ast.Constant(span.waits_for))
                guard = ast.withitem(ast.Call(ast.Name(_GUARD, ast.Load()), arguments, []))
                locked = (ast.AsyncWith if span.is_async else ast.With)([guard], block[start : end + 1])
                block[start : end + 1] = [ast.copy_location(locked, block[start])]
                locked.end_lineno = locked.body[-1].end_lineno
                changed.add(min(each.lineno for each in (function, *function.decorator_list)) if function else 1)
        pending = [compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True)]
        for code in pending:
            pending += [each for each in code.co_consts if isinstance(each, CodeType)]
            if code.co_firstlineno in changed:
                found[file, code.co_qualname, code.co_firstlineno] = code
    return found
