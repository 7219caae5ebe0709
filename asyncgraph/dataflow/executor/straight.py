"""Runs a static plan as flat lists of kernels, and asks the policy only for the order of the steps that race.

The result is exactly that of the machine under the same policy and seed:

- Steps that do not race give the same values in any order. They are grouped into blocks by the racing steps that they
  follow, and a block runs as soon as it can.
- The order of the racing steps comes from running the policy over the graph's shape alone.
- If a kernel fails, the writes are taken back and the machine does the run, so the failure is its own.

Nothing is compiled: a block is a list of (kernel, input, input, output) over a list of registers.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.schedule import Ending
from ...policies import FIXED
from ...policies.adversarial import start_adversary
from ...policies.pct import Pct
from ...policies.setting import ReadySet, Setting, Start
from ...policies.uniform import Uniform
from ..analysis.collector import collector_paused
from ..analysis.flow import FEED_ROUTE, Node, OpStep
from ..graph.ops import Operation
from ..graph.values import to_caller
from ..ops.cells import contents
from ..ops.context import Context
from ..policies.split import Split
from .failures import blame
from .plan import Plan, Work
from .run import Environment
from .signals import Signal
from .trace import Trace

is_enabled = True  # tests hold the machine against this path
_MAX_RACING = 256
_MAX_ASYNC_STEPS = 4096  # a longer run must let the caller's other tasks in
_MAX_FEED_SIZE = 1_000_000  # elements; the machine frees a feed at its last use, and its cost no longer shows
_RUN = 0  # the register of what kernels may know of the run; the next takes outputs that nothing uses
_UNUSED = 1
Instruction = tuple[Callable[..., Any], Any, Any, int]


class _Block(NamedTuple):
    instructions: list[Instruction]
    nodes: list[Node]


def simulate(
    plan: Plan, ready: ReadySet, only: Container[Node] | None = None, log: list[OpStep] | None = None
) -> list[OpStep]:
    """The order in which the machine would take a static plan's steps, or `only` those, which lack no ancestor."""
    waiting, order = plan.flow.root.waiting.copy(), list[OpStep]()
    first = list(plan.starters)
    for _, consumer, _ in (edge for node in plan.feed_nodes for edge in node.edges):
        waiting[consumer.counter] -= 1
        if not waiting[consumer.counter]:
            first.append(consumer)
    first = [node for node in first if only is None or node in only]
    add, pick, count = ready.add, ready.pick, len(first)
    for node in sorted(first, key=lambda node: node.index) if plan.feed_nodes else first:
        add(node)
        if log is not None:
            log.append(node)
    while count:
        task = pick()
        count -= 1
        (order if log is None else log).append(task)
        for _, consumer, _ in task.node.edges:
            left = waiting[consumer.counter] = waiting[consumer.counter] - 1
            if not left and (only is None or consumer in only):
                count += 1
                add(consumer)
                if log is not None:
                    log.append(consumer)
    return order if log is None else log


def with_core(start: Start, plan: Plan) -> Start:
    core = plan.core if plan.writes and start in (Uniform, Pct) else None
    return start if core is None else functools.partial(Split, start, core=core)


class Seen(NamedTuple):
    """In `Plan.prepared` after a run that threads could not speed up. A plan that is used again is then prepared."""

    feed_size: int
    is_heavy: bool  # so an async run must keep its kernels off the event loop


def straight_for(plan: Plan, feeds: Sequence[Any], is_async: bool) -> Straight | None:
    prepared = plan.prepared
    if not prepared or not is_enabled or (is_async and (prepared.is_heavy or len(plan.flow.nodes) > _MAX_ASYNC_STEPS)):
        return None
    if feeds and sum([feed.size for feed in feeds]) > min(2 * prepared.feed_size, _MAX_FEED_SIZE):
        return None
    if type(prepared) is Seen:
        with collector_paused():
            is_small = len(racing := plan.conflicts(()).racing if plan.writes else {}) <= _MAX_RACING
            prepared = plan.prepared = is_small and Straight(plan, list(racing), prepared)
    return prepared or None


