"""Runs a job's requests on the scheduler as a server would: each in a thread, or each in a task of one loop."""

from __future__ import annotations

import asyncio
import contextlib
import sys
import threading
from collections.abc import Callable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..errors import DeadlockError, LimitError
from ..runtime.control import controlling
from ..runtime.limits import Limits
from ..runtime.scope import Scope
from ..runtime.threads.locks import wait_until
from ..search.trials import set_to_try, trial_of
from ..watch import adapters
from . import pools
from .answers import answer_to
from .copies import in_memory, sqlite
from .messages import NO_ANSWER, REQUEST, Answer, Job, Kept, Outcome, Refused, Sort
from .turns import AT_ONCE, Positions, Turns


def run(job: Job, kept: Kept, now: float) -> Outcome:
    """In a fork, which ends afterwards. The changes are those in its own memory."""
    server, turns, before = _Server(job, kept), Turns(), in_memory.contents()
    scope = Scope(turns, limits=Limits(seconds=job.seconds), is_trial=True)
    if job.order is not None:
        set_to_try(scope, job.order)
    scope.observe(positions := Positions(turns, job.pauses, server.start_second))
    server.positions, adapters.rewrites = positions, dict.fromkeys(job.locked, " FOR UPDATE")
    with contextlib.suppress(DeadlockError, LimitError), controlling(scope) as scheduler:
        scheduler.clock.origins["time"] = now + job.later_by - scheduler.clock.peek()
        server.serve()
    if isinstance(scope.error, LimitError):
        raise Refused(f"a run of its requests took over {job.seconds:.0f} s")
    trial = None if job.order is None else trial_of(scope, job.order, "ended", None, "")
    return Outcome(
        tuple(server.answers), positions.steps, in_memory.changes_since(before), trial, bool(sqlite.lock_errors)
    )


class _Server:
    positions: Positions

    def __init__(self, job: Job, kept: Kept) -> None:
        self.answers = [NO_ANSWER] * len(job.requests)
        self._job, self._kept = job, kept
        self._may_start = [True, job.order is not None or job.pauses == (AT_ONCE,)]
        self._wake_second: Callable[[], Any] = lambda: None

    def start_second(self) -> None:
        if not self._may_start[1]:
            self._may_start[1] = True
            self._wake_second()

    def serve(self) -> None:
        """The main thread is deep in the test's own calls, so it serves no request."""
        if self._job.requests[0].is_async:
            threads = [threading.Thread(target=lambda: asyncio.run(self._in_tasks()))]
        else:
            threads = [threading.Thread(target=self._in_a_thread, args=[who]) for who in range(len(self.answers))]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def _end(self, who: int, answer: Answer) -> None:
        self.answers[who] = answer
        if not self._may_start[1]:
            self.positions.active = 1
            self.start_second()

    def _in_a_thread(self, who: int) -> None:
        request = self._job.requests[who]
        if not self._may_start[who]:
            wait_until(lambda: self._may_start[who], lambda: self._may_start[who], "the other request", None)
        REQUEST.set(who)
        try:
            with sys.modules["django.db.transaction"].atomic() if self._job.is_atomic else contextlib.nullcontext():
                answer = request.send(request, self._kept)
            pools.end_sessions(who, answer.sort is Sort.SUCCESS)
        except Exception as error:
            answer = answer_to(error)
            pools.end_sessions(who, commits=False)
        self._end(who, answer)

    async def _in_tasks(self) -> None:
        loop, may_start = asyncio.get_running_loop(), asyncio.Event()
        self._wake_second = lambda: loop.call_soon_threadsafe(may_start.set)
        await asyncio.gather(*(self._in_a_task(who, may_start) for who in range(len(self.answers))))

    async def _in_a_task(self, who: int, may_start: asyncio.Event) -> None:
        request = self._job.requests[who]
        if not self._may_start[who]:
            await may_start.wait()
        REQUEST.set(who)
        try:
            answer = await request.send(request, self._kept)
            await pools.end_sessions_async(who, answer.sort is Sort.SUCCESS)
        except Exception as error:
            answer = answer_to(error)
            await pools.end_sessions_async(who, commits=False)
        self._end(who, answer)
