"""`assert_linearizable`: searches the orders of concurrent calls, and checks each history."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import inspect
import itertools
import sys
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from ..core.equality import exact_key, snapshot
from ..core.examples import EXAMPLES
from ..core.text import show_value
from ..errors import DeadlockError, LimitError
from ..runtime.control import awaited, controlling
from ..runtime.current import current_place, current_scope
from ..runtime.limits import Limits
from ..runtime.loops.base import running_loop_hidden
from ..runtime.scope import Scope, check_faults
from ..search.budget import SEARCH_SECONDS, Budget
from ..search.diagnostics import race_text
from ..search.explain import explain
from ..search.exploration import Partial
from ..search.functions import FunctionSearch
from ..search.histories import BLOCKS, CANCELLED, Call, ConcurrentCalls, Operation, history_table, linearization
from ..search.orders import Order, Trial, Trying
from ..search.rerun import Reruns
from ..watch.log import READ, WRITE, Action, hook_outside_code, state
from ..watch.watcher import Watcher
from .checks import Undecided

__tracebackhide__ = True

_ORDERS_FOR_AN_EXAMPLE = 300
_STEPS = 20_000  # a call that takes more is spinning
_ENDING = "the results are those of calls made one at a time"


class _History:
    """Makes calls on one object, and notes what each gave."""

    def __init__(self, subject: Any, timed_callers: int = 0) -> None:
        self._timed_callers = timed_callers  # for so many, it counts whether one's call ends before another's begins
        self.operations: list[Operation] = []
        self.never_awaited: str | None = None  # a method that looked sync, and returned a coroutine
        self._subject = subject
        self._clock = itertools.count()

    def _begin(self, call: Call, caller: int) -> tuple[Operation, Callable[[], Any]]:
        method, arguments = getattr(self._subject, call[0]), copy.deepcopy(call[1:])
        if (scope := current_scope()) is not None:
            scope.will_call(method)
        for other in range(1, self._timed_callers + 1) if caller else ():
            self._note_ends_of(other, READ)
        self.operations.append(operation := Operation(call, caller, next(self._clock)))
        return operation, lambda: method(*arguments)

    def _end(self, operation: Operation, result: Any, has_raised: bool = False) -> None:
        scope = current_scope()
        if scope is not None and scope.error is not None:  # the scheduler is only unwinding it
            return
        if has_raised:
            is_cancelled = isinstance(result, asyncio.CancelledError)
            operation.result = operation.shown = CANCELLED if is_cancelled else f"raises {type(result).__name__}"
        else:
            if scope is not None and (watcher := scope.find(Watcher)) is not None:
                watcher.outcome.append(result)
            operation.result, operation.shown = (
                ("gives", exact_key(snapshot(result)[0])),
                f"gives {show_value(result, 40)}",
            )
        operation.ended = next(self._clock)
        if self._timed_callers and operation.caller:
            self._note_ends_of(operation.caller, WRITE)

    def _note_ends_of(self, caller: int, action: Action) -> None:
        if state.is_on:
            state.listener.note_on(
                self, f"ends of caller {caller}", action, hook_outside_code("primitive", "call", None)
            )

    def make(self, calls: Sequence[Call], caller: int = 0) -> None:
        for call in calls:
            if caller and (place := current_place()) is not None:
                place[0].switch_point(place[1], "call")
            operation, invoke = self._begin(call, caller)
            try:
                result = invoke()
            except (DeadlockError, LimitError):
                raise
            except Exception as error:
                self._end(operation, error, has_raised=True)
                continue
            if inspect.iscoroutine(result):
                result.close()
                self.never_awaited = call[0]
            self._end(operation, result)

    async def make_async(self, calls: Sequence[Call], caller: int = 0) -> None:
        for call in calls:
            if caller:
                with _ignoring_a_fault():
                    await asyncio.sleep(0.001)  # a timer is a step that the policy can put before or after the others
            operation, invoke = self._begin(call, caller)
            with _ignoring_a_fault():
                try:
                    self._end(operation, await awaited(invoke()))
                except (Exception, asyncio.CancelledError) as error:
                    self._end(operation, error, has_raised=True)
                    if isinstance(error, asyncio.CancelledError):
                        raise


@contextlib.contextmanager
def _ignoring_a_fault() -> Any:
    """The `cancel` fault ends one call, and its caller goes on to the next."""
    try:
        yield
    except asyncio.CancelledError:
        scope, task = current_scope(), asyncio.current_task()
        if scope is None or task is None or scope.error is not None or not scope.has_fault("cancel"):
            raise
        task.uncancel()


def _is_async(make: Callable[[], Any], calls: ConcurrentCalls) -> bool:
    async def kind_of_object() -> Any:  # some can be made only on a loop
        return await awaited(make())

    scope = Scope("fifo", is_trial=True)
    scope.is_self_contained = True
    with controlling(scope):
        subject = asyncio.run(kind_of_object())
    names = {call[0] for call in itertools.chain(calls.first, calls.last, *calls.callers)}
    if missing := sorted(name for name in names if not callable(getattr(subject, name, None))):
        raise TypeError(f"{type(subject).__name__} has no method {missing[0]!r}.")
    methods = (inspect.getattr_static(subject, name, None) for name in dir(subject) if name in names or name[0] != "_")
    functions = (getattr(method, "__func__", method) for method in methods)  # inside a static or class method
    return inspect.iscoroutinefunction(make) or any(map(inspect.iscoroutinefunction, functions))


class _OneAtATime:
    """The specification: a new object, called from one thread or task."""

    def __init__(self, make: Callable[[], Any], is_async: bool) -> None:
        self._make, self._is_async = make, is_async
        self._known: dict[tuple[int, ...], Hashable] = {}  # by each beginning of an order, the result of its last call

    def __call__(self, order: Sequence[Operation]) -> list[Hashable]:
        calls = [each.call for each in order]
        keys = [tuple(map(id, calls[: length + 1])) for length in range(len(calls))]
        if keys and keys[-1] not in self._known:
            self._known.update(zip(keys, self.run(calls), strict=True))
        return [self._known[key] for key in keys]

    def run(self, calls: Sequence[Call]) -> list[Hashable]:
        histories = []

        async def make_async() -> None:
            histories.append(_History(await awaited(self._make())))
            await histories[0].make_async(calls)

        scope = Scope("fifo", limits=Limits(_STEPS), is_trial=True)
        scope.is_self_contained = True
        with running_loop_hidden(), contextlib.suppress(DeadlockError, LimitError), controlling(scope):
            if self._is_async:
                asyncio.run(make_async())
            else:
                histories.append(_History(self._make()))
                histories[0].make(calls)
        results = [each.result for each in histories[0].operations]
        return results + [BLOCKS] * (len(calls) - len(results))


class _CallSearch(FunctionSearch):
    """A run has one of two outcomes: its history is linearizable, or it is not."""

    def __init__(self, make: Callable[[], Any], calls: ConcurrentCalls, model: Any, faults: Sequence[str]) -> None:
        self.calls, self._make, is_async = calls, make, _is_async(make, calls)
        if is_async and "timeout" in faults:  # a call that times out is one that is cancelled
            faults = (*faults, "cancel")
        super().__init__(self._on_tasks if is_async else self._on_threads, (), None, None, dict.fromkeys(faults))
        self.specification = _OneAtATime(model or make, is_async)
        self._history = _History(None)
        self._caller_keys: list[str] = []
        self._timed_callers = 0

    def _entry_points(self) -> list[Any]:
        return [self._make]

    def _scope(self, order: Order) -> Scope:
        scope = super()._scope(order)
        scope.is_self_contained = True
        return scope

    def _on_threads(self) -> None:
        history = self._history = _History(self._make(), self._timed_callers)
        history.make(self.calls.first)
        threads = [
            threading.Thread(target=history.make, args=(calls, number), daemon=True)
            for number, calls in enumerate(self.calls.callers, 1)
        ]
        for number, thread in enumerate(threads, 1):
            thread.start()
            _name_caller(thread, number)
        for thread in threads:
            thread.join()
        history.make(self.calls.last)

    async def _on_tasks(self) -> None:
        history = self._history = _History(await awaited(self._make()), self._timed_callers)
        await history.make_async(self.calls.first)
        tasks = [
            asyncio.create_task(history.make_async(calls, number)) for number, calls in enumerate(self.calls.callers, 1)
        ]
        self._caller_keys = [_name_caller(task, number) for number, task in enumerate(tasks, 1)]
        await asyncio.wait(tasks)
        await history.make_async(self.calls.last)

    def _trial(self, scope: Scope, order: Order, partial: Partial, opaque: list[str]) -> Trial:
        if partial.error is not None and not isinstance(partial.error, DeadlockError | LimitError):
            raise partial.error
        if name := self._history.never_awaited:
            raise TypeError(f"{name}() returns a coroutine. Make the object in an `async def`, so that tasks call it.")
        trial, history = super()._trial(scope, order, partial, opaque), self._history.operations
        is_wrong = trial.key is not None and linearization(history, self.specification) is None
        ending = (trial.ending or _ENDING) if is_wrong else ""
        key = None if trial.key is None else is_wrong
        return trial._replace(key=key, outcome=history, has_failed=is_wrong, ending=ending, cancelled=self._caller_keys)

    def check(self, budget: Budget, schedule: str | None, explains: bool) -> Trying[tuple[Reruns, list[str]]]:
        self._budget = budget
        reruns = Reruns(self.base._replace(schedule=schedule), budget, lambda it: True in it.found)
        yield from reruns.search(shrinks=explains)
        if schedule is None and not (True in reruns.found or reruns.evidence.doubts):
            # Calls that share nothing can still give a stale result. Those orders are many, so they come second.
            self._timed_callers = len(self.calls.callers)
            reruns = Reruns(self.base, budget, lambda it: True in it.found)
            yield from reruns.search(shrinks=explains)
            return reruns, []
        self._budget = Budget(None, None, None)
        races = (yield from explain(reruns)) if explains and True in reruns.found else []
        return reruns, [race_text(race) for race in races]


def _name_caller(thing: Any, number: int) -> str:
    place = current_place()
    assert place is not None
    if isinstance(thing, threading.Thread):
        thing = next(
            (each for each, _ in place[0].scope.actors.known.items() if getattr(each, "native", None) is thing), thing
        )
    actor = place[0].scope.actors.of(thing, "task")
    actor.label = f"caller {number}"
    return actor.key


def _example_context() -> Any:
    hypothesis = sys.modules.get("hypothesis")
    return hypothesis.control.current_build_context() if hypothesis and hypothesis.currently_in_test_context() else None


def assert_linearizable(
    make: Callable[[], Any],
    calls: ConcurrentCalls,
    *,
    model: Callable[[], Any] | None = None,
    faults: str | Iterable[str] = (),
    schedule: str | None = None,
    max_seconds: float | None = SEARCH_SECONDS,
    max_states: int | None = None,
) -> None:
    """In every order, the calls give what they could have given one at a time, on the object or on a `model`.

    `make` and `model` make a new object. Its callers are tasks if it has async methods, and else threads. An exception
    is a result. With the fault "cancel" or "timeout", a cancelled call must take effect whole or not at all.

    A search that is cut short raises `Undecided`. But in a Hypothesis test under pytest, an example gets `max_states`
    orders, 300 by default. The test then says how many examples needed more, and fails if that is most of them.
    """
    example, faults = _example_context(), check_faults(faults)
    calls = ConcurrentCalls(list(calls.first), [list(each) for each in calls.callers], list(calls.last))
    search = _CallSearch(make, calls, model, faults)
    tally = EXAMPLES.get() if example is not None else None
    budget = Budget(max_seconds, max_states or (_ORDERS_FOR_AN_EXAMPLE if tally is not None else None), None)
    reruns, races = search.play(search.check(budget, schedule, getattr(example, "is_final", True)))
    if (witness := reruns.found.get(True) or reruns.unconfirmed.get(True)) is not None:
        raise AssertionError(_failure_text(search, witness, races, make, model))
    if tally is not None:
        tally.append(next(iter(reruns.evidence.doubts), None))
    elif reruns.evidence.doubts:
        raise Undecided("\n".join(["Undecided: the search does not cover every order.", *reruns.evidence.lines()]))


def _failure_text(search: _CallSearch, witness: Trial, races: list[str], make: Any, model: Any) -> str:
    history, calls = witness.outcome, search.calls
    table = ["  " + line for line in history_table(history, len(calls.callers))]
    in_turn = [each.call for each in history]
    if len({tuple(search.specification.run(in_turn)) for _ in range(4)}) > 1:
        heading = "Its results differ even when it is called one call at a time, so it is no specification of itself."
        return "\n".join([f"{heading} Leave out the methods that depend on time or chance, or give a model=.", *table])
    options = [] if model is None else [f"model={_source_name(model)}"]
    arguments = ", ".join([_source_name(make), "calls", *options, f"schedule={witness.schedule!r}"])
    test = ["def test_this_order():", f"    calls = {calls!r}", f"    assert_linearizable({arguments})"]
    heading = "No order of these calls, one at a time, gives these results:"
    return "\n".join([heading, *table, *races, "To repeat it, with both names from asyncgraph.testing:", *test])


def _source_name(function: Any) -> str:
    name = str(getattr(function, "__name__", "make"))
    if name == "<lambda>" and (hypothesis := sys.modules.get("hypothesis.internal.reflection")) is not None:
        return str(hypothesis.get_pretty_function_description(function))
    return name if name.isidentifier() else "make"
