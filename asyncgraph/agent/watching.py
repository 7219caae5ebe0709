"""Tells asyncgraph of each distinct way in which the script runs a session, and does as it answers."""

import contextlib
import functools
import importlib
import itertools
import os
import threading
from multiprocessing.connection import Connection
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence, Set, Tuple

from . import wire
from .graphs import add_copy, news_of, number_of, user_lines, watch_graphs
from .hosting import Ending, ScriptProcess
from .measure import measure, summary_of
from .ordering import Ordering

Feeds = Dict[str, Any]


class _Call:
    """One line's runs of one set of fetches and feeds, with one value for each flag."""

    def __init__(self, number: int, session: Any, fields: wire.Message) -> None:
        self.number = number
        self.session = session
        self.fields = fields
        self.count = 0
        self.ask_at = 1  # the count at which asyncgraph wants to hear of it again
        self.fetches: Optional[List[str]] = None  # of an ordered copy
        self.reported: Optional[List[Tuple[str, str]]] = (
            None  # the variables to report with its results, if those are wanted
        )
        self.feeds: Callable[[], Feeds] = dict  # its latest
        self.inputs: Feeds = {}  # taken from queues for a measurement, and owed to the real run


class _Request:
    """What a way into TensorFlow asks for, by name."""

    def __init__(
        self, fetches: Sequence[str], targets: Sequence[str], feeds: Sequence[str], flags: Sequence[Any]
    ) -> None:
        self.fields: wire.Message = {"fetches": [*fetches, *targets], "values": len(fetches), "feeds": list(feeds)}
        self.flags = flags  # where its boolean feeds are among the values, each with its name
        self.calls: Dict[Any, _Call] = {}


