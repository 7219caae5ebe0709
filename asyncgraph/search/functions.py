"""`run` and `explore`, for an async function or one that starts threads."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
import math
import operator
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from .. import policies
from ..core.outcome import Subject
from ..core.stories import tell
from ..core.text import listing
from ..errors import TraceLimitError
from ..policies.setting import fresh_seed
from ..runtime.control import awaited, controlling, parent_scope, within
from ..runtime.current import current_scope
from ..runtime.faults.cancel import CancelTargets
from ..runtime.limits import MAX_SECONDS, MAX_STEPS, Limits
from ..runtime.scope import Scope, check_faults
from ..runtime.story import Story
from ..watch.guessing import function_may_start_threads
from ..watch.patches import watching
from ..watch.watcher import Watcher
from .budget import SEARCH_SECONDS, SEARCH_STATES, Budget
from .explain import explain
from .exploration import Exploration, Findings
from .orders import Order, Trying
from .rerun import Reruns, play
from .searching import Hook, Search, when_new
from .trials import follow, misfit_of, not_controlled, set_to_try

T = TypeVar("T")


class FunctionSearch(Search):
    def __init__(
        self,
        main: Callable[..., Any],
        arguments: Sequence[Any],
        reset: Hook,
        observe: Hook,
        faults: str | Iterable[str],
    ) -> None:
        if inspect.iscoroutine(main):
            main.close()
            raise TypeError(
                f"A search calls the function again for each order. Pass {main.__name__}, not {main.__name__}()."
            )
        if not callable(main):
            raise TypeError(f"Expected an async function, got {main!r}.")
        super().__init__(reset, observe, faults)
        self.base = self.base._replace(watches_failures=True)  # the program may look at what a failed run left
        self.name = getattr(main, "__name__", "main")
        self._main = functools.partial(main, *arguments)
        self._is_async = True

    def explore(
        self, budget: Budget, sample: int | None = None, is_enough: Callable[[Exploration], bool] | None = None
    ) -> Trying[Exploration]:
        def result(reruns: Reruns) -> Exploration:
            return Exploration(Findings.of(reruns), budget.states)

        self._budget = budget
        reruns = Reruns(self.base, budget, when_new(result, is_enough))
        reruns.sweeps_until = math.inf if self.explains else -math.inf
        yield from reruns.search(sample)
        self._budget = Budget(None, None, None)
        is_wanted = is_enough is None or (len(reruns.found) > 1 and is_enough(result(reruns)))
        races = (yield from explain(reruns)) if self.explains and is_wanted else []
        findings = Findings.of(reruns)
        findings.races = list(races)
        return Exploration(findings, budget.states)

    def _entry_points(self) -> list[Any]:
        return [self._main]

    async def _run(self, scope: Scope) -> dict[Subject, Any]:
        if self._is_async:
            return {0: await within(scope, lambda: _compared(scope, self._main()))}
        return {0: _apart(lambda: _call_in(scope, self._main))}

    def play(self, trying: Trying[T]) -> T:
        """Each trial has a new loop, as under `run`."""
        self._is_async = inspect.iscoroutinefunction(self._main)

        def try_one(order: Order) -> Any:
            if self._is_async or any(map(inspect.iscoroutinefunction, (self.reset, self.observe))):
                return asyncio.run(self._try(order))
            try:
                self._try(order).send(None)  # nothing in it suspends
            except StopIteration as end:
                return end.value
            raise TypeError("With a plain function, reset= and observe= must be plain or `async def` functions.")

        def play_all() -> T:
            with controlling(parent_scope()), watching:
                return play(trying, lambda orders: list(map(try_one, orders)))

        return _apart(play_all)


def _note_outcome(scope: Scope, result: T) -> T:
    if (watcher := scope.find(Watcher)) is not None:
        watcher.outcome.append(result)
    return result


async def _compared(scope: Scope, result: Any) -> Any:
    __tracebackhide__ = True
    return _note_outcome(scope, await awaited(result))


def _call_in(scope: Scope, main: Callable[[], Any]) -> Any:
    __tracebackhide__ = True
    with controlling(scope):
        result = main()
        return _note_outcome(scope, asyncio.run(awaited(result)) if inspect.isawaitable(result) else result)


def _apart(function: Callable[[], T]) -> T:
    """Call it with the running loop, such as a notebook's, set aside, so that it can start its own."""
    loop = asyncio._get_running_loop()
    if loop is None:
        return function()
    with ThreadPoolExecutor(1, "asyncgraph") as pool:
        return pool.submit(function).result()


