"""Carries out the jobs that suspend: async functions as tasks, blocking ones and heavy kernels on threads."""

from __future__ import annotations

import contextvars
import heapq
import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import anyio
import anyio.abc
import anyio.lowlevel
import numpy as np

from ..graph.values import to_caller
from ..ops.cells import contents
from ..program.flow import Task
from .failures import blame
from .machine import Machine
from .overlap import Failure, Job, Overlap
from .plan import Work
from .waking import Signal, Traffic

_BLOCKING_THREADS = 256
_JOBS_BETWEEN_PAUSES = 64


class Workers:
    def __init__(
        self, group: anyio.abc.TaskGroup, machine: Machine, overlap: Overlap, traffic: Traffic, signal: Signal
    ) -> None:
        self._group = group
        self._machine = machine
        self._overlap = overlap
        self._traffic = traffic
        self._signal = signal
        self._claimed: dict[Job, anyio.CancelScope] = {}
        self._pools: dict[bool, ThreadPoolExecutor] = {}

    def launch(self) -> None:
        """Start what may start, and cancel what a failure has made pointless."""
        if self._overlap.failure is not None:
            for job, scope in self._claimed.items():
                if job not in self._overlap.unfinished:
                    scope.cancel()
        while claimed := self._claim():
            self._group.start_soon(self._work, claimed)

    def _claim(self) -> Job | None:
        startable = self._overlap.startable
        while startable and startable[0][1] not in self._overlap.unfinished:
            heapq.heappop(startable)
        if not startable or self._group.cancel_scope.cancel_called or not self._traffic.admit(self._signal):
            return None
        job = heapq.heappop(startable)[1]
        self._claimed[job] = anyio.CancelScope()
        return job

    async def _work(self, job: Job | None) -> None:
        """Go straight on to a job that this one unblocks, without a trip through the event loop."""
        done = 0
        while job is not None:
            with self._claimed[job]:
                await self._carry_out(job)
            del self._claimed[job]
            self._traffic.release(1)
            self._signal.wake()
            done += 1
            if not done % _JOBS_BETWEEN_PAUSES:
                await anyio.lowlevel.checkpoint()
            job = self._claim()
            self.launch()

    async def _carry_out(self, job: Job) -> None:
        task, overlap = job.task, self._overlap
        assert task is not None
        await anyio.lowlevel.checkpoint_if_cancelled()
        function = task.op.attrs.get("_function")
        try:
            if function is not None and function.is_async:
                inputs = [to_caller(contents(value)) for value in job.arguments[: len(task.node.inputs)]]
                outputs = function.outputs(await function.call(*inputs))
            else:
                outputs = await self._on_thread(task, job.arguments)
            with np.errstate(all="ignore"):
                overlap.finish(job, outputs)
        except Exception as error:
            overlap.fail(Failure(job.position, task, blame(task, error)))
        except (KeyboardInterrupt, SystemExit) as error:
            overlap.fail(Failure(0, None, error))

    async def _on_thread(self, task: Task, arguments: list[Any]) -> Sequence[Any]:
        # The pools belong to this run, so that none of its threads outlives it.
        is_blocking = task.node.work is Work.FUNCTION
        if is_blocking not in self._pools:
            size = _BLOCKING_THREADS if is_blocking else max(os.cpu_count() or 1, 2)
            self._pools[is_blocking] = ThreadPoolExecutor(size, "asyncgraph")
        compute = np.errstate(all="ignore")(self._machine.compute)
        future: Future[Any] = self._pools[is_blocking].submit(contextvars.copy_context().run, compute, task, arguments)
        done = Signal()
        future.add_done_callback(lambda _: done.wake())
        try:
            while not future.done():
                await done.wait_async(None)
        finally:
            future.cancel()
            with anyio.CancelScope(shield=True):  # a thread cannot be stopped, only awaited
                while not future.done():
                    await done.wait_async(None)
        arguments.clear()  # the thread may hold the list a moment longer
        outputs: Sequence[Any] = future.result()
        return outputs

    def close(self) -> None:
        self._traffic.release(len(self._claimed))
        for pool in self._pools.values():
            pool.shutdown(cancel_futures=True)
