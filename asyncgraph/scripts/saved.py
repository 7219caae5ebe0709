"""Opens a saved graph for a command, and decides which runs of it to look at."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..compat.interop.files import GraphFile, read_graph_file
from ..compat.interop.library import load_for_analysis
from ..core.text import listing
from ..dataflow.check.races import RaceReport, find_races
from ..dataflow.graph.graph import Graph
from ..errors import OpError
from .status import BadInput


class SavedRuns(NamedTuple):
    file: GraphFile
    graph: Graph
    reports: list[RaceReport]


def open_saved(path: Path, fetches: Sequence[str], feeds: Sequence[str]) -> SavedRuns:
    """With no fetches: each train op that the file names, alone and with the losses and summaries."""
    file = read_graph_file(path)
    extras = [] if fetches else file.losses_and_summaries()
    try:
        graph = load_for_analysis(file.meta.graph_def, [*fetches, *feeds, *extras, *file.train_ops()])
        extras = [name for name in extras if _can_fetch(graph, name)]
        chosen = [[op, *more] for op in file.train_ops() for more in ([[], extras] if extras else [[]])]
        if not fetches and not chosen:
            likely = listing(file.likely_fetches(), 10) or "none"
            guesses = [word for name in _likely_train_ops(graph)[:8] for word in ("--fetch", name)]
            command = (
                f". For its likely train ops, run: {shlex.join(['asyncgraph', 'check', str(path), *guesses])}"
                if guesses
                else ""
            )
            raise BadInput(
                f"{path} names no train op, so say what to run with --fetch. Likely fetches: {likely}{command}"
            )
        fed = [name if ":" in name else name + ":0" for name in feeds]
        reports = [find_races(names, fed, graph) for names in ([list(fetches)] if fetches else chosen)]
    except (OpError, ValueError) as error:
        raise BadInput(f"{path}: {error}") from None
    return SavedRuns(file, graph, reports)


def _can_fetch(graph: Graph, name: str) -> bool:
    try:
        graph.as_graph_element(name)
    except (KeyError, ValueError):
        return False
    return True


def _likely_train_ops(graph: Graph) -> list[str]:
    """The last of the ops that have no other job than to wait for an optimizer's updates."""
    waiting = {op for op in graph.get_operations() if op.record.is_optimizer}
    for op in graph.get_operations():
        sources = [*op.controls, *(tensor.op for tensor in op.inputs)]
        if (op.record.is_constant or op.record.is_update or op.controls) and not waiting.isdisjoint(sources):
            waiting.add(op)
    awaited = {source for op in waiting for source in (*op.controls, *(tensor.op for tensor in op.inputs))}
    return [op.name for op in sorted(waiting - awaited, key=lambda op: op.id)]
