"""asyncgraph's side of the agent, which runs a script on real TensorFlow in another interpreter."""

from __future__ import annotations

import base64
import contextlib
import copy
import dataclasses
import importlib.util
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, Protocol

from ... import agent
from ...agent import wire
from ...agent.hosting import Ending
from ...core.sites import Site, nested
from ...dataflow.analysis.collector import collector_paused
from ...dataflow.analysis.flow import Flow
from ...dataflow.check.hazards import Known
from ...dataflow.graph.graph import Graph
from ...dataflow.graph.messages import GraphDef
from ...dataflow.graph.ops import Operation
from ...dataflow.graph.records import Kind
from ...errors import AgentError, MissingExtraError
from .library import Library
from .loading import split_name

_LAST_WORDS_SECONDS = 3.0


class LiveGraph:
    """One of TensorFlow's graphs: as it was sent, and as loaded for analysis."""

    def __init__(self, graph_def: Any, unseeded: int | None, sites: Mapping[str, Site | None]) -> None:
        self.graph_def = graph_def
        self.unseeded = unseeded
        self.prefixes: set[str] = set()  # of the ordered copies that have been added to it
        self._library = Library(graph_def, unseeded)
        self.graph = Graph()
        self._load(graph_def.node, sites)

    def extend(self, node_defs: Sequence[Any], sites: Mapping[str, Site | None]) -> None:
        self.graph_def.node.extend(node_defs)
        self._load(node_defs, sites)

    def _load(self, node_defs: Sequence[Any], sites: Mapping[str, Site | None]) -> None:
        with collector_paused():
            self._library.load(node_defs, (), self.graph)
        for node in node_defs:
            self.graph.get_operation_by_name(node.name).site = sites.get(node.name)

    def variant(self, graph_def: Any) -> LiveGraph:
        return LiveGraph(graph_def, self.unseeded, {op.name: op.site for op in self.graph.get_operations()})

    def flow(self, fetches: Iterable[str], feeds: Iterable[str]) -> Flow:
        return Flow(
            self.graph, list(map(self.graph.as_graph_element, fetches)), list(map(self.graph.get_tensor_by_name, feeds))
        )

    def read_of(self, maker: Operation) -> str | None:
        """The tensor that gives a variable's value and runs nothing else."""
        name = maker.name + ("" if maker.record.creates is Kind.REF_VARIABLE else "/Read/ReadVariableOp")
        return name + ":0" if name in self.graph._ops else None


@dataclasses.dataclass(eq=False)
class LiveCall:
    """One line's runs of one set of fetches and feeds. The last three fields are the answer to the agent."""

    number: int
    session: int
    graph_key: int
    live: LiveGraph
    flow: Flow
    known: Known
    site: Site | None  # None if only a library's thread makes it
    is_rewired: bool  # its flow is of a variant of the graph, so no order can be imposed on it
    is_on_main_thread: bool
    count: int = 0
    total: int = 0  # of the script's calls, when the agent last told of this one
    ask_at: int = 0
    copy: wire.Message | None = None
    fetches: list[str] | None = None
    reported: list[tuple[str, str]] | None = None


class Listener(Protocol):
    def live_call(self, call: LiveCall) -> None: ...

    def live_pair(self, first: LiveCall, second: LiveCall) -> None:
        """Two calls from different threads, which nothing orders."""

    def live_result(self, call: LiveCall, facts: list[list[str]]) -> None: ...


