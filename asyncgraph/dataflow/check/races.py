"""`find_races`: reports a run's races from its graph alone."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

from ...core import nest
from ...core.display import Displayed
from ...core.race import Fix, Race, RaceAccess
from ...core.sites import Site
from ...core.walk import reachable
from ..analysis.accesses import NOTHING, Accesses, OpAccess
from ..analysis.collector import collector_paused
from ..analysis.disjoint import DisjointSets
from ..analysis.flow import READ_HALF, WRITE_HALF, Flow, Node
from ..executor.request import feed_element, fetch_elements
from ..graph import dtypes
from ..graph.defaults import graph_of
from ..graph.graph import Graph
from ..graph.ops import Operation, Tensor
from ..graph.records import Kind, Route
from .advice import Adviser, optimizer_of
from .edges import EdgeFinder, Solution
from .hazards import NOTHING_KNOWN, Hazards, Known, Pair
from .notes import Note, always_running, never_running, undeclared_ops
from .reach import SEVERITIES, SUMMARY

_FLAGS = 4  # predicates whose values are tried

_IN_A_DATASET = (
    "No control edge reaches into a dataset, which runs its functions when it likes. Make the function use no variable "
    "that changes, or pass num_parallel_calls=None and do not prefetch."
)


class GraphRace(Race):
    """A race among ops. `accesses` is the worst pair of them."""

    def __init__(
        self,
        pairs: list[Pair],
        sides: Sequence[Hazards],
        fix: Callable[[GraphRace], Fix],
        function: str | None = None,
        code: str | None = None,
    ) -> None:
        self._pairs = sorted(pairs, key=lambda pair: (-pair.severity, pair.first.resource.kind is Kind.BUFFER))
        self._sides = sides  # one run, or those of two calls
        self._find_fix = fix
        self._calls: Sequence[Site | None] = ()  # for a race between two
        worst = self._pairs[0]
        self.severity = SEVERITIES[worst.severity]
        self.code = code or self.severity
        self.kind = str(Kind.REF_VARIABLE if worst.first.resource.kind is Kind.BUFFER else worst.first.resource.kind)
        self.resources = tuple(dict.fromkeys(pair.first.resource.name for pair in self._pairs))
        self.ops = tuple(dict.fromkeys(access.step.operation for pair in self._pairs for access in pair[:2]))
        self.accesses = self._describe(worst.first), self._describe(worst.second)
        self.across_iterations = worst.loop is not None
        self.function = function

    @functools.cached_property
    def fix(self) -> Fix:
        """What ends it."""
        return self._find_fix(self)

    def _accesses_of(self, access: OpAccess) -> Accesses:
        return next(
            side.conflicts.accesses
            for side in self._sides
            if access.step in side.conflicts.by_node or side is self._sides[-1]
        )

    def _describe(self, access: OpAccess) -> RaceAccess:
        path = _alias_path(self._accesses_of(access), access)
        op, name = access.step.operation, access.resource.name
        file, line = op.site or ("", 0)
        return RaceAccess(op, _action(access), name, path, access.assumed, file=file, line=line)

    def _other_accesses(self) -> Iterator[RaceAccess]:
        """One for each further line of the user's that takes part."""
        seen = {access.op.site for access in self.accesses}
        for access in (access for pair in self._pairs for access in pair[:2]):
            if access.step.operation.site not in seen:
                seen.add(access.step.operation.site)
                yield self._describe(access)

    def __repr__(self) -> str:
        return (
            f"<Race ({self.severity}) on {self.resources[0]!r}: {self.accesses[0].op.name}, {self.accesses[1].op.name}>"
        )


