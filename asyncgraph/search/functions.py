"""`run` and `explore`, for an async function or one that starts threads."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
import operator
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from .. import policies
from ..errors import TraceLimitError
from ..policies.setting import fresh_seed
from ..runtime.current import current_scope
from ..runtime.scope import MAX_SECONDS, MAX_STEPS, Scope, awaited, check_faults
from ..runtime.story import tell
from .budget import SEARCH_SECONDS, SEARCH_STATES, Budget
from .exploration import Exploration, Findings, Subject
from .guide import Order
from .rerun import Reruns, Trying, play
from .trials import Hook, Search, backdrop, not_controlled, set_to_try, when_new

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
            return Exploration(None, Findings.of(reruns), budget.states)

        self._budget = budget
        reruns = Reruns(self.base, budget, when_new(result, is_enough))
        yield from reruns.search(sample)
        return result(reruns)

    async def _run(self, scope: Scope) -> dict[Subject, Any]:
        if self._is_async:
            return {0: await scope.within(self._main)}
        return {0: _apart(lambda: _call_in(scope, self._main))}

    def play(self, trying: Trying[T]) -> T:
        """Each trial has a new loop, as under `run`."""
        self._is_async = inspect.iscoroutinefunction(self._main)

        def play_all() -> T:
            with backdrop().controlling():
                return play(trying, lambda orders: [asyncio.run(self._try(order)) for order in orders])

        return _apart(play_all)


def _call_in(scope: Scope, main: Callable[[], Any]) -> Any:
    with scope.controlling():
        result = main()
        return asyncio.run(awaited(result)) if inspect.isawaitable(result) else result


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

    A `seed` or a `schedule` repeats an order. `faults` may hold "delay", "timeout" and "cancel"; with "cancel", `main`
    is first run once more, to see what it cancels. If it raises, the error has a note that tells what happened.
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
        if not inspect.iscoroutinefunction(call):
            return _call_in(scope, call)
        with backdrop().controlling():
            return asyncio.run(scope.within(call))

    scope = Scope(policy, seed, outer.data_seed if outer else 0, max_steps=max_steps, max_seconds=max_seconds)
    if schedule is not None:
        set_to_try(scope, Order(schedule=schedule))
    elif faults:
        probe = Scope("fifo", max_steps=max_steps, max_seconds=max_seconds)
        probe.is_trial, probe.cancelled = True, []
        with contextlib.suppress(Exception):
            _apart(lambda: run_in(probe)) if "cancel" in faults else None
        scope.set_order(policy, faults, probe.cancelled)
    options = f"policy={policies.resolve(policy)[0]!r}, seed={seed}" + f", faults={faults!r}" * bool(faults)
    again = f"asyncgraph.run({getattr(main, '__name__', 'main')}{', ...' * bool(args)}, {{}})".format
    scope.how_to_repeat = again(options if schedule is None else f"schedule={schedule!r}")
    try:
        return _apart(lambda: run_in(scope))
    except Exception as error:
        if not isinstance(policy, str) and schedule is None:
            with contextlib.suppress(TraceLimitError):
                scope.how_to_repeat = again(f"schedule={str(scope.schedule())!r}")
        notes = [note for note in getattr(error, "__notes__", ()) if not note.startswith("To repeat this order")]
        told = tell(scope.story.events, scope.story.notes)
        error.__notes__ = [*notes, *[told] * bool(told), f"To repeat this order: {scope.how_to_repeat}"]
        raise
    finally:
        if scope.uncontrolled:
            warnings.warn(not_controlled(scope.uncontrolled), stacklevel=2)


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