class Agent:
    """The other interpreter. It imports TensorFlow once, and may then fork for each script."""

    def __init__(self, python: str | None) -> None:
        if python is None and importlib.util.find_spec("tensorflow") is None:
            raise MissingExtraError.needed("--tensorflow", "tensorflow")
        self._python = python or sys.executable
        self._control, theirs = Pipe()
        try:
            entry = os.path.join(os.path.dirname(agent.__file__), "__main__.py")
            self._process = subprocess.Popen([self._python, entry, str(theirs.fileno())], pass_fds=[theirs.fileno()])
        except OSError as error:
            raise AgentError(f"Cannot start the interpreter {self._python}: {error.strerror}.") from None
        finally:
            theirs.close()
        try:
            greeting = wire.receive(self._control)
        except BaseException as error:
            self.close()
            if not isinstance(error, EOFError):
                raise
            raise AgentError(
                f"{self._python} ended before it had loaded TensorFlow. Is it Python 3.6 or later?"
            ) from None
        if greeting["kind"] == "refused":
            self.close()
            raise AgentError(f"{self._python} cannot import TensorFlow. {greeting['text']}")

    def close(self) -> None:
        self._control.close()
        try:
            self._process.wait(_LAST_WORDS_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def run(self, job: wire.Message, listener: Listener) -> Conversation:
        """Start a script on this process's streams and directory."""
        line, theirs = Pipe()
        watched, lifeline = os.pipe()
        wire.send(self._control, "job", directory=os.getcwd(), group=os.getpgrp(), **job)
        wire.send_descriptors(self._control, [0, 1, 2, theirs.fileno(), watched])
        theirs.close()
        os.close(watched)
        return Conversation(line, lifeline, listener, wire.imposed_seed(job["data_seed"]), self._how_it_ended)

    def _how_it_ended(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            code = self._process.wait(0.5)
            return f" ({signal.strsignal(-code)})" if code < 0 else (f" with status {code}" if code else "")
        return ""


class Conversation:
    def __init__(
        self, line: Connection, lifeline: int, listener: Listener, unseeded: int, how_it_ended: Callable[[], str]
    ) -> None:
        self.calls: dict[int, LiveCall] = {}
        self.doubts: list[str] = []
        self._line = line
        self._lifeline = lifeline
        self._listener = listener
        self._unseeded = unseeded
        self._how_it_ended = how_it_ended
        self._graphs: dict[int, LiveGraph] = {}
        self._flows: dict[Hashable, Flow] = {}

    def follow(self) -> Ending:
        """Answer the agent until its script has ended."""
        try:
            try:
                while (message := wire.receive(self._line))["kind"] != "end":
                    self._answer(message)
            except KeyboardInterrupt:
                message = self._interrupt()
        except (EOFError, ConnectionError):
            raise AgentError(f"The script's interpreter died{self._how_it_ended()}.") from None
        finally:
            self._line.close()
        for number, count in enumerate(message["counts"]):
            if number in self.calls:
                self.calls[number].count = count
        self.doubts = message["doubts"]
        return Ending(*message["ending"])

    def _interrupt(self) -> wire.Message:
        with contextlib.suppress(OSError, EOFError, ValueError):
            os.write(self._lifeline, b"!")
            while self._line.poll(_LAST_WORDS_SECONDS):
                if (message := wire.receive(self._line))["kind"] == "end":
                    return message
        return {"counts": [], "doubts": [], "ending": Ending(130, "KeyboardInterrupt", was_interrupted=True)}

    def _answer(self, message: wire.Message) -> None:
        if message["kind"] == "result":
            self._listener.live_result(self.calls[message["call"]], message["facts"])
        elif message["kind"] == "pair":
            self._listener.live_pair(self.calls[message["first"]], self.calls[message["second"]])
            wire.send(self._line, "go")
        else:
            if message["call"] not in self.calls:
                self.calls[message["call"]] = self._new_call(message)
            call = self.calls[message["call"]]
            call.count, call.total, call.ask_at, call.copy = message["count"], message["total"], 0, None
            self._listener.live_call(call)
            wire.send(
                self._line, "go", ask_at=call.ask_at, copy=call.copy, fetches=call.fetches, reported=call.reported
            )

    def measure(self, order: wire.Message) -> wire.Message:
        """While the agent waits for an answer. See `agent.measure`."""
        wire.send(self._line, "measure", **order)
        while (message := wire.receive(self._line))["kind"] != "measured":
            if message["kind"] == "end":
                raise KeyboardInterrupt
        return message

    def _new_call(self, message: wire.Message) -> LiveCall:
        if (news := message["news"]) is not None:
            graph_def = GraphDef.FromString(base64.b64decode(news["nodes"]))
            chains = [nested([Site(*line) for line in chain]) if chain else None for chain in news["chains"]]
            sites = {node.name: chains[place] for node, place in zip(graph_def.node, news["places"], strict=True)}
            if news["is_whole"]:
                self._graphs[message["graph"]] = LiveGraph(graph_def, self._unseeded, sites)
            else:
                self._graphs[message["graph"]].extend(graph_def.node, sites)
        live, feeds = self._graphs[message["graph"]], message["feeds"]
        is_rewired = bool(message.get("joined")) or "after" in message
        if is_rewired:
            live, feeds = _rewired(live, feeds, message.get("joined", {}), message.get("after", {}))
        key = live, tuple(message["fetches"]), tuple(feeds)
        if key not in self._flows:
            self._flows[key] = live.flow(*key[1:])
        truths = tuple(
            (live.graph.get_tensor_by_name(name), value) for name, value in message["truths"].items() if name in feeds
        )
        site = Site(*message["site"][0]) if message["site"] else None
        known = Known(truths, tuple(message.get("logged", ())))
        return LiveCall(
            message["call"],
            message["session"],
            message["graph"],
            live,
            self._flows[key],
            known,
            site,
            is_rewired,
            message["is_main"],
        )


def _rewired(
    live: LiveGraph, feeds: list[str], joined: Mapping[str, str], after: Mapping[str, list[str]]
) -> tuple[LiveGraph, list[str]]:
    """A placeholder may be given another tensor's value, or be fed only after some fetches have been made."""
    graph_def, kept = copy.deepcopy(live.graph_def), list(feeds)
    joined = {split_name(name)[0]: source for name, source in joined.items()}
    for node in graph_def.node:
        earlier = after.get(node.name + ":0") if node.op.startswith("Placeholder") else None
        if node.name in joined:
            node.op, node.input[:] = "Identity", [joined[node.name]]
        elif earlier:
            node.input.extend("^" + split_name(name)[0] for name in earlier)
            kept.remove(node.name + ":0")
    return live.variant(graph_def), kept


def encoded(graph_def: Any) -> str:
    return base64.b64encode(graph_def.SerializeToString()).decode()
