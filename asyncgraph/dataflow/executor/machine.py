"""The state of one run and every transition of it. No I/O, no clock, and no choice of order.

The rules:

1. Each edge has a slot. A step fills its consumers' slots and empties its own, so a value is freed at
   its last use.
2. A step is ready once all its slots are filled. A Merge is ready on its first live input.
3. A step with a dead input is not a task: it passes deadness on at once.
4. Enter, NextIteration and Exit fill slots in another iteration. An iteration ends when it has nothing
   ready, no inner loop, and no older iteration; only then may one more than `parallel_iterations` start.
5. A queue op that cannot finish waits, and finishes within the step that serves it.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...errors import DeadlineExceededError, InvalidArgumentError, OpError
from ..analysis.flow import LOOP_MERGE_ROUTE, MERGE_ROUTE, Node, OpStep
from ..graph.ops import Operation
from ..graph.records import Route
from ..graph.values import to_caller
from ..ops.cells import contents
from ..ops.context import Context
from ..ops.control import DEAD
from ..ops.queue_state import Attempt, Owner, Queue
from .failures import WaiterFailed
from .frames import Iteration, LoopRun
from .plan import Plan, Work
from .store import Store

# Python 3.11 is slow to look up an enum's members.
_STATE, _VALUE, _QUEUE, _ENTER, _EXIT, _NEXT = Work.STATE, Work.VALUE, Work.QUEUE, Route.ENTER, Route.EXIT, Route.NEXT
_ALL_DEAD: Any = None  # stands for a dead step's outputs, however many


class Machine:
    """Calls `on_ready` with each task that becomes ready; whoever drives it calls `step` with one."""

    def __init__(
        self,
        plan: Plan,
        store: Store,
        feeds: Sequence[Any],
        on_ready: Callable[[OpStep], None],
        owner: Owner,
        log: Callable[[OpStep], None],
        quiet: bool = False,
        counts: dict[Operation, int] | None = None,
    ) -> None:
        self.plan = plan
        self.store = store
        self.root = Iteration(plan.flow.root, None, ())
        self.ready = 0  # how many tasks are ready
        self.waiters: list[Attempt] = []
        self.log = log  # also told of each task that becomes ready
        self._on_ready = on_ready
        self._owner = owner
        self._quiet = quiet
        self._earlier_runs = counts or (store.count_run(plan.counted_ops) if plan.counted_ops else {})
        if plan.functions:
            self.context = contextvars.copy_context()  # the caller's, which each Python function gets a copy of
        self._fresh: list[OpStep] = []
        self._dead: list[tuple[Node, Iteration]] = []
        if feeds:
            self._fresh += plan.starters
            for node, value in zip(plan.feed_nodes, feeds, strict=True):
                self._send(node, self.root, (value,), None)
            self._settle()
        else:
            self.announce(plan.starters)

    def step(self, task: OpStep) -> None:
        node = task.node
        if not node.direct:
            arguments = self.take(task)
            if node.work is _QUEUE:
                self._attempt(task, arguments[: len(node.inputs)])
            else:
                self.deliver(task, self.compute(task, arguments))
            return
        # The same transition, for the common step that needs only rules 1 and 2.
        slots, waiting = self.root.slots, self.root.waiting
        first = node.first
        count = node.end - first
        self.ready -= 1
        if count == 2:
            x, y = slots[first], slots[first + 1]
            slots[first] = slots[first + 1] = None
            value = node.kernel(x, y)
        elif count == 1:
            x, slots[first] = slots[first], None
            value = node.kernel(x)
        elif count:
            arguments = slots[first : node.end]
            slots[first : node.end] = (None,) * count
            value = node.kernel(*arguments)
        else:
            value = self.store.state_of(node.operation) if node.work is _STATE else node.kernel()
        for slot, consumer, port in node.edges:
            if not port:
                slots[slot] = value
            counter = consumer.counter
            left = waiting[counter] = waiting[counter] - 1
            if not left:
                self.ready += 1
                self.log(consumer)
                self._on_ready(consumer)

    def peek(self, task: OpStep) -> list[Any]:
        """A ready task's inputs, then the tokens of its control edges."""
        return (task.iteration or self.root).slots[task.node.first : task.node.end]

    def take(self, task: OpStep) -> list[Any]:
        """Begin a step: empty its slots and return what they held."""
        node, slots = task.node, (task.iteration or self.root).slots
        arguments = slots[node.first : node.end]
        slots[node.first : node.end] = (None,) * len(arguments)
        self.ready -= 1
        return arguments

    def compute(self, task: OpStep, arguments: list[Any]) -> Sequence[Any]:
        """The middle of a step: call its kernel. This leaves the machine as it was."""
        node = task.node
        work = node.work
        if node.controls:
            arguments = arguments[: -len(node.controls)]
        if work is _VALUE:
            return (node.kernel(*arguments),)
        if work is Work.STATE:
            return (self.store.state_of(node.operation),)
        if work is Work.CONTEXT:
            occasion = (self._earlier_runs[node.operation], *task.path)
            return (node.kernel(Context(node.operation, self.store.data_seed, occasion, self._quiet), *arguments),)
        outputs: Sequence[Any] = (
            self.context.copy().run(node.kernel, *arguments) if work is Work.FUNCTION else node.kernel(*arguments)
        )
        return outputs

    def deliver(self, task: OpStep, outputs: Sequence[Any], token: Any = None) -> None:
        """End a step: hand its outputs to its consumers, and `token` along its control edges."""
        self._route(task.node, task.iteration or self.root, outputs, token)
        self._settle()

    def _settle(self) -> None:
        while self._dead:
            node, iteration = self._dead.pop()
            iteration.slots[node.first : node.end] = (None,) * (node.end - node.first)
            self._route(node, iteration, _ALL_DEAD, DEAD)
        fresh = self._fresh
        if fresh:
            if len(fresh) > 1:
                fresh.sort(key=_creation_order)
            self.announce(fresh)
            fresh.clear()

    def announce(self, tasks: Sequence[OpStep]) -> None:
        self.ready += len(tasks)
        for task in tasks:
            self.log(task)
            self._on_ready(task)

    def _route(self, node: Node, iteration: Iteration, outputs: Sequence[Any], token: Any) -> None:
        route, loop = node.route, iteration.loop
        if route is _ENTER:
            self._enter(node, iteration, outputs, token)
        elif loop is None or (route is not _EXIT and route is not _NEXT):
            self._send(node, iteration, outputs, token)
        elif token is DEAD:
            pass  # a dead NextIteration ends its line; a dead Exit waits for the loop's end
        elif route is _EXIT:
            if node not in loop.exited:
                loop.exited |= {node}
                self._send(node, loop.parent, outputs, token)
        elif iteration is not loop.iterations[-1]:
            self._send(node, loop.iterations[loop.iterations.index(iteration) + 1], outputs, token)
        else:
            loop.postponed += ((node, outputs, token),)
            self._start_postponed(loop)
        if loop is not None:
            iteration.busy -= 1
            if not iteration.busy:
                self._retire(loop)

    def _send(self, node: Node, iteration: Iteration, outputs: Sequence[Any], token: Any) -> None:
        slots, waiting = iteration.slots, iteration.waiting
        for slot, consumer, port in node.edges:
            value = token if port < 0 or outputs is _ALL_DEAD else outputs[port]
            counter = consumer.counter
            is_merge = consumer.route is MERGE_ROUTE or consumer.route is LOOP_MERGE_ROUTE
            if is_merge and port >= 0:
                undecided = waiting[counter + 1]
                waiting[counter + 1] = max(undecided - 1, 0) if value is DEAD else 0
                if not undecided or waiting[counter + 1]:
                    continue
                slots[consumer.first : consumer.first + 2] = value, np.int32(slot)
            else:
                slots[slot] = value
            waiting[counter] -= 1
            if waiting[counter]:
                continue
            if iteration.loop is not None:
                iteration.busy += 1
            if (
                consumer.may_be_dead
                and _any_dead(slots[consumer.first : consumer.first + 1 if is_merge else consumer.end])
                and not consumer.operation.record.runs_when_dead
            ):
                self._dead.append((consumer, iteration))
            else:
                self._fresh.append(consumer if iteration.loop is None else OpStep(consumer, iteration))

    def _enter(self, node: Node, iteration: Iteration, outputs: Sequence[Any], token: Any) -> None:
        frame = self.plan.flow.entered[node]
        loop = iteration.children.get(frame)
        if loop is None:
            loop = iteration.children[frame] = LoopRun(frame, iteration)
            iteration.busy += iteration.loop is not None
            self._start_iteration(loop)
        is_invariant = node.operation.attrs.get("is_constant")
        if is_invariant:
            loop.invariants += ((node, outputs, token),)
        for target in loop.iterations if is_invariant else loop.iterations[:1]:
            self._send(node, target, outputs, token)
        loop.enters_left -= 1
        self._retire(loop)

    def _start_iteration(self, loop: LoopRun) -> None:
        iteration = Iteration(loop.frame, loop, (*loop.parent.path, loop.started))
        loop.started += 1
        loop.iterations += (iteration,)
        parcels, loop.postponed = loop.invariants + loop.postponed, ()
        for node, outputs, token in parcels:
            self._send(node, iteration, outputs, token)

    def _start_postponed(self, loop: LoopRun) -> None:
        if loop.postponed and len(loop.iterations) < loop.frame.parallel_iterations:
            self._start_iteration(loop)

    def _retire(self, first: LoopRun) -> None:
        """End the iterations that are over, and the loops that have none left, from the inside out."""
        loop: LoopRun | None = first
        while loop is not None:
            while loop.iterations and not loop.iterations[0].busy and not loop.enters_left:
                loop.iterations = loop.iterations[1:]
                self._start_postponed(loop)
            if loop.iterations:
                return
            parent = loop.parent
            del parent.children[loop.frame]
            for node in loop.frame.exits:
                if node not in loop.exited:
                    self._send(node, parent, _ALL_DEAD, DEAD)
            parent.busy -= parent.loop is not None
            loop = parent.loop

    def _attempt(self, task: OpStep, arguments: list[Any]) -> None:
        queue: Queue = arguments[0]
        with queue.lock:
            result = task.node.kernel(*arguments)
            if isinstance(result, Attempt):
                result.owner, result.task = self._owner, task
                self.waiters.append(result)
                result.line().append(result)
            else:
                self.deliver(task, result)
            self._serve(queue, task)

    def poll(self) -> None:
        """Let waiting queue ops use what other runs have brought."""
        for queue in dict.fromkeys(attempt.queue for attempt in self.waiters):
            with queue.lock:
                self._serve(queue, None)

    def _serve(self, queue: Queue, stepping: OpStep | None) -> None:
        served = queue.serve(self._owner)
        for attempt in served:
            self.waiters.remove(attempt)
            if attempt.error is None:
                self.deliver(attempt.task, attempt.outputs())
        for attempt in served:
            if attempt.error is not None:
                raise attempt.error if attempt.task is stepping else WaiterFailed(attempt.task, attempt.error)

    def withdraw(self) -> None:
        """Cancel the queue ops that still wait."""
        while self.waiters:
            attempt = self.waiters.pop()
            attempt.queue.withdraw(attempt)

    def deadlock(self) -> OpError:
        waiting = ", ".join(f"{attempt.task.name!r} on {attempt.queue.name!r}" for attempt in self.waiters)
        message = f"Every op left in this run waits on a queue that nothing serves: {waiting}."
        return DeadlineExceededError.because(message, self.waiters[0].task.op)

    def result(self, position: int) -> Any:
        """One fetch's value, copied for the caller, once the run is over."""
        slot = self.plan.result_slots[position]
        if slot is None:
            return None
        value = self.root.slots[slot]
        if value is DEAD or value is None:
            fetch = self.plan.flow.fetches[position]
            message = f"The fetch {fetch.name!r} has no value: it lies on a branch that was not taken."
            raise InvalidArgumentError.because(message, getattr(fetch, "op", None))
        return to_caller(contents(value))


def _creation_order(task: OpStep) -> tuple[int, tuple[int, ...]]:
    return task.node.index, task.path


def _any_dead(values: list[Any]) -> bool:
    for value in values:  # noqa: SIM110 - `in` would compare arrays, and a generator is slower
        if value is DEAD:
            return True
    return False