class Watcher:
    def __init__(self, tf: Any, line: Connection, job: wire.Message, process: ScriptProcess) -> None:
        self.doubts: Set[str] = set()
        self._tf = tf
        self._line = line
        self._job = job
        self._process = process
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._local = threading.local()
        self._calls: List[_Call] = []
        self._total = 0
        self._limit = job["max_runs"] or float("inf")
        self._sessions = itertools.count()
        self._ordering = Ordering()
        self._base = tf.Session.__mro__[1]
        self._watch_runs()
        self._watch_callables()
        self._watch_hooks()
        watch_graphs(tf)
        self._ordering.install()

    def _patch(self, owner: Any, name: str) -> Callable[[Any], None]:
        """The decorated function takes the original first."""

        def decorate(function: Any) -> None:
            original = getattr(owner, name)
            setattr(owner, name, functools.wraps(original)(lambda *given, **named: function(original, *given, **named)))

        return decorate

    def _is_flag(self, tensor: Any) -> bool:
        return bool(tensor.dtype.base_dtype == self._tf.bool and not tensor.shape.ndims)

    def _watch_runs(self) -> None:
        original, local = self._base._do_run, self._local

        def do_run(session: Any, handle: Any, targets: Any, fetches: Any, feeds: Any, *options: Any) -> Any:
            if "is_own" in vars(local):
                return original(session, handle, targets, fetches, feeds, *options)
            requests = vars(session).setdefault("_asyncgraph", {})
            key = (*map(id, targets), *map(id, fetches), *feeds)
            request = requests.get(key) if handle is None else None
            if request is None:
                tensors = [getattr(each, "deref", lambda each=each: each)() for each in feeds]
                flags = [(each, tensor.name) for each, tensor in zip(feeds, tensors) if self._is_flag(tensor)]
                request = _Request(
                    [each.name for each in fetches],
                    [each.name for each in targets],
                    [each.name for each in tensors],
                    flags,
                )
                request.fields["logged"] = self._logged(session.graph, request.fields["fetches"])
                if handle is None:
                    requests[key] = request
                else:
                    self._widen(request, requests[handle])
            call = self._note(session, request, feeds, lambda: dict(zip(request.fields["feeds"], feeds.values())))
            if call is None:
                return original(session, handle, targets, fetches, feeds, *options)
            return self._carry_out(call, lambda: original(session, handle, targets, fetches, feeds, *options))

        self._base._do_run = do_run

        @self._patch(self._base, "partial_run_setup")
        def _(set_up: Any, session: Any, fetches: Any, feeds: Any = None) -> Any:
            handle, fed = set_up(session, fetches, feeds), self._names(session.graph, feeds or [])
            state = {"fetches": self._names(session.graph, fetches), "left": set(fed), "fetched": [], "after": {}}
            vars(session).setdefault("_asyncgraph", {})[handle] = state
            return handle

    def _widen(self, request: _Request, partial: Any) -> None:
        """The parts of a partial run are one run, in which a later feed comes after the earlier fetches."""
        fields = request.fields
        partial["after"].update({name: list(partial["fetched"]) for name in fields["feeds"]})
        partial["left"] -= set(fields["feeds"])
        partial["fetched"] += fields["fetches"]
        fetches = list(partial["fetched"]) if partial["left"] else partial["fetches"]
        fields.update(fetches=fetches, feeds=list(partial["after"]), after=dict(partial["after"]), logged=[])

    def _watch_callables(self) -> None:
        @self._patch(self._base, "make_callable")
        def _(make: Any, session: Any, fetches: Any, feed_list: Any = None, accept_options: bool = False) -> Any:
            made = make(session, fetches, feed_list, accept_options)
            return made if feed_list else lambda *given, **named: session.run(fetches, None, *given, **named)

        if not hasattr(self._base, "_make_callable_from_options"):
            return

        @self._patch(self._base, "_make_callable_from_options")
        def _(make: Any, session: Any, options: Any) -> Any:
            made, graph = make(session, options), session.graph
            fetches, feeds = ([n if ":" in n else n + ":0" for n in names] for names in (options.fetch, options.feed))
            flags = [(place, name) for place, name in enumerate(feeds) if self._is_flag(graph.get_tensor_by_name(name))]
            made._asyncgraph = request = _Request(fetches, options.target, feeds, flags)
            request.fields["joined"] = {each.to_tensor: each.from_tensor for each in options.tensor_connection}
            return made

        @self._patch(self._base._Callable, "__call__")
        def _(run: Any, made: Any, *values: Any, **options: Any) -> Any:
            request = made._asyncgraph
            call = self._note(made._session, request, values, lambda: dict(zip(request.fields["feeds"], values)))
            return (
                run(made, *values, **options)
                if call is None
                else self._carry_out(call, lambda: run(made, *values, **options))
            )

    def _watch_hooks(self) -> None:
        hooked = importlib.import_module("tensorflow.python.training.monitored_session")._HookedSession

        @self._patch(hooked, "_call_hook_before_run")
        def _(gather: Any, session: Any, context: Any, fetches: Any, *rest: Any) -> Any:
            self._local.by_hook = fetches
            return gather(session, context, fetches, *rest)

    def _names(self, graph: Any, structure: Any) -> List[str]:
        names, pending = [], [structure]
        for item in pending:
            if isinstance(item, (dict, list, tuple)):
                pending += item.values() if isinstance(item, dict) else item
            elif item is not None:
                with contextlib.suppress(TypeError, ValueError, KeyError):
                    names.append(graph.as_graph_element(item).name)
        return names

    def _logged(self, graph: Any, fetches: List[str]) -> List[int]:
        """The fetches that only TensorFlow's own hooks make. They allow for a value that is one step behind."""
        by_hook = vars(self._local).pop("by_hook", {})
        stock = [hook for hook in by_hook if type(hook).__module__.startswith(("tensorflow", "tf_keras"))]
        names = set(self._names(graph, [by_hook[hook] for hook in stock]))
        names -= set(self._names(graph, [each for hook, each in by_hook.items() if hook not in stock]))
        return [place for place, name in enumerate(fetches) if name in names]

    def _note(self, session: Any, request: _Request, values: Any, feeds: Callable[[], Feeds]) -> Optional[_Call]:
        """None if the run can go ahead as it is."""
        if os.getpid() != self._pid:
            open(self._job["unseen"], "w").close()
            return None
        site = user_lines(1)
        key = (
            (site, *[bool(values[place]) for place, _ in request.flags if values[place].size == 1])
            if request.flags
            else site
        )
        with self._lock:
            if site and self._total >= self._limit:
                self._process.stop()
            self._total += bool(site)
            call = request.calls.get(key)
            if call is None:
                truths = {name: bool(values[place]) for place, name in request.flags if values[place].size == 1}
                call = request.calls[key] = _Call(
                    len(self._calls), session, dict(request.fields, site=site, truths=truths)
                )
                self._calls.append(call)
            call.count, call.feeds = call.count + 1, feeds
            if call.count == call.ask_at:
                self._tell_of(call)
            if self._ordering.has_parties:
                for other in self._ordering.unordered_with(call):
                    if isinstance(other, _Call) and other.session is session:
                        self._ask(call, "pair", first=other.number, second=call.number)
        return None if call.fetches is None and call.reported is None and not call.inputs else call

    def _tell_of(self, call: _Call) -> None:
        session = call.session
        index = vars(session).setdefault("_asyncgraph_index", None)
        if index is None:
            index = session._asyncgraph_index = next(self._sessions)
        news = news_of(self._tf, session.graph) if call.count == 1 else None
        place = {
            "call": call.number,
            "count": call.count,
            "total": self._total,
            "session": index,
            "graph": number_of(session.graph),
        }
        answer = self._ask(
            call,
            "call",
            news=news,
            is_main=threading.current_thread() is threading.main_thread(),
            **place,
            **call.fields,
        )
        if answer["copy"]:
            add_copy(self._tf, session.graph, answer["copy"])
        call.ask_at, call.fetches, call.reported = answer["ask_at"], answer["fetches"], answer["reported"]

    def _ask(self, asker: _Call, kind: str, **fields: Any) -> wire.Message:
        wire.send(self._line, kind, **fields)
        while True:
            answer = wire.receive(self._line)
            if answer["kind"] != "measure":
                return answer
            with self._own_runs():
                feeds = {name: self._calls[number].feeds()[source] for name, number, source in answer["feeds"]}
                wire.send(
                    self._line,
                    "measured",
                    **measure(self._tf, asker.session, answer, feeds, asker.feeds(), asker.inputs),
                )

    @contextlib.contextmanager
    def _own_runs(self) -> Iterator[None]:
        self._local.is_own = True
        try:
            yield
        finally:
            del self._local.is_own

    def _carry_out(self, call: _Call, as_asked: Callable[[], Any]) -> Any:
        inputs, call.inputs, session = call.inputs, {}, call.session
        feeds = dict(call.feeds(), **inputs)
        with self._own_runs():
            try:
                if call.fetches is None and not inputs:
                    values = as_asked()
                else:
                    values = session.run(call.fetches or call.fields["fetches"], feeds)[: call.fields["values"]]
            except self._tf.errors.OpError as error:
                self._report(call, {"the run's error": type(error).__name__})
                raise
            if call.reported is not None:
                facts = dict(zip(call.fields["fetches"], values))
                with contextlib.suppress(self._tf.errors.FailedPreconditionError):
                    facts.update(session.run({f"variable {name}": read for name, read in call.reported}))
                self._report(call, facts)
        return values

    def _report(self, call: _Call, facts: Dict[str, Any]) -> None:
        if call.reported is not None:
            with self._lock:
                wire.send(
                    self._line,
                    "result",
                    call=call.number,
                    facts=[[name, *summary_of(value)] for name, value in facts.items()],
                )

    def say_goodbye(self, ending: Ending) -> None:
        if self._tf.executing_eagerly():
            self.doubts.add("the script turns on eager execution, whose ops are not seen")
        self._lock.acquire(timeout=1)  # kept, so that the threads that are left make no more calls
        with contextlib.suppress(OSError):
            wire.send(
                self._line,
                "end",
                ending=list(ending),
                counts=[call.count for call in self._calls],
                doubts=sorted(self.doubts),
            )
