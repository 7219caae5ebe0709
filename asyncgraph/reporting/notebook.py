"""What a notebook shows for a graph, a trace, an exploration and a race report."""

from __future__ import annotations

import html
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ..core.text import listing
from ..dataflow.check.diagnostics import report_text
from ..dataflow.check.races import RaceReport
from ..dataflow.executor.trace import Trace
from ..dataflow.graph.graph import Graph
from ..errors import MissingExtraError
from ..search.exploration import Exploration
from ..search.tables import outcome_rows, verdict_line
from .dot import inline_svg
from .scene import graph_scene, run_scene

_ROWS = 100


def _table(caption: str, rows: Sequence[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return (
            "<tr>" + "".join(f'<{tag} style="text-align:left">{html.escape(cell)}</{tag}>' for cell in cells) + "</tr>"
        )

    body = "".join(line("td", row) for row in rows[1:])
    return f"<table><caption>{html.escape(caption)}</caption>{line('th', rows[0])}{body}</table>"


def graph_html(graph: Graph) -> str:
    try:
        return inline_svg(graph_scene(graph))
    except MissingExtraError as missing:
        ops = graph.get_operations()[:_ROWS]
        rows = [
            [op.name, op.type, listing([t.name for t in op.inputs] + ["^" + c.name for c in op.controls], 6)]
            for op in ops
        ]
        return _table(f"{len(ops)} of {graph.version} ops. {missing}", [["op", "type", "inputs"], *rows])


def trace_html(trace: Trace) -> str:
    rows = [
        [str(number), task.name, listing([other.name for other in itertools.islice(ready, 50)], 8)]
        for number, (task, ready) in enumerate(itertools.islice(trace.walk(), _ROWS), 1)
    ]
    caption = f"Policy {trace.policy}, seed {trace.seed}" + (f"; the first {_ROWS} steps" if len(rows) == _ROWS else "")
    return _table(caption, [["step", "picked", "ready"], *rows])


def exploration_html(exploration: Exploration) -> str:
    return _table(verdict_line(exploration), outcome_rows(exploration))


def report_html(report: RaceReport) -> str:
    text = f"<pre>{html.escape(report_text(report))}</pre>"
    caption = "Fetching " + listing([fetch.name for fetch in report._flow.fetches])
    try:
        return inline_svg(run_scene(report._flow, report.races, caption)) + text
    except MissingExtraError:
        return text


def to_html(shown: Any) -> str:
    makers: dict[type, Callable[[Any], str]] = {
        Graph: graph_html,
        Trace: trace_html,
        Exploration: exploration_html,
        RaceReport: report_html,
    }
    return next(make for kind, make in makers.items() if isinstance(shown, kind))(shown)