def note_machine_run(plan: Plan, seen: Seen) -> None:
    if type(plan.prepared) is Straight:
        plan.prepared.feed_size = max(plan.prepared.feed_size, seen.feed_size)
        plan.prepared.is_heavy |= seen.is_heavy
    elif plan.prepared is not False:
        plan.prepared = seen


class Straight:
    def __init__(self, plan: Plan, racing: list[Node], seen: Seen) -> None:
        self.feed_size, self.is_heavy = seen
        self._plan = plan
        self._bits = {node: 1 << place for place, node in enumerate(racing)}
        self._fixed_orders: dict[Start, list[OpStep]] = {}
        self._registers: list[Any] = [None, None]
        self._states: list[tuple[int, Operation]] = []
        self._after: dict[Node, int] = {}  # for each racing step, a mask of those that it follows
        groups: dict[int | Node, list[Node]] = {0: []}
        masks = [0] * len(plan.flow.nodes)
        for node in plan.flow.nodes[len(plan.feed_nodes) :]:
            mask = 0
            for source in node.inputs + node.controls if racing else ():
                mask |= masks[source.index]
            if node in self._bits:
                self._after[node], mask, groups[node] = mask, mask | self._bits[node], [node]
            else:
                groups.setdefault(mask, []).append(node)
            masks[node.index] = mask
        self._blocks = self._allocate(groups)
        self._freed_by = {
            node: sorted((mask for mask in groups if isinstance(mask, int) and mask & bit), key=int.bit_count)
            for node, bit in self._bits.items()
        }

    def _allocate(self, groups: dict[int | Node, list[Node]]) -> dict[int | Node, _Block]:
        """A value that one block alone uses gives up its register at its last use, and so is freed."""
        flow, registers = self._plan.flow, self._registers
        size = len(flow.nodes)
        home: list[Any] = [None] * size
        for key, nodes in groups.items():
            for node in nodes:
                home[node.index] = key
        last_user: list[Node | None] = [None] * size
        lasting = {result[0].index for result in flow.results if result is not None and result[1] >= 0}
        for node in flow.nodes:
            for source in node.inputs:
                last_user[source.index] = node
                if home[source.index] != home[node.index]:
                    lasting.add(source.index)
        outputs: list[Sequence[int]] = [()] * size

        def claim(node: Node, free: list[int]) -> int:
            if free and node.index not in lasting:
                return free.pop()
            registers.append(None)
            return len(registers) - 1

        for node in flow.nodes:  # these have their values before anything runs
            is_given = node.route is FEED_ROUTE or node.work is Work.STATE or node.operation.record.is_constant
            if is_given and not node.part:
                if (
                    node.route is FEED_ROUTE
                    or node.work is Work.STATE
                    or last_user[node.index]
                    or node.index in lasting
                ):
                    outputs[node.index] = (claim(node, []),)
                    lasting.add(node.index)
                    if node.route is not FEED_ROUTE and node.work is Work.STATE:
                        self._states.append((len(registers) - 1, node.operation))
                    elif node.route is not FEED_ROUTE:
                        registers[-1] = node.kernel()
                home[node.index] = None
            elif node.index in lasting:
                outputs[node.index] = [claim(node, []) for _ in range(node.port_count)]
        blocks = {}
        for key, nodes in groups.items():
            block, free = _Block([], []), list[int]()
            for node in nodes:
                if home[node.index] is None or not (node.inputs or node.operation.outputs):
                    continue
                inputs = [outputs[source.index][port] for source, port in zip(node.inputs, node.ports, strict=False)]
                for source in set(node.inputs) if len(node.inputs) > 2 or len(set(node.inputs)) == 1 else node.inputs:
                    if last_user[source.index] is node and source.index not in lasting:
                        free += outputs[source.index]
                if node.index not in lasting:
                    is_used = last_user[node.index] is not None
                    outputs[node.index] = [claim(node, free) if is_used else _UNUSED for _ in range(node.port_count)]
                block.instructions.append(_instruction(node, inputs, outputs[node.index]))
                block.nodes.append(node)
            blocks[key] = block
        self._feeds = [outputs[node.index][0] for node in self._plan.feed_nodes]
        self._results = [None if r is None or r[1] < 0 else outputs[r[0].index][r[1]] for r in flow.results]
        return blocks

    def _racing_order(self, start: Start, setting: Setting) -> Iterable[OpStep]:
        plan, racing = self._plan, self._bits
        if start is start_adversary:  # it takes the others first, and so looks at the racing steps alone
            ready, order, done, waiting = start(setting), [], 0, self._after
            for _ in racing:
                for node in [node for node, mask in waiting.items() if mask & done == mask]:
                    ready.add(node)
                waiting = {node: mask for node, mask in waiting.items() if mask & done != mask}
                order.append(task := ready.pick())
                done |= racing[task.node]
            return order
        if start in self._fixed_orders:
            return self._fixed_orders[start]
        core = None if start in FIXED else plan.core
        order = [
            task
            for task in simulate(plan, start(setting._replace(steps=core) if core else setting), core)
            if task in racing
        ]
        if start in FIXED:
            self._fixed_orders[start] = order
        return order

    def run(
        self, trace: Trace, feeds: Sequence[Any], start: Start, environment: Environment, counts: dict[Operation, int]
    ) -> list[Any] | None:
        """The fetched values, or None if the machine must do the run."""
        store, runs, plan = environment.store, environment.runs, self._plan
        registers = self._registers.copy()
        registers[_RUN] = store.data_seed, counts
        for register, feed in zip(self._feeds, feeds, strict=False):
            registers[register] = feed
        cells: list[Any] = []
        for register, op in self._states:
            registers[register] = store.state_of(op)
            cells.append(registers[register])
        runs.started += 1
        runs.progress += 1
        started, is_alone = runs.started, not runs.running
        runs.running.add(marker := Signal())
        for cell in cells if plan.writes and is_alone else ():
            cell.undo = []
        trace.work_out = lambda: simulate(plan, with_core(start, plan)(trace.setting), log=[])
        try:
            with np.errstate(all="ignore"):
                failure = _execute(self._blocks[0], registers)
                done = 0
                for task in self._racing_order(start, trace.setting) if self._bits and failure is None else ():
                    done |= self._bits[task.node]
                    failure = failure or _execute(self._blocks[task.node], registers)
                    for mask in self._freed_by[task.node]:
                        if mask & done == mask:
                            failure = failure or _execute(self._blocks[mask], registers)
            if failure is None:
                trace.ending = Ending.FINISHED
                results = [None if place is None else contents(registers[place]) for place in self._results]
                registers.clear()
                return list(map(to_caller, results))
            if plan.writes and not (is_alone and runs.started == started):  # another run may have seen the writes
                trace.ending, trace.failed = Ending.FAILED, failure[0]
                raise blame(*failure)
            for cell in cells:
                cell.take_back()
            trace.work_out = None
            return None
        finally:
            runs.running.discard(marker)
            for cell in cells if plan.writes and is_alone else ():
                cell.undo = None