class RaceReport(Displayed):
    """`races` are worst first. Those of severity "summary" change no value, so they do not count against `clean`."""

    def __init__(self, flow: Flow, function: str | None = None, known: Known = NOTHING_KNOWN) -> None:
        self._flow = flow
        self._function = function
        with collector_paused():
            self._hazards = Hazards(flow, known)
            groups = self._by_cause(self._hazards.pairs())
        self.races = [GraphRace(group, [self._hazards], self._fix, function) for group in groups]
        if self.races and function is None:
            self._try_flags()
        for group in self._by_cause(list(self._hazards.dataset_pairs())):
            self.races.append(
                GraphRace(group, [self._hazards], lambda _: Fix((), (), (_IN_A_DATASET,), False), function, "dataset")
            )
        if function is None:
            self.races += [race for name, body in _bodies(flow) for race in RaceReport(body, name).races]
        self.races.sort(key=lambda race: -race._pairs[0].severity)

    def _try_flags(self) -> None:
        """Drop a race that neither value of a predicate gives, and note which value of a placeholder one needs."""
        hazards, flow = self._hazards, self._flow
        ends = {guard[:2] for node in flow.nodes for guard in hazards.conflicts.conditions.of(node) if guard.port >= 0}
        is_given = {
            node.operation.outputs[port]: node.route is Route.FEED or node.operation.record.is_placeholder
            for node, port in sorted(ends, key=lambda end: (end[0].index, end[1]))
            if not flow.output_frame(node).loops and hazards.conflicts.accesses.held(node, port) is NOTHING
        }
        flags = [each for each in is_given if each.dtype is dtypes.bool_ and each not in dict(hazards.known.truths)]
        for flag in sorted(flags, key=lambda each: not is_given[each])[:_FLAGS]:
            left = {}
            for value in (False, True):
                pairs = Hazards(flow, hazards.known._replace(truths=(*hazards.known.truths, (flag, value)))).pairs()
                left[value] = {pair.first.resource.name for pair in pairs}
            for race in list(self.races):
                values = [value for value in left if not left[value].isdisjoint(race.resources)]
                race.only_when += ((flag.op.name, values[0]),) if len(values) == 1 and is_given[flag] else ()
                if not values:
                    self.races.remove(race)

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What `clean` rests on."""
        return tuple(filter(None, [undeclared_ops(self._flow)]))

    @property
    def clean(self) -> bool:
        """Whether no race can change a value or the state."""
        return all(race._is_note for race in self.races)

    def _races_outside(self) -> bool:
        return any(race.kind == Kind.OUTSIDE and not race._is_note for race in self.races)

    @functools.cached_property
    def notes(self) -> list[Note]:
        """Things that are no race, but are rarely meant."""
        return [*self._branch_notes, *never_running(self._flow.graph, self._flow.last_of)]

    @functools.cached_property
    def _branch_notes(self) -> list[Note]:
        return list(always_running(self._hazards.conflicts))

    @functools.cached_property
    def _needed_by(self) -> dict[Node, int]:
        """For each step, a mask of the fetches that need it."""
        masks = dict.fromkeys(self._flow.nodes, 0)
        for position, result in enumerate(self._flow.results):
            if result is not None:
                masks[result[0]] |= 1 << position
        settled = None
        while masks != settled:
            settled = dict(masks) if self._flow.frames else masks
            for node in reversed(self._flow.nodes):
                for source in node.inputs + node.controls:
                    masks[source] |= masks[node]
        return masks

    def _by_cause(self, pairs: list[Pair]) -> Iterable[list[Pair]]:
        """Pairs have one cause if they share a resource, their two source lines, or their two fetches."""
        sets = DisjointSets()
        for place, pair in enumerate(pairs):
            nodes = pair.first.step, pair.second.step
            causes: list[Hashable] = [pair.first.resource.name, frozenset(_origin(node.operation) for node in nodes)]
            if len(fetches := frozenset(self._needed_by[node] for node in nodes)) == 2:
                causes.append(fetches)
            for cause in causes:
                sets.join(place, (cause, pair.severity == SUMMARY))
        groups: dict[Hashable, list[Pair]] = {}
        for place, pair in enumerate(pairs):
            groups.setdefault(sets.find(place), []).append(pair)
        return groups.values()

    @functools.cached_property
    def _solution(self) -> Solution:
        if len({optimizer_of(op) for op in self._flow.last_of if op.record.is_optimizer}) > 1:  # all gradients first
            return EdgeFinder(self._hazards, lambda node: (node.operation.record.is_optimizer, node.index)).solve()
        return EdgeFinder(self._hazards).solve()

    @functools.cached_property
    def _adviser(self) -> Adviser:
        return Adviser(self._hazards, self._needed_by)

    @functools.cached_property
    def _shares(self) -> dict[GraphRace, Solution]:
        """The solution, dealt out to the races."""
        own = [race for race in self.races if race.function == self._function and race.code != "dataset"]
        shares = {race: Solution({}, {}, []) for race in own}
        owners = {(name, race._is_note): shares[race] for race in own for name in race.resources}

        def owner(pair: Pair) -> Solution:
            name, is_summary = pair.first.resource.name, pair.severity == SUMMARY
            return owners.get((name, is_summary)) or owners.get((name, not is_summary)) or shares[own[0]]

        for edge, pair in self._solution.edges.items():
            owner(pair).edges[edge] = pair
        for loop, pairs in self._solution.serial.items():
            for pair in pairs:
                owner(pair).serial[loop] = pairs
        for pair in self._solution.unsolved:
            owner(pair).unsolved.append(pair)
        return shares

    def _fix(self, race: GraphRace) -> Fix:
        share = self._shares[race]
        edges, loops = sorted(share.edges, key=lambda edge: (edge[1].index, edge[0].index)), tuple(share.serial)
        advice = self._adviser.advise(race._pairs, edges, loops, share.unsolved)
        return Fix(
            tuple((first.operation, then.operation) for first, then in edges),
            tuple(loop.name for loop in loops),
            tuple(each.text for each in advice) or ("The fixes for the other findings order this one too.",),
            not share.unsolved,
            loops,
            *(
                tuple(edit for each in advice if each.is_alternative is other for edit in each.edits)
                for other in (False, True)
            ),
        )

    def __repr__(self) -> str:
        return f"<RaceReport: {len(self.races)} races>"

    def __str__(self) -> str:
        from .diagnostics import report_text

        return report_text(self)


def report_on(flow: Flow, known: Known = NOTHING_KNOWN) -> RaceReport:
    """Made once for each flow."""
    if known not in flow.memo:
        flow.memo[known] = RaceReport(flow, known=known)
    report: RaceReport = flow.memo[known]
    return report


def find_races(fetches: Any, feeds: Iterable[Any] = (), graph: Graph | None = None) -> RaceReport:
    """The races in a run of `fetches`. Nothing is run. `feeds` lists the fed tensors; a feed_dict will do."""
    graph = graph or graph_of(nest.flatten(fetches))
    keys = [feeds] if isinstance(feeds, str | Tensor) else nest.flatten(list(feeds or ()))
    fed = tuple(dict.fromkeys(feed_element(graph, key) for key in keys))
    with collector_paused():
        return RaceReport(Flow(graph, fetch_elements(graph, fetches), fed))


def _bodies(flow: Flow) -> Iterator[tuple[str, Flow]]:
    """The library functions that the run calls, directly or not."""
    pending, seen = [flow], set()
    while pending:
        for op in pending.pop().last_of:
            for call in op.attrs.get("_calls", ()):
                if call.name not in seen and call.body:
                    seen.add(call.name)
                    pending.append(Flow(call.body[0].graph, call.body, ()))
                    yield call.name, pending[-1]


def _origin(op: Operation) -> Hashable:
    return op.site or re.sub(r"_\d+$", "", op.name.partition("/")[0])


def _action(access: OpAccess) -> str:
    node, kind = access.step, access.resource.kind
    if kind is Kind.MERGE:
        return "offers a value to the Merge"
    if kind is Kind.BUFFER:
        return "gives it a new buffer" if access.writes else "takes its buffer" if node.is_op else "is fetched"
    if node.part == WRITE_HALF or (node.part == READ_HALF and access.position == 0):
        return "reads it, then writes it, unlocked"
    if access.resource.facet or kind is Kind.REORDERING_QUEUE:
        return "changes it" if access.writes else "looks at it"
    return "writes it" if access.writes else "reads it"


def _alias_path(accesses: Accesses, access: OpAccess) -> tuple[Operation, ...]:
    def carrier(node: Node) -> list[Node]:
        return [node.inputs[place] for place in accesses.carrying(node, access.resource.name)[:1]]

    path = list(reachable([access.step.inputs[access.position]] if access.position >= 0 else [], carrier))
    ops = dict.fromkeys(node.operation for node in reversed(path))
    return tuple(op for op in ops if op is not access.step.operation)
