"""The front door: runs a graph under a policy, and searches a run's outcomes."""

from __future__ import annotations

import contextlib
import itertools
import operator
import os
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from . import policies
from .engine.request import Request, make_request
from .engine.run import Environment, Run
from .engine.store import Store
from .engine.trace import Trace
from .engine.waking import Traffic
from .errors import OpError, ScheduleError
from .governor import current_governor
from .graph import defaults, nest
from .graph.graph import Graph
from .policies.replay import Replay
from .policies.setting import Setting
from .program.schedule import Schedule

if TYPE_CHECKING:
    from .search.exploration import Exploration

Feeds = Mapping[Any, Any] | None
MAX_SECONDS, MAX_STATES = 30.0, 1_000_000  # a search's default limits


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
        governor = self._governor = current_governor()
        self.graph = graph or defaults.get_default_graph()
        self.policy = policy if policy is not None else governor.policy if governor else policies.DEFAULT
        self._policy_name, self._start_policy = policies.resolve(self.policy)
        self.seed = operator.index(seed if seed is not None else governor.seed if governor else fresh_seed())
        self.data_seed = operator.index(data_seed if data_seed is not None else governor.data_seed if governor else 0)
        self.last_trace: Trace | None = None
        self.index = next(governor.session_indices) if governor else 0
        # A session with its own seed runs alike inside a command and outside.
        self._run_indices = itertools.count(self.index << 32 if seed is None else 0)
        self._background_indices = itertools.count(1 << 31)
        self._fetch_fed = self._fetches_fed if fetch_fed is None else fetch_fed
        self._timeout = getattr(config, "operation_timeout_in_ms", 0) / 1000 or None
        self._environment = Environment(Store(self.data_seed), Traffic(max_concurrency), stall_timeout, backend)
        self._blocks = contextlib.ExitStack()

    @property
    def graph_def(self) -> Any:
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
        call = _Call(self, self._request(fetches, feed_dict), schedule, timeout)
        try:
            return call.succeeded(call.run.finish())
        except Exception as error:
            call.failed(error)
            raise

    async def run_async(
        self, fetches: Any, feed_dict: Feeds = None, *, schedule: str | None = None, timeout: float | None = None
    ) -> Any:
        """`run`, on the caller's asyncio or trio loop."""
        import anyio.lowlevel

        await anyio.lowlevel.checkpoint()
        call = _Call(self, self._request(fetches, feed_dict), schedule, timeout)
        try:
            return call.succeeded(await call.run.finish_async())
        except Exception as error:
            call.failed(error)
            raise

    def _run_in_background(self, op: Any) -> None:
        """For queue runners: they may wait for ever, and must not shift the seeds of the script's runs."""
        plan = self._request(op, None).plan
        setting = Setting(plan, self._unset(plan), self.seed, next(self._background_indices))
        trace = Trace(plan, setting.unset, self._policy_name, self.seed)
        Run(trace, [], self._start_policy(setting), self._environment._replace(stall_timeout=None), None).finish()

    def explore(
        self,
        fetches: Any,
        feed_dict: Feeds = None,
        *,
        max_seconds: float | None = MAX_SECONDS,
        max_states: int | None = MAX_STATES,
        reset: Callable[[], Any] | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> Exploration:
        """Every outcome that this run could have now. The session's state is left as it was.

        If ops change state outside the graph, it is run again for each order, and `reset` is called first.
        `progress` is called now and then with the number of states seen.
        """
        from .search.budget import Budget
        from .search.explore import explore

        budget = Budget(max_seconds, max_states, progress)
        return explore(self._request(fetches, feed_dict), self._environment, budget, reset)

    async def explore_async(
        self,
        fetches: Any,
        feed_dict: Feeds = None,
        *,
        max_seconds: float | None = MAX_SECONDS,
        max_states: int | None = MAX_STATES,
        reset: Callable[[], Any] | None = None,
    ) -> Exploration:
        """`explore`, with async ops on the caller's loop."""
        from .search.budget import Budget
        from .search.explore import explore_async

        budget = Budget(max_seconds, max_states, None)
        return await explore_async(self._request(fetches, feed_dict), self._environment, budget, reset)

    def _request(self, fetches: Any, feed_dict: Feeds) -> Request:
        if self._environment.traffic.closed:
            raise RuntimeError("Attempted to use a closed Session.")
        try:
            return make_request(self.graph, fetches, feed_dict, self._fetch_fed)
        except OpError as error:
            error.policy, error.seed = self._policy_name, self.seed
            raise

    def _unset(self, plan: Any) -> tuple[str, ...]:
        return self._environment.store.unset(plan.ref_variables) if plan.ref_variables else ()

    def as_default(self) -> contextlib.AbstractContextManager[Self]:
        return defaults.default_session(self)

    def close(self) -> None:
        """Runs that are still going raise CancelledError."""
        self._environment.traffic.close()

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


class _Call:
    """What `run` and `run_async` share: the start of a run, and its two endings."""

    __slots__ = ("replay", "request", "run", "session", "trace")

    def __init__(self, session: Session, request: Request, schedule: str | None, timeout: float | None) -> None:
        self.session, self.request = session, request
        setting = Setting(request.plan, session._unset(request.plan), session.seed, next(session._run_indices))
        imposed = session._governor.before_run(session, request, setting) if session._governor else None
        followed = imposed if schedule is None else Schedule.parse(schedule)
        self.replay = None if followed is None else Replay(followed, setting)
        name = session._policy_name if followed is None else "schedule"
        self.trace = Trace(request.plan, setting.unset, name, session.seed)
        ready = self.replay or session._start_policy(setting)
        limit = session._timeout if timeout is None else timeout
        self.run = Run(self.trace, request.feeds, ready, session._environment, limit)
        request.feeds.clear()  # so that they, too, are freed at their last use

    def succeeded(self, values: list[Any]) -> Any:
        if self.replay is not None:
            self.replay.check_followed()
        self._ended(values)
        return nest.pack(self.request.structure, values)

    def failed(self, error: Exception) -> None:
        trace = self.trace
        if isinstance(error, OpError):
            error.policy, error.seed = trace.policy, trace.seed
        if not isinstance(error, ScheduleError):
            again = f"Session(policy={trace.policy!r}, seed={trace.seed})"
            if self.replay is not None:
                again = f"session.run(..., schedule={str(self.replay.schedule)!r})"
            elif self.session._governor is not None:
                again = self.session._governor.how_to_repeat or again
            error.add_note(f"To repeat this order: {again}")
        self._ended(error)

    def _ended(self, result: list[Any] | Exception) -> None:
        session = self.session
        session.last_trace = self.trace
        if session._governor is not None:
            session._governor.after_run(session, self.request, self.trace, result)


def fresh_seed() -> int:
    return int.from_bytes(os.urandom(4)) >> 1