def run(
    main: Callable[..., Any],
    *args: Any,
    policy: Any = None,
    seed: int | None = None,
    schedule: str | None = None,
    faults: str | Iterable[str] = (),
    max_steps: int = MAX_STEPS,
    max_seconds: float = MAX_SECONDS,
) -> Any:
    """Like `asyncio.run(main(*args))`, but the policy orders every wait, thread and run, and time is virtual.

    A `seed` or a `schedule` repeats an order. `faults` may hold "delay", "delay=SECONDS", "timeout", "cancel",
    "preempt", "split" and "reset"; with "cancel", `main` is first run once more, to see what it cancels.
    If it raises, the error has a note that tells what happened.
    `DeadlockError` says that everything waits, and `LimitError` that it passed `max_steps` or `max_seconds`.
    """
    faults, outer = check_faults(faults), current_scope()
    if inspect.iscoroutine(main) and not args and "cancel" not in faults:
        coroutine = main
        call: Callable[[], Any] = functools.partial(awaited, coroutine)
    else:
        call = FunctionSearch(main, args, None, None, faults)._main
    policy = policy if policy is not None else outer.policy if outer else policies.DEFAULT
    seed = operator.index(seed if seed is not None else outer.seed if outer else fresh_seed())

    def run_in(scope: Scope) -> Any:
        __tracebackhide__ = True
        if not inspect.iscoroutinefunction(call):
            return _call_in(scope, call)
        with controlling(parent_scope()):
            return asyncio.run(within(scope, call))

    limits, targets = Limits(max_steps, max_seconds), list[str]()
    scope = Scope(policy, seed, outer.data_seed if outer else 0, limits=limits)
    if "cancel" in faults and schedule is None:
        probe = Scope("fifo", limits=limits, is_trial=True)
        probe.observe(cancelled := CancelTargets(probe))
        with contextlib.suppress(Exception):
            _apart(lambda: run_in(probe))
        targets = list(cancelled.keys)
    if schedule is not None:
        set_to_try(scope, Order(schedule=schedule), main, call)
    else:
        scope.set_order(policy, faults, targets)
        function = inspect.unwrap(getattr(main, "func", main))
        follow(scope, main, call, watches_from_the_start=function_may_start_threads(function))

    def again(options: str) -> str:
        return f"asyncgraph.run({getattr(main, '__name__', 'main')}{', ...' if args else ''}, {options})"

    options = f"policy={policies.resolve(policy)[0]!r}, seed={seed}" + (f", faults={faults!r}" if faults else "")
    scope.how_to_repeat = again(options if schedule is None else f"schedule={schedule!r}")
    try:
        result = _apart(lambda: run_in(scope))
    except Exception as error:
        if not isinstance(policy, str) and schedule is None:
            with contextlib.suppress(TraceLimitError):
                scope.how_to_repeat = again(f"schedule={str(scope.schedule())!r}")
        notes = [note for note in getattr(error, "__notes__", ()) if not note.startswith("To repeat this order")]
        if (story := scope.find(Story)) is not None and (told := tell(story.events, story.notes)):
            notes.append(told)
        error.__notes__ = [*notes, f"To repeat this order: {scope.how_to_repeat}"]
        raise
    finally:
        if scope.uncontrolled:
            warnings.warn(not_controlled(scope.uncontrolled), stacklevel=2)
    if unused := misfit_of(scope):
        warnings.warn(f"The schedule does not fit: it names {listing(unused)}, which did not happen.", stacklevel=2)
    return result


def explore(
    main: Callable[..., Any],
    *args: Any,
    faults: str | Iterable[str] = (),
    max_seconds: float | None = SEARCH_SECONDS,
    max_states: int | None = SEARCH_STATES,
    reset: Callable[[], Any] | None = None,
    observe: Callable[[], Any] | None = None,
) -> Exploration:
    """Every outcome of `run(main, *args)`: what it returns or raises, and what `observe` returns after it.

    It is run again for each order, so it must make its own state, or have `reset` restore that.
    """
    search = FunctionSearch(main, args, reset, observe, faults)
    return search.play(search.explore(Budget(max_seconds, max_states, None)))
