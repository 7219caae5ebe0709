"""`multiprocessing.Pool`. `jobs.py` has the rules."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.sites import Site
from ..replacing import Patch, replaced
from . import jobs
from .beginning import caller_among_processes
from .calling import Caller, acting_as, caller, hidden, label_for
from .notes import Use


@dataclasses.dataclass
class _Submission:
    key: str
    site: Site | None
    order_matters: bool
    has_callbacks: bool
    sent: int = 0  # of its jobs
    taken: int = 0  # of its results, by an iterator

    def ends(self) -> list[tuple[str, str]]:
        return [("called back", self.key), *(("done", f"{self.key}.{number}") for number in range(self.sent))]


class _Sender:
    """It stands in for the function by which a pool's thread sends a task, and knows the pool's submissions."""

    def __init__(self, put: Any, identity: int) -> None:
        self._put, self.identity = put, identity
        self.submissions: dict[int, _Submission] = {}  # by the pool's own number for each

    def __call__(self, task: Any) -> None:
        if task is not None and caller() is not None and (submission := self.submissions.get(task[0])) is not None:
            number, place, function, *arguments = task
            submission.sent += 1
            facts = submission.key, self.identity, submission.order_matters, submission.has_callbacks
            job = jobs.Job(function, f"{submission.key}.{place}", *facts)
            jobs.send(job, arguments, submission.site)
            task = number, place, job, *arguments
        self._put(task)


def _sender_of(pool: Any) -> _Sender | None:
    sender = vars(pool).get("_quick_put") if caller() is not None else None
    return sender if isinstance(sender, _Sender) else None


def _of_its_pools(method: Any, ordered: Any) -> Any:
    """A pool of threads has the same methods, and so has one from before the scope."""

    @functools.wraps(method)
    def call(pool: Any, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        return (ordered if _sender_of(pool) else method)(pool, *arguments, **options)

    return call


def _submitting(method: Any, is_lazy: bool) -> Any:
    operation = jobs.as_one_operation(method)

    def submit(pool: Any, func: Any, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        found = caller()
        if method.__name__ != "apply_async" and arguments and not hasattr(arguments[0], "__len__"):
            if not is_lazy:  # as the pool would, but where it is seen
                arguments = list(arguments[0]), *arguments[1:]
            elif found is not None:
                found.group.scope.evidence.assume("what `imap` iterates over, in the pool's own thread, shares nothing")
        return operation(pool, func, *arguments, **options)

    return _of_its_pools(method, submit)


def _calling_back(callback: Any, submission: _Submission) -> Any:
    def call(result: Any) -> None:
        if (found := caller()) is None or not found.is_hidden:
            callback(result)
            return
        found.group.scope.will_call(callback)
        with acting_as(found, jobs.receiver_of(found, submission.key), may_pause=True):
            found.group.notes.comes_after(("callback", id(found.me)), *submission.ends())
            for observer in found.group.scope.step_observers:
                observer.first_call(callback, [result], {})
            callback(result)
            found.point("callback.done")
            found.group.notes.uses(jobs.results_of(submission.key), "done", Use.ADDS)
            found.group.notes.leads_to(("called back", submission.key))
            found.group.notes.leads_to(("callback", id(found.me)))

    return call


def _making_a_result(make: Any, unordered: type) -> Any:
    @functools.wraps(make)
    def making(result: Any, pool: Any, *arguments: Any, **options: Any) -> None:
        make(result, pool, *arguments, **options)
        if (found := caller()) is None or (sender := _sender_of(pool)) is None:
            return
        callbacks = [name for name in ("_callback", "_error_callback") if vars(result).get(name)]
        submission = _Submission(*jobs.submit(found, sender.identity), isinstance(result, unordered), bool(callbacks))
        sender.submissions[result._job] = vars(result)["_asyncgraph"] = submission
        for name in callbacks:
            setattr(result, name, _calling_back(getattr(result, name), submission))

    return making


def _asking(method: Any, may_wait: bool) -> Any:
    """A question races with the ends of the jobs. A wait that succeeds only follows them."""

    @functools.wraps(method)
    def ask(result: Any, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        found, submission = caller(), vars(result).get("_asyncgraph")
        if found is None or found.is_hidden or submission is None:
            return method(result, *arguments, **options)
        found.point(label_for(method.__name__))
        timeout = (arguments[0] if arguments else options.get("timeout")) if may_wait else 0
        if is_a_question := found.may_give_up(timeout):
            found.notes.uses(jobs.results_of(submission.key), "done", Use.READS)
        try:
            with hidden(found.me):
                return method(result, *arguments, **options)
        finally:
            _note_answer(found, result, submission, is_a_question)

    return ask


def _note_answer(found: Caller, result: Any, submission: _Submission, is_a_question: bool) -> None:
    if hasattr(result, "_items"):
        taken, submission.taken = submission.taken, result._index - len(result._items)
        has_come = submission.taken > taken or result._index == result._length
        key = found.shared.get(("ended as", submission.key, submission.taken))
        ends = [("done", key if submission.order_matters else f"{submission.key}.{submission.taken - 1}")]
    else:
        has_come, ends = result._event._flag, submission.ends()
    if has_come and not is_a_question:
        found.notes.comes_after(*ends)
    else:
        found.notes.uses(jobs.results_of(submission.key), "done", Use.READS)


def _follow_all_jobs(found: Caller, pool: Any) -> None:
    if (sender := _sender_of(pool)) is not None:
        found.notes.comes_after(*(end for each in sender.submissions.values() for end in each.ends()))


def patches(module: Any) -> list[Patch]:
    kind, iterator, result = module.Pool, module.IMapIterator, module.ApplyResult
    make, set_up_queues, terminate = kind.__init__, kind._setup_queues, kind._terminate_pool.__func__
    sentinels = kind._get_sentinels
    making_as_one, terminating_as_one = jobs.as_one_operation(make), jobs.as_one_operation(terminate)

    @functools.wraps(make)
    def making(pool: Any, *arguments: Any, **options: Any) -> None:
        is_ordered = not isinstance(pool, module.ThreadPool) and caller_among_processes() is not None
        (making_as_one if is_ordered else make)(pool, *arguments, **options)

    def setting_up_queues(pool: Any) -> None:
        set_up_queues(pool)
        if (found := caller()) is not None and found.is_hidden:
            pool._quick_put = _Sender(pool._quick_put, jobs.identity_of(pool._inqueue))

    def get_sentinels(pool: Any) -> Any:
        """The thread that tends the workers would spin for as long as a result is unread."""
        return [each for each in sentinels(pool) if not (_sender_of(pool) and each is pool._outqueue._reader)]

    def terminating(cls: type, *arguments: Any) -> None:
        (terminate if issubclass(cls, module.ThreadPool) else terminating_as_one)(cls, *arguments)

    next_result = _asking(iterator.next, may_wait=True)
    return [
        replaced(module, "worker", jobs.as_a_worker(module.worker)),
        replaced(kind, "__init__", making),
        replaced(kind, "_setup_queues", setting_up_queues),
        replaced(kind, "_get_sentinels", get_sentinels),
        replaced(kind, "_terminate_pool", classmethod(terminating)),
        replaced(kind, "close", _of_its_pools(kind.close, jobs.as_one_operation(kind.close))),
        replaced(kind, "terminate", _of_its_pools(kind.terminate, jobs.as_one_operation(kind.terminate))),
        replaced(kind, "join", _of_its_pools(kind.join, jobs.as_one_operation(kind.join, _follow_all_jobs))),
        *(
            replaced(kind, name, _submitting(getattr(kind, name), is_lazy=name.startswith("imap")))
            for name in ("apply_async", "_map_async", "imap", "imap_unordered")
        ),
        *(
            replaced(each, "__init__", _making_a_result(each.__init__, module.IMapUnorderedIterator))
            for each in (result, iterator)
        ),
        *(replaced(result, name, _asking(getattr(result, name), True)) for name in ("wait", "get")),
        *(replaced(result, name, _asking(getattr(result, name), False)) for name in ("ready", "successful")),
        *(replaced(iterator, name, next_result) for name in ("next", "__next__")),
    ]
