"""`concurrent.futures.ProcessPoolExecutor`. `jobs.py` has the rules, and its futures are like a thread's."""

from __future__ import annotations

import functools
import weakref
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.sites import Site
from ..replacing import Patch, replaced
from ..threads.lifecycle import note_submitted
from . import jobs
from .beginning import caller_among_processes
from .calling import Caller, acting_as, caller
from .notes import Use

_submitted: weakref.WeakKeyDictionary[Any, tuple[int, list[str]]] = weakref.WeakKeyDictionary()  # each pool's jobs


def _show_its_changes(future: Any, job: jobs.Job, arguments: Any, site: Site | None) -> None:
    """The pool's hidden thread changes the future, which the program may ask about."""
    kind, reference = type(future), weakref.ref(future)

    def call(name: str, *given: Any) -> Any:
        method = getattr(kind, name)
        vars(reference()).pop(name, None)  # which may hold the job's arguments
        if (found := caller()) is not None:
            found.group.scope.will_call(method)
        return method(reference(), *given)

    def finish(name: str, value: Any) -> None:
        if (found := caller()) is None or not found.is_hidden:
            call(name, value)
            return
        notes, has_callbacks = found.group.notes, bool(vars(reference()).get("_done_callbacks"))
        with acting_as(found, jobs.receiver_of(found, job.key), may_pause=has_callbacks):
            notes.comes_after(("sent", job.key), ("done", job.key))
            if has_callbacks:  # one thread runs them all, in the order in which the jobs end
                notes.uses(jobs.pool_named(job.pool), "callbacks", Use.CHANGES)
            call(name, value)
            notes.leads_to(("received", job.key))

    start = functools.partial(call, "set_running_or_notify_cancel")
    future.set_running_or_notify_cancel = functools.partial(jobs.send, job, arguments, site, start)
    for name in ("set_result", "set_exception"):
        setattr(future, name, functools.partial(finish, name))


def _follow_all_jobs(found: Caller, pool: Any) -> None:
    found.notes.comes_after(*(("received", key) for key in _submitted.get(pool, (0, []))[1]))


def patches(module: Any) -> list[Patch]:
    kind, make_item, make = module.ProcessPoolExecutor, module._WorkItem.__init__, module.ProcessPoolExecutor.__init__
    making_as_one = jobs.as_one_operation(make)

    @functools.wraps(make)
    def making(pool: Any, *arguments: Any, **options: Any) -> None:
        if caller_among_processes() is None:
            make(pool, *arguments, **options)
            return
        making_as_one(pool, *arguments, **options)
        _submitted[pool] = jobs.identity_of(pool._call_queue), []

    def submit(pool: Any, /, *arguments: Any, **keywords: Any) -> Any:
        found = caller()
        assert found is not None
        found.me.submits_to = _submitted[pool]
        try:
            return real_submit(pool, *arguments, **keywords)
        finally:
            found.me.submits_to = None

    def making_an_item(item: Any, future: Any, function: Any, arguments: Any, keywords: Any) -> None:
        if (found := caller()) is not None and found.me.submits_to is not None:
            pool, keys = found.me.submits_to
            key, site = jobs.submit(found, pool)
            function = jobs.Job(function, key, key, pool)
            keys.append(key)
            note_submitted(future)
            _show_its_changes(future, function, (arguments, keywords), site)
        make_item(item, future, function, arguments, keywords)

    def of_ours(method: Any, ordered: Any) -> Any:
        @functools.wraps(method)
        def call(pool: Any, /, *arguments: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            return (ordered if caller() is not None and pool in _submitted else method)(pool, *arguments, **keywords)

        return call

    real_submit = kind.submit
    return [
        replaced(module, "_process_worker", jobs.as_a_worker(module._process_worker)),
        replaced(module._WorkItem, "__init__", making_an_item),
        replaced(kind, "__init__", making),
        replaced(kind, "submit", of_ours(real_submit, jobs.as_one_operation(submit))),
        replaced(kind, "shutdown", of_ours(kind.shutdown, jobs.as_one_operation(kind.shutdown, _follow_all_jobs))),
    ]
