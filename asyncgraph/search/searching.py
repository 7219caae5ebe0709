"""What a function's search and a graph's have in common: each tries its orders in this process."""

from __future__ import annotations

import abc
import asyncio
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from .. import policies
from ..core.equality import snapshot
from ..core.outcome import OBSERVED, UNRETRIEVED, Subject
from ..errors import InternalFailure, LimitError, ScheduleError
from ..runtime.clock import real_time
from ..runtime.control import awaited, parent_scope, within
from ..runtime.current import current_scope, is_asyncio
from ..runtime.limits import MAX_SECONDS, Limits
from ..runtime.scope import Scope, check_faults
from ..runtime.story import Story
from ..watch.patches import watching
from ..watch.watcher import Watcher
from .budget import Budget
from .exploration import Exploration, Partial, uncomparable
from .orders import Order, Trial, Trying
from .rerun import Reruns
from .trials import ending_of, set_to_try, trial_of

T = TypeVar("T")
Hook = Callable[[], Any] | None


class Search(abc.ABC):
    """Something to be searched. Its methods that return `Trying` are given to `play` or `play_async`."""

    explains = True  # it names the races behind the outcomes
    _longest = 1.0  # seconds that a trial may take even when the budget is spent

    def __init__(self, reset: Hook, observe: Hook, faults: str | Iterable[str]) -> None:
        self.base = Order(watches_failures=observe is not None, faults=check_faults(faults))
        self.reset = reset
        self.observe = observe
        self._budget = Budget(None, None, None)

    @abc.abstractmethod
    async def _run(self, scope: Scope) -> dict[Subject, Any]:
        """Run it once, and return the facts of its outcome."""

    @abc.abstractmethod
    def play(self, trying: Trying[T]) -> T: ...

    @abc.abstractmethod
    def explore(
        self, budget: Budget, sample: int | None = None, is_enough: Callable[[Exploration], bool] | None = None
    ) -> Trying[Exploration]: ...

    def _left_by_failure(self) -> dict[Subject, Any]:
        return {}

    def _awaits(self) -> bool:
        return True

    def _entry_points(self) -> list[Any]:
        return []

    async def play_async(self, trying: Trying[T]) -> T:
        async def play() -> T:
            trials: Any = None
            while True:
                try:
                    orders = trying.send(trials)
                except StopIteration as end:
                    return cast("T", end.value)
                trials = [await self._try(order) for order in orders]

        if not self._awaits():
            return await play()
        with watching:
            return cast("T", await (within(parent_scope(), play) if is_asyncio() else play()))

    def _scope(self, order: Order) -> Scope:
        left, outer = self._budget.seconds_left(), current_scope()
        seconds = MAX_SECONDS if left is None else max(min(left, MAX_SECONDS), self._longest)
        scope = Scope(
            policies.DEFAULT, 0, outer.data_seed if outer else 0, limits=Limits(seconds=seconds), is_trial=True
        )
        set_to_try(scope, order, *self._entry_points(), is_watched=self._awaits())
        if (watcher := scope.find(Watcher)) is not None:
            watcher.outcome_is_everything = self.observe is not None
        return scope

    async def _try(self, order: Order) -> Trial:
        if self.reset is not None:
            await awaited(self.reset())
        scope, started = self._scope(order), real_time()
        try:
            facts, error = await self._run(scope), None
        except (ScheduleError, InternalFailure):
            raise
        except Exception as raised:
            facts, error = self._left_by_failure(), raised
        except asyncio.CancelledError as raised:
            if not is_asyncio() or cast("Any", asyncio.current_task()).cancelling():
                raise
            facts, error = self._left_by_failure(), cast("Exception", raised)  # the program's own
        if not isinstance(error, LimitError):
            self._longest = max(self._longest, 3 * (real_time() - started))
        facts, opaque = snapshot(facts)
        if self.observe is not None:
            facts[OBSERVED], more = snapshot(await awaited(self.observe()))
            opaque += more
        return self._trial(scope, order, Partial(facts, (), error), opaque)

    def _trial(self, scope: Scope, order: Order, partial: Partial, opaque: list[str]) -> Trial:
        story = scope.find(Story)
        ending = "" if partial.error is None else ending_of(partial.error)
        if story is not None and story.errors:
            partial.facts[UNRETRIEVED] = sorted(story.errors)
            ending = ending or next(iter(story.errors.values()))
        has_order = scope.choices or scope.actors.has_threads or getattr(scope.order, "choices", True)
        doubts = [uncomparable(opaque)] if opaque and has_order else []
        return trial_of(scope, order, partial.key(), partial, ending, doubts)


def when_new(
    result: Callable[[Reruns], Exploration], is_enough: Callable[[Exploration], bool] | None
) -> Callable[[Reruns], bool] | None:
    """Asks `is_enough` only when there is a new outcome."""
    counts = {0}

    def ask(reruns: Reruns) -> bool:
        is_new = len(reruns.found) not in counts
        counts.add(len(reruns.found))
        return is_new and is_enough is not None and is_enough(result(reruns))

    return None if is_enough is None else ask
