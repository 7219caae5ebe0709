"""What might end a program's race: an exclusive span, a wait, an order, or a lock order. `explain.py` tries each."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..core.sites import Site
from ..core.stories import StoryLine
from .exclusion import Function, function_at, parsed, statements_over
from .orders import Held, NamedAccess, Precedence, Span


class Advice(NamedTuple):
    text: str
    checked_as: str  # what the check did, in words that follow "with"
    spans: tuple[Span, ...] = ()
    precedence: Precedence | None = None
    rewrites: tuple[tuple[str, str], ...] = ()  # statements, each with what to add to its end

    @property
    def is_a_wait(self) -> bool:
        return self.precedence is not None or any(span.waits_for for span in self.spans)


def _lines(spans: Sequence[Span], sides: Sequence[Sequence[NamedAccess]]) -> str:
    """A file is named unless the accesses and the spans are all in one."""
    files = {span.file for span in spans} | {access.told_at.file for side in sides for access in side}
    parts = []
    for span in spans:
        where = f" of {Site(span.file, 0).brief.rpartition(':')[0]}" if len(files) > 1 else ""
        parts.append(
            (f"at line {span.first}" if span.first == span.last else f"from line {span.first} to line {span.last}")
            + where
        )
    return ", and ".join(parts)


def _span(file: str, lines: Sequence[int], is_async: bool, widening: int) -> Span | None:
    """Whole statements. Widened once, it starts at the await before them, and twice, it is their function's body."""
    tree = parsed(file)
    function = function_at(tree, min(lines)) if tree else None
    if tree is None or (is_async and not isinstance(function, ast.AsyncFunctionDef)):
        return None
    first, last = min(lines), max(lines)
    if widening and function is not None:
        awaits = [each.lineno for each in ast.walk(function) if isinstance(each, ast.Await) and each.lineno < first]
        body = function.body[1:] if ast.get_docstring(function) and len(function.body) > 1 else function.body
        first, last = (
            (max(awaits, default=first), last) if widening == 1 else (body[0].lineno, body[-1].end_lineno or last)
        )
    if (place := statements_over((function or tree).body, first, last)) is None:
        return None
    block, start, end = place
    while start and _feeds(block[start - 1], block[start : end + 1]):
        start -= 1
    statements = block[start : end + 1]
    if not is_async and any(
        isinstance(node, ast.Await | ast.AsyncWith) for each in statements for node in ast.walk(each)
    ):
        return None  # a thread's lock must not be held across an await
    return Span(file, statements[0].lineno, statements[-1].end_lineno or last, is_async)


def _feeds(earlier: ast.stmt, statements: Sequence[ast.stmt]) -> bool:
    """Whether it reads an attribute or an item into a name that they use. That could go stale outside the lock."""
    if not isinstance(earlier, ast.Assign) or not isinstance(earlier.value, ast.Attribute | ast.Subscript):
        return False
    used = {node.id for each in statements for node in ast.walk(each) if isinstance(node, ast.Name)}
    return any(isinstance(target, ast.Name) and target.id in used for target in earlier.targets)


def _function_of(site: Site) -> tuple[str, int]:
    tree = parsed(site.file)
    function: Function | None = function_at(tree, site.line) if tree else None
    return site.file, function.lineno if function else 0


def _levels(stacks: Sequence[tuple[Site, ...]]) -> list[tuple[str, list[int]]]:
    """The functions that all these stacks pass through, innermost first, each with the lines in it."""
    levels = []
    for sites in zip(*filter(None, stacks), strict=False):
        if len(set(map(_function_of, sites))) > 1:
            break
        levels.append((sites[0].file, [site.line for site in sites]))
        if len(set(sites)) > 1:
            break
    return levels[::-1]


def _merged(spans: Sequence[Span]) -> tuple[Span, ...]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and merged[-1].file == span.file and span.first <= merged[-1].last:
            merged[-1] = merged[-1]._replace(last=max(span.last, merged[-1].last))
        else:
            merged.append(span)
    return tuple(merged)


def _in_each_function(accesses: Sequence[NamedAccess]) -> tuple[Span, ...]:
    """One span in each async function that makes accesses, itself or through plain calls."""
    lines: dict[tuple[str, int], list[int]] = {}
    for access in {each.stack: each for each in accesses}.values():
        site = next((each for each in reversed(access.stack) if _span(each.file, [each.line], True, 0)), None)
        if site is None:
            return ()
        lines.setdefault(_function_of(site), []).append(site.line)
    return _merged([span for (file, _), some in lines.items() if (span := _span(file, some, True, 0)) is not None])


