"""Chooses what a picture shows: every op of a small graph, or just the race of a large one."""

from __future__ import annotations

import collections
import dataclasses
import re
from collections.abc import Collection, Hashable, Iterable, Sequence

from ..core.text import plural, shorten, show_value
from ..dataflow.analysis.accesses import created_by
from ..dataflow.analysis.flow import Flow
from ..dataflow.check.diagnostics import nearest_edges
from ..dataflow.check.hazards import is_initializer
from ..dataflow.check.races import GraphRace
from ..dataflow.graph.graph import Graph
from ..dataflow.graph.ops import Operation

SMALL_GRAPH = 45  # ops, after constants are folded
_MAX_GROUPS = 14
_MAX_RACES = 3
_MAX_IN_SCOPE = 70


@dataclasses.dataclass
class Box:
    lines: list[str]
    ops: list[Operation]
    look: str  # "op", "state", "racing", "pruned", "dead" or "scope"
    is_fetched: bool = False
    scope: str | None = None  # the name scope that it stands for, which the page can open


@dataclasses.dataclass
class Scene:
    title: list[str]
    has_race: bool | None  # None when no run is shown
    has_loop_race: bool = False
    boxes: list[Box] = dataclasses.field(default_factory=list)
    links: dict[tuple[int, int, str], None] = dataclasses.field(
        default_factory=dict
    )  # "data", "control", "race", "fix"


def graph_scene(graph: Graph) -> Scene:
    ops = graph.get_operations()
    scene = Scene([plural(len(ops), "op")], None)
    _Composer(scene, ops, set(ops), (), (), set()).compose()
    return scene


def run_scene(flow: Flow, races: Sequence[GraphRace], caption: str, dead: Collection[Operation] = ()) -> Scene:
    running = {*flow.last_of, *(tensor.op for tensor in flow.feeds)}
    shown = [race for race in races if race.function is None and running.issuperset(race.ops)][:_MAX_RACES]
    verdict = "No race: no result of this run depends on the order."
    if races:
        race = races[0]
        first, second = (shorten(access.op.name.rpartition("/")[2], 40) for access in race.accesses)
        who = (
            f"{'calls' if race._calls else 'iterations'} of {first}"
            if race.accesses[0].op is race.accesses[1].op
            else f"{first} and {second}"
        )
        more = f" (and {len(race.resources) - 1} more like it)" if len(race.resources) > 1 else ""
        verdict = f"Race: nothing orders {who}, which share {shorten(race.resources[0], 50)}{more}."
    scene = Scene([caption, verdict], bool(races), any(race.across_iterations or race._calls for race in shown))
    if len(races) > len(shown):
        scene.title.append(f"Not drawn: {plural(len(races) - len(shown), 'race')}, which `asyncgraph check` lists.")
    everything = flow.graph.get_operations()
    setup = _setup_ops(everything, running) if len(everything) < 40 * SMALL_GRAPH else set()
    ops = [op for op in everything if op not in setup]
    if sum(not op.record.is_constant for op in ops) > SMALL_GRAPH:
        ops = [op for op in ops if op in running]
        scene.title.append(f"The run holds {plural(len(ops), 'op')} of the graph's {len(everything):,}.")
    fetched = set(map(flow.graph.as_operation, flow.fetches))
    _Composer(scene, ops, running, dead, shown, fetched).compose()
    return scene


def scope_scene(
    ops: Sequence[Operation], scope: str, racing: Collection[Operation], dead: Collection[Operation] = ()
) -> Scene | None:
    """What lies directly in a name scope, with each inner scope folded to a box. None if that is too much to read."""
    members: dict[str, list[Operation]] = {}
    for op in ops:
        inner, slash, _ = op.name[len(scope) :].partition("/")
        if slash or not op.record.is_constant:
            members.setdefault(inner + slash, []).append(op)
    if len(members) > _MAX_IN_SCOPE:
        return None
    scene, place = Scene([], None), dict[Operation, int]()
    for name, group in members.items():
        place.update(dict.fromkeys(group, len(scene.boxes)))
        is_racing = any(op in racing for op in group)
        if name.endswith("/"):
            lines = [shorten(name, 50), plural(len(group), "op") + (", some racing" if is_racing else "")]
            scene.boxes.append(Box(lines, group, "scope", scope=scope + name))
        else:
            look = (
                "racing"
                if is_racing
                else "dead"
                if group[0] in dead
                else "state"
                if created_by(group[0]) is not None
                else "op"
            )
            scene.boxes.append(Box([shorten(name, 50)], group, look))
    for op, target in place.items():
        for kind, sources in (("data", [tensor.op for tensor in op.inputs]), ("control", op.controls)):
            scene.links |= {(place[s], target, kind): None for s in sources if place.get(s, target) != target}
    return scene if len(scene.links) <= 3 * _MAX_IN_SCOPE else None


def _setup_ops(ops: list[Operation], running: set[Operation]) -> set[Operation]:
    """Initializers that are not in the run, and the ops that serve only them."""
    setup = {op for op in ops if op not in running and is_initializer(op)}
    setup |= {op for op in ops if op not in running and op.controls and not op.outputs and setup >= set(op.controls)}
    users = collections.Counter(source for op in ops for source in sources_of(op))
    for op in reversed(ops):
        for source in sources_of(op) if op in setup else ():
            users[source] -= 1
            if not users[source] and source not in running:
                setup.add(source)
    return setup | {
        op for op in ops if op not in running and op.name.endswith(("/read", "/Read/ReadVariableOp")) and not users[op]
    }


