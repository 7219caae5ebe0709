"""What the two pools of processes share. Each job is an actor, whichever worker runs it.

A pool's own threads, and its workers between jobs, are hidden and go on as soon as they can. So only the jobs, and what
the program asks about them, make orders.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.sites import Site, user_site
from ...core.unpatched import getframe
from ...policies.waits import Actor
from ..threads.controlled import Hides, at_once
from .calling import Caller, acting_as, caller, hidden, label_for
from .notes import FREE_WORKERS, Kernel, Use


def pool_named(identity: Hashable) -> Kernel:
    return Kernel(("pool", identity), "the order of a pool's jobs")


def results_of(submission: str) -> Kernel:
    return Kernel(("results", submission), "the results of a pool's jobs")


class Job(NamedTuple):
    """It is sent to a worker in place of the function."""

    function: Callable[..., Any]
    key: str
    submission: str  # a `map` has a job for each chunk
    pool: Hashable
    order_matters: bool = False  # the program sees which of the submission's jobs ends first
    has_callbacks: bool = False  # which run in the order in which the pool's jobs end

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        if (found := caller()) is None or not found.is_hidden:
            return self.function(*arguments, **keywords)
        actors, me = found.group.scope.actors, found.me
        worker, job = found.scheduler.actor_of(me), Actor(self.key, "thread")
        job.noun, job.process, actors.known[me] = "job", worker.process, job
        shown = _innermost(self.function, arguments)
        for observer in found.group.scope.observers:
            observer.process_made(job, shown)
            observer.will_call(self.function)
        has_failed = True
        try:
            with hidden(me, Hides.NOTHING, is_prompt=False):
                found.scheduler.block(me, at_once, "")
                found.group.notes.job_begins(job)
                found.group.notes.comes_after(("sent", self.key))
                for observer in found.group.scope.step_observers:
                    observer.first_call(self.function, arguments, keywords)
                try:
                    result = self.function(*arguments, **keywords)
                    has_failed = False
                    return result
                finally:
                    self._end(Caller(found.group, me), job, has_failed)
        finally:
            actors.known[me] = worker

    def _end(self, found: Caller, job: Actor, has_failed: bool) -> None:
        found.point("job.done")
        notes, results = found.notes, results_of(self.submission)
        notes.uses(results, "done", Use.ADDS)
        notes.uses(pool_named(self.pool), FREE_WORKERS, Use.ADDS)
        if self.order_matters or has_failed:  # of several errors, the first is raised
            notes.uses(results, "order", Use.CHANGES)
        if self.has_callbacks:
            notes.uses(pool_named(self.pool), "callbacks", Use.CHANGES)
        found.shared["ended as", self.submission, found.shared.count(("ended jobs", self.submission))] = self.key
        notes.leads_to(("done", self.key))
        for observer in found.group.scope.observers:
            observer.actor_ends(job, "raises an error" if has_failed else "ends")


def _innermost(function: Any, arguments: Sequence[Any]) -> Any:
    """Both pools wrap the function of a `map` in one of their own."""
    if type(function) is functools.partial and getattr(function.func, "__name__", "") == "_process_chunk":
        return function.args[0]
    return arguments[0][0] if getattr(function, "__module__", "") == "multiprocessing.pool" else function


def submit(found: Caller, pool: Hashable) -> tuple[str, Site | None]:
    """The key of a new submission, and the user's line. Jobs start in the order in which they are submitted."""
    key = found.group.scope.actors.child_of(found.scheduler.current_actor(found.me), ".j", "thread").key
    found.group.notes.uses(pool_named(pool), "tail", Use.CHANGES)
    found.group.notes.leads_to(("submitted", key))
    return key, user_site(getframe(1))


def send(job: Job, arguments: Any, site: Site | None, first: Callable[[], Any] = lambda: None) -> Any:
    """A thread of the pool pickles the job some time after its submission. Returns what `first` does."""
    if (found := caller()) is None or not found.is_hidden:
        return first()
    sender = Actor(job.key + ".s", "thread")
    sender.noun, sender.label, sender.process = "the pool's", "sender", found.scheduler.actor_of(found.me).process
    with acting_as(found, sender):
        found.group.notes.comes_after(("submitted", job.submission))
        result = first()
        found.group.notes.copies((job.function, arguments), site)
        found.group.notes.leads_to(("sent", job.key))
    return result


def receiver_of(found: Caller, key: str) -> Actor:
    """Who gives the program a job's result."""
    receiver = Actor(key + ".r", "thread")
    receiver.noun, receiver.process = "callback", found.scheduler.actor_of(found.me).process
    return receiver


def as_one_operation(method: Any, then: Callable[[Caller, Any], None] | None = None) -> Any:
    """A method of a pool, which has one switch point and whose work is hidden. `then` is given the pool after it."""

    @functools.wraps(method)
    def call(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if (found := caller()) is None or found.is_hidden:
            return method(*arguments, **options)
        found.point(label_for(method.__name__.strip("_")))
        try:
            with hidden(found.me):
                return method(*arguments, **options)
        finally:
            if then is not None:
                then(found, arguments[0])

    return call


def as_a_worker(work: Any) -> Any:
    """Each pool gives its workers a queue of jobs first, and the initializer third."""

    @functools.wraps(work)
    def call(jobs: Any, results: Any, initializer: Any = None, *arguments: Any, **options: Any) -> Any:
        if (found := caller()) is None or found.group.is_root or found.me is not found.scheduler.first:
            return work(jobs, results, initializer, *arguments, **options)

        def initialize(*given: Any) -> None:
            found.me.hides = Hides.NOTHING
            if initializer is not None:
                found.group.scope.will_call(initializer)
                initializer(*given)
            found.point("worker.ready")
            found.notes.uses(pool_named(identity_of(jobs)), FREE_WORKERS, Use.ADDS)
            found.me.hides, found.me.is_idle_worker = Hides.EVERYTHING, True

        found.me.hides = Hides.EVERYTHING
        return work(jobs, results, initialize, *arguments, **options)

    return call


def identity_of(jobs: Any) -> int:
    """A pool is known in every process by the pipe of its jobs."""
    return os.fstat(jobs._reader.fileno()).st_ino