def exclusive_spans(sides: Sequence[Sequence[NamedAccess]]) -> Iterator[Advice]:
    """Each side is one actor's accesses. The narrowest spans come first."""
    levels = [_levels([access.stack for access in side]) for side in sides]
    if len({side[0].process for side in sides}) > 1:
        yield from _spans_for_processes(sides, levels)
        return
    kinds = [False, True] if any(side[0].is_thread for side in sides) else [True]
    seen = set()
    if kinds == [True] and (merged := _in_each_function([access for side in sides for access in side])):
        seen.add(merged)
        yield Advice(f"hold one asyncio.Lock {_lines(merged, sides)}", "those lines exclusive", merged)
    for outwards, widening, is_async in itertools.product(range(3), range(3), kinds):
        spans = []
        for own in levels:
            possible = [span for file, lines in own if (span := _span(file, lines, is_async, widening)) is not None]
            spans += possible[min(outwards, len(possible) - 1) :][:1]
        # A task that makes its accesses with no await between needs no lock of its own, if the other's covers enough.
        if spans and (merged := _merged(spans)) not in seen and (is_async or len(spans) == len(sides)):
            seen.add(merged)
            lock = "asyncio.Lock" if is_async else "threading.Lock"
            yield Advice(f"hold one {lock} {_lines(merged, sides)}", "those lines exclusive", merged)


def _spans_for_processes(
    sides: Sequence[Sequence[NamedAccess]], levels: Sequence[list[tuple[str, list[int]]]]
) -> Iterator[Advice]:
    seen = set()
    for outwards, widening in itertools.product(range(3), (0, 2)):
        possible = [[span for file, lines in own if (span := _span(file, lines, False, widening))] for own in levels]
        spans = [some[min(outwards, len(some) - 1)]._replace(is_shared=True) for some in possible if some]
        if len(spans) == len(sides) and (merged := _merged(spans)) not in seen:
            seen.add(merged)
            lock = "one lock that the processes share, such as a multiprocessing.Lock or flock on a file"
            yield Advice(f"hold {lock}, {_lines(merged, sides)}", "those lines exclusive", merged)


def wait_for_the_end(first: NamedAccess, then: NamedAccess) -> Iterator[Advice]:
    """For the work that makes `first`, if `then`'s actor has started it and goes on without it."""
    if not first.actor.startswith(f"{then.actor}.") or first.process != then.process:
        return
    if first.actor.rpartition(".")[2].startswith("j"):
        means = "by calling its future's result()" if then.is_thread else "by awaiting its future"
    elif first.is_thread == then.is_thread:
        means = "by joining it" if then.is_thread else "by awaiting it"
    else:
        return
    spans = (_span(site.file, [site.line], not then.is_thread, 0) for site in reversed(then.stack))
    if (span := next(filter(None, spans), None)) is not None:
        text = f"before {Site(span.file, span.first).brief}, wait for {first.who} to end, {means}"
        yield Advice(text, "that wait", (span._replace(waits_for=first.actor),))


def in_order(first: NamedAccess, then: NamedAccess, story: Sequence[StoryLine]) -> Iterator[Advice]:
    """`first` and `then` are as the order that works has them, and `story` is that order's."""
    early, late = first.own_line, then.own_line
    if any(not site.file or site.is_in_stdlib for site in (early, late)):
        return
    waits = {Site(each.file, each.line) for each in story if each.lane == first.who and each.is_waiting}
    if early != first.site and early in waits:  # the check would order its access, and the user its whole call
        return
    means = "by moving that line to a callback that comes after both" if "callback" in then.who else "with an Event"
    if first.process != then.process:
        means = "by joining it, or with a multiprocessing.Event"
    wait = f"make {then.who} at {late.brief} wait until {first.who} has passed {early.brief}"
    if early == late:
        wait = f"both run {late.brief}, so make {then.who} wait until {first.who} is done with it"
    yield Advice(
        f"{wait}, such as {means}",
        "that order",
        precedence=Precedence((first.actor, first.site), (then.actor, then.site)),
    )


def for_an_interruption(wait: Site) -> Iterator[Advice]:
    yield Advice(
        f"the wait at {wait.brief} can be cancelled: undo what comes before it in a `finally` or an "
        "`except BaseException`, make that change after the wait, or shield the two together",
        "",
    )


def lock_order(cycle: Sequence[tuple[Held, Held]]) -> Iterator[Advice]:
    """Each pair is a lock that an actor holds, and the one that it waits for."""
    (outer, inner), *others = cycle
    late = others[-1][0].site if others else inner.site
    text = (
        f"take the locks in one order: {outer.name} before {inner.name}, as at {outer.site.brief}; "
        f"{late.brief} takes them the other way round"
    )
    # One function is called with its two objects swapped, or two name theirs alike. Names cannot order those.
    if others and all(held.site == outer.site or held.name == outer.name for held, _ in others):
        where = " and ".join(dict.fromkeys([outer.site.brief, inner.site.brief]))
        text = (
            f"at {where}, the same two locks are taken in either order; "
            "sort the two objects by a key, such as an id or a path, and always lock the lesser first"
        )
    # Taking the first lock early has the effect of one more lock around the outer section of each.
    is_async = not outer.is_thread
    for use_own_lines in (False, True):
        spans = []
        for pair in cycle:
            first, then = (each.stack[-1] if use_own_lines and each.stack else each.site for each in pair)
            lines = [first.line, then.line] if _function_of(first) == _function_of(then) else [first.line]
            spans.append(_span(first.file, lines, is_async, 0))
        if all(spans):
            is_shared = len({held.process for held, _ in cycle}) > 1
            spans = [span._replace(is_shared=is_shared) for span in spans if span is not None]
            yield Advice(text, "one order of the locks", _merged([span for span in spans if span is not None]))