def sources_of(op: Operation) -> list[Operation]:
    return [*(tensor.op for tensor in op.inputs), *op.controls]


class _Composer:
    def __init__(
        self,
        scene: Scene,
        ops: list[Operation],
        running: set[Operation],
        dead: Collection[Operation],
        races: Sequence[GraphRace],
        fetched: set[Operation],
    ) -> None:
        self._scene = scene
        self._running = running
        self._dead = dead
        self._races = races
        self._fetched = fetched
        self._roles = {access.op: access.action for race in reversed(races) for access in race.accesses}
        used = {tensor.op for op in ops for tensor in op.inputs}
        self._folded = {op for op in ops if op.record.is_constant and op in used and op not in fetched}
        self._ops = [op for op in ops if op not in self._folded]
        self._place: dict[Operation, int] = {}

    def compose(self) -> None:
        is_small = len(self._ops) <= SMALL_GRAPH
        if is_small:
            for race in self._races:
                self._roles |= {a.step.operation: race._describe(a).action for pair in race._pairs for a in pair[:2]}
            for op in self._ops:
                self._add_op(op)
        else:
            self._compose_large()
        links = self._scene.links
        for op, target in self._place.items():
            inputs = [tensor.op for tensor in op.inputs]
            controls = [
                *op.controls,
                *(each for source in inputs if source in self._folded for each in source.controls),
            ]
            for kind, sources in (("data", inputs), ("control", controls)):
                for place in (self._place.get(source, target) for source in sources):
                    if place != target and (is_small or (place, target, "data") not in links):
                        links[place, target, kind] = None
        for race in self._races:
            for pair in race._pairs[: 6 if is_small else 1]:
                self._link(pair.first.step.operation, pair.second.step.operation, "race")
            pictured = {access.op for access in race.accesses}
            for first, then in race.fix.edges:
                if is_small or {first, then} <= pictured:
                    self._link(first, then, "fix")
        if self._races and not any(kind == "fix" for _, _, kind in links):
            for first, then in nearest_edges(self._races[0])[:1]:
                self._link(first, then, "fix")

    def _link(self, first: Operation, second: Operation, kind: str) -> None:
        if first in self._place and second in self._place:
            self._scene.links[self._place[first], self._place[second], kind] = None

    def _add_op(self, op: Operation) -> None:
        name = op.name if len(op.name) <= 90 else "..." + op.name[-87:]
        cut = name.rfind("/") + 1 if len(name) > 30 else 0
        lines = [line for line in (name[:cut], name[cut:]) if line]
        if not re.fullmatch(rf"(.*/)?{re.escape(op.type)}(_\d+)?", op.name):
            lines.append(shorten(op.type, 40))
        constants = [t.op for t in op.inputs if t.op in self._folded] or ([op] if op.record.is_constant else [])
        values = [show_value(c.attrs["value"], 24) for c in constants if c.attrs.get("value") is not None]
        lines += [shorten("with " + ", ".join(values), 40)] if values else []
        look = "state" if created_by(op) is not None else "op"
        if op in self._roles:
            look = "racing"
            lines.append(self._roles[op] + (f", line {op.site.line}" if op.site else ""))
        elif op not in self._running or op in self._dead:
            look = "dead" if op in self._dead else "pruned"
        self._add(Box(lines, [op], look, op in self._fetched))

    def _add(self, box: Box) -> None:
        self._place.update(dict.fromkeys(box.ops, len(self._scene.boxes)))
        self._scene.boxes.append(box)

    def _compose_large(self) -> None:
        """Ops share a box only if they stand alike to each racing op, so no box fakes a path between those."""
        paths = [op for race in self._races for access in race.accesses for op in (*access.path[:2], *access.path[-1:])]
        fetched = sorted(self._fetched, key=lambda op: op.id)[:6]
        kept = dict.fromkeys([*paths, *self._roles, *fetched])
        for op in kept:
            self._add_op(op)
        follows = dict.fromkeys(self._ops, 0)
        for bit, op in enumerate(self._roles):
            follows[op] = 1 << bit
        for _ in range(2):  # the second pass takes in back edges
            for op in self._ops:
                for source in sources_of(op):
                    follows[op] |= follows.get(source, 0)
        rest = [op for op in self._ops if op not in kept and (follows[op] or not self._races)]
        for group in _groups(rest, follows):
            name = _common_scope(group) or "everything else"
            if len(group) == 1:
                self._add_op(group[0])
            else:
                self._add(
                    Box(
                        [shorten(name, 50), plural(len(group), "op")], group, "scope", scope=name[: name.rfind("/") + 1]
                    )
                )
        if self._races:
            self._scene.title[-1] += " Shown: the racing ops, what they share, and their paths to the fetches."


def _scope(op: Operation, depth: int) -> str:
    return re.sub(r"_\d+$", "", op.name) if "/" not in op.name else "/".join(op.name.split("/")[:-1][:depth]) + "/"


def _common_scope(ops: list[Operation]) -> str:
    return next((_scope(ops[0], d) for d in (3, 2, 1) if len({_scope(op, d) for op in ops}) == 1), "")


def _groups(ops: list[Operation], follows: dict[Operation, int]) -> Iterable[list[Operation]]:
    """By name scope; the smallest scopes share one box."""
    sizes = collections.Counter((follows[op], _scope(op, 1)) for op in ops)
    largest = {key for key, size in sizes.most_common(_MAX_GROUPS) if size * 100 >= len(ops)}
    groups: dict[Hashable, list[Operation]] = {}
    for op in ops:
        key = follows[op], _scope(op, 1)
        groups.setdefault(key if key in largest else follows[op], []).append(op)
    return groups.values()