def _execute(block: _Block, registers: list[Any]) -> tuple[Node, Exception] | None:
    remaining = iter(block.instructions)
    try:
        for kernel, first, second, output in remaining:
            if second is not None:
                registers[output] = kernel(registers[first], registers[second])
            elif first is not None:
                registers[output] = kernel(registers[first])
            else:
                kernel(registers)
    except Exception as error:
        return block.nodes[-1 - operator.length_hint(remaining)], error
    return None


def _instruction(node: Node, inputs: list[int], outputs: Sequence[int]) -> Instruction:
    kernel, op, output = node.kernel, node.operation, outputs[0]
    if node.work is Work.VALUE and 0 < len(inputs) <= 2:
        return kernel, inputs[0], inputs[1] if len(inputs) == 2 else None, output

    def one(registers: list[Any]) -> None:
        registers[output] = kernel(*[registers[place] for place in inputs])

    def several(registers: list[Any]) -> None:
        for place, value in zip(outputs, kernel(*[registers[place] for place in inputs]), strict=False):
            registers[place] = value

    def with_context(registers: list[Any]) -> None:
        data_seed, counts = registers[_RUN]
        registers[output] = kernel(
            Context(op, data_seed, (counts[op],), False), *[registers[place] for place in inputs]
        )

    return {Work.VALUE: one, Work.VALUES: several, Work.CONTEXT: with_context}[node.work], None, None, output
