"""The front door: runs a graph under a policy, and searches a run's outcomes."""

from __future__ import annotations

import contextlib
import itertools
import operator
import os
from collections.abc import Callable, Iterable, Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from .. import policies
from ..core import nest
from ..core.schedule import parse_schedule
from ..errors import OpError, ScheduleError, TraceLimitError
from ..policies.setting import Setting, fresh_seed
from ..runtime.current import UNSEEN_RUNS, scope_for_graphs
from ..search.budget import SEARCH_SECONDS, SEARCH_STATES, Budget
from .executor.call import Call
from .executor.request import Request, make_request
from .executor.run import Environment
from .executor.signals import SessionRuns
from .executor.store import Store
from .executor.trace import Trace
from .graph import defaults
from .graph.graph import Graph

if TYPE_CHECKING:
    from ..runtime.scope import Scope  # it imports asyncio, which a plain run does without
    from ..search.exploration import Exploration

Feeds = Mapping[Any, Any] | None


class Session:
    """Holds the variables and queues of a graph, and runs parts of it. Threads and tasks may share one.

    `policy` picks the order, and `seed` repeats it. `data_seed` seeds the random ops. `max_concurrency`
    bounds the async and threaded ops in flight. `backend` is the event loop that `run` starts for them.
    """

    _fetches_fed = False

    def __init__(
        self,
        target: str = "",
        graph: Graph | None = None,
        config: Any = None,
        *,
        policy: Any = None,
        seed: int | None = None,
        data_seed: int | None = None,
        max_concurrency: int | None = None,
        stall_timeout: float | None = 5.0,
        fetch_fed: bool | None = None,
        backend: str | None = None,
    ) -> None:
        if not isinstance(target, str) or target:
            raise ValueError(f"There are no remote targets, so {target!r} is no use. Did you mean graph= or policy=?")
        if max_concurrency is not None and max_concurrency < 1:
            raise ValueError(f"max_concurrency must be 1 or more, or None; got {max_concurrency}.")
        if backend not in (None, "asyncio", "trio"):
            raise ValueError(f"backend must be 'asyncio' or 'trio', not {backend!r}.")
        scope = scope_for_graphs()
        self.graph = graph or defaults.get_default_graph()
        if scope is None and UNSEEN_RUNS in os.environ:
            with contextlib.suppress(OSError):
                open(os.environ[UNSEEN_RUNS], "w").close()
        self._chosen = policy, seed
        self._join(scope)
        self.data_seed = operator.index(data_seed if data_seed is not None else scope.data_seed if scope else 0)
        self.last_trace: Trace | None = None
        self._fetch_fed = self._fetches_fed if fetch_fed is None else fetch_fed
        self._timeout = getattr(config, "operation_timeout_in_ms", 0) / 1000 or None
        self._environment = Environment(Store(self.data_seed), SessionRuns(max_concurrency), stall_timeout, backend)
        self._blocks = contextlib.ExitStack()

    def _join(self, scope: Scope | None) -> None:
        """Take the scope's policy and seed, where the session has none of its own. It may outlive many scopes."""
        policy, seed = self._chosen
        self._scope = scope
        self.policy = policy if policy is not None else scope.policy if scope else policies.DEFAULT
        self._policy = policies.resolve(self.policy)
        self.seed = operator.index(seed if seed is not None else scope.seed if scope else fresh_seed())
        self.index = next(scope.session_indices) if scope else 0
        if seed is None or not hasattr(self, "_run_indices"):  # with its own seed it runs alike in any scope
            self._run_indices = itertools.count(self.index << 32 if seed is None else 0)
            self._background_indices = itertools.count(1 << 31)

    @property
    def graph_def(self) -> Any:
        """The graph, as a GraphDef."""
        return self.graph.as_graph_def()

    def run(
        self,
        fetches: Any,
        feed_dict: Feeds = None,
        options: Any = None,
        run_metadata: Any = None,
        *,
        schedule: str | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Run the ancestors of `fetches`, and return their values in the same nesting."""
        if options is not None and timeout is None:
            timeout = options.timeout_in_ms / 1000 or None
        request = self._request(fetches, feed_dict)
        call = self._begin(request, schedule, timeout, False)
        try:
            return self._end(request, call, call.finish())
        except Exception as error:
            self._fail(request, call, error)
            raise

    async def run_async(
        self, fetches: Any, feed_dict: Feeds = None, *, schedule: str | None = None, timeout: float | None = None
    ) -> Any:
        """`run`, on the caller's asyncio or trio loop."""
        import anyio.lowlevel

        await anyio.lowlevel.checkpoint()
        request = self._request(fetches, feed_dict)
        call = self._begin(request, schedule, timeout, True)
        try:
            return self._end(request, call, await call.finish_async())
        except Exception as error:
            self._fail(request, call, error)
            raise

    def _begin(self, request: Request, schedule: str | None, timeout: float | None, is_async: bool) -> Call:
        if (scope := scope_for_graphs()) is not self._scope:
            self._join(scope)
        setting = Setting(request.plan, self._unset(request.plan), self.seed, next(self._run_indices))
        limit = self._timeout if timeout is None else timeout
        call = Call(request, setting, self._policy, self._environment, limit, scope, is_async)
        imposed = None
        for observer in scope.run_observers() if scope else ():
            imposed = observer.before_run(self, request, call.trace.setting) or imposed
        if (followed := imposed if schedule is None else parse_schedule(schedule)) is not None:
            call.follow(followed)
        return call

    def _end(self, request: Request, call: Call, values: list[Any]) -> Any:
        self.last_trace = call.trace
        for observer in self._scope.run_observers() if self._scope else ():
            observer.after_run(self, request, call.trace, values)
        return nest.pack(request.structure, values)

    def _fail(self, request: Request, call: Call, error: Exception) -> None:
        trace = self.last_trace = call.trace
        if isinstance(error, OpError):
            error.policy, error.seed = trace.policy, trace.seed
        if not isinstance(error, ScheduleError) and not (self._scope and self._scope.is_trial):
            again = f"Session(policy={trace.policy!r}, seed={trace.seed})"
            if not isinstance(self.policy, str):  # its name makes no such policy again
                with contextlib.suppress(TraceLimitError):
                    again = f"session.run(..., schedule={trace.schedule!r})"
            if call.followed is not None:
                again = f"session.run(..., schedule={str(call.followed)!r})"
            elif self._scope is not None:
                again = self._scope.how_to_repeat or again
            error.add_note(f"To repeat this order: {again}")
        for observer in self._scope.run_observers() if self._scope else ():
            observer.after_run(self, request, trace, error)

    def _run_in_background(self, op: Any) -> None:
        """For queue runners: they may wait for ever, and must not shift the seeds of the script's runs."""
        request = self._request(op, None)
        setting = Setting(request.plan, self._unset(request.plan), self.seed, next(self._background_indices))
        environment = self._environment._replace(stall_timeout=None)
        scope = scope_for_graphs()
        for observer in scope.run_observers() if scope else ():
            observer.background_run(self, request)
        Call(request, setting, self._policy, environment, None, scope, False).finish()

    def explore(
        self,
        fetches: Any,
        feed_dict: Feeds = None,
        *,
        max_seconds: float | None = SEARCH_SECONDS,
        max_states: int | None = SEARCH_STATES,
        reset: Callable[[], Any] | None = None,
        progress: Callable[[int], None] | None = None,
        observe: Callable[[], Any] | None = None,
        faults: str | Iterable[str] = (),
    ) -> Exploration:
        """Every outcome that this run could have now. The session's state is left as it was.

        If it has Python ops that await or change outside state, it is run again for each order. `reset` is called
        before each, and what `observe` returns after each is part of the outcome; both may be async. `progress` is
        called now and then with the number of states seen.
        """
        from .search.graphs import GraphSearch

        search = GraphSearch(self._request(fetches, feed_dict), self._environment, reset, observe, faults)
        return search.play(search.explore(Budget(max_seconds, max_states, progress)))

    async def explore_async(
        self,
        fetches: Any,
        feed_dict: Feeds = None,
        *,
        max_seconds: float | None = SEARCH_SECONDS,
        max_states: int | None = SEARCH_STATES,
        reset: Callable[[], Any] | None = None,
        observe: Callable[[], Any] | None = None,
        faults: str | Iterable[str] = (),
    ) -> Exploration:
        """`explore`, with async ops on the caller's loop."""
        from .search.graphs import GraphSearch

        search = GraphSearch(self._request(fetches, feed_dict), self._environment, reset, observe, faults)
        return await search.play_async(search.explore(Budget(max_seconds, max_states, None)))

    def _request(self, fetches: Any, feed_dict: Feeds) -> Request:
        if self._environment.runs.closed:
            raise RuntimeError("Attempted to use a closed Session.")
        try:
            return make_request(self.graph, fetches, feed_dict, self._fetch_fed)
        except OpError as error:
            error.policy, error.seed = self._policy[0], self.seed
            raise

    def _unset(self, plan: Any) -> tuple[str, ...]:
        return self._environment.store.unset(plan.ref_variables) if plan.ref_variables else ()

    def as_default(self) -> contextlib.AbstractContextManager[Self]:
        """Make this the session that `eval` and `run` use, for a `with` block."""
        return defaults.default_session(self)

    def close(self) -> None:
        """Runs that are still going raise CancelledError."""
        self._environment.runs.close()

    def __enter__(self) -> Self:
        self._blocks.enter_context(self.graph.as_default())
        self._blocks.enter_context(self.as_default())
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._blocks.close()
        self.close()


class InteractiveSession(Session):
    """A session that is the default one from when it is made until it is closed."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None, **options: Any) -> None:
        super().__init__(target, graph, config, **options)
        defaults.interactive_sessions.append(self)
        self._sets_graph = graph is not None
        if self._sets_graph:
            defaults.interactive_graphs.append(self.graph)

    def close(self) -> None:
        super().close()
        if self in defaults.interactive_sessions:
            defaults.interactive_sessions.remove(self)
            if self._sets_graph:
                defaults.interactive_graphs.remove(self.graph)
