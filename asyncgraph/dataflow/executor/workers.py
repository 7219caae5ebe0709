"""Carries out the jobs that suspend: async functions as tasks, blocking ones and heavy kernels on threads.

On asyncio a job is a plain task that is cancelled once, so its cleanup may await, as under `asyncio.TaskGroup`. On trio
it stays cancelled, which is the rule there.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import heapq
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import anyio.abc
import numpy as np

from ...core.schedule import StepName
from ...core.text import show_error
from ...errors import CancelledError
from ...policies.waits import OWNER, Actor
from ...runtime.current import current_scope, is_asyncio
from ..ops.functions import UserFunction
from .overlap import Failure, Job, Overlap, function_inputs
from .signals import SessionRuns, Signal

_BLOCKING_THREADS = 256


class Workers:
    def __init__(self, overlap: Overlap, runs: SessionRuns, signal: Signal, name: str) -> None:
        self.running: dict[Job, None] = {}
        self.wakes_always = False  # or else only when nothing is left to do
        self.had_several = False  # jobs that could run at once
        self._overlap = overlap
        self._runs = runs
        self._signal = signal
        self._name = name
        self._loop: Any = asyncio._get_running_loop() if is_asyncio() else None
        self._group: anyio.abc.TaskGroup | None = None
        self._cancelled: set[Job] = set()
        self._pools: dict[bool, ThreadPoolExecutor] = {}

    async def serve(self, drive: Callable[[], Awaitable[Any]]) -> None:
        """Await `drive`, which launches jobs; then cancel those that are left, and wait until they have cleaned up."""
        overlap, stopped = self._overlap, None
        try:
            async with contextlib.AsyncExitStack() as stack:
                if self._loop is None:
                    self._group = await stack.enter_async_context(anyio.create_task_group())
                try:
                    await drive()
                except BaseException as error:
                    stopped = error  # raised in here, the task group would wrap it
                overlap.failure, failure = Failure((), None, stopped or BaseException()), overlap.failure
                overlap.drop(list(overlap.unfinished))
                self.launch()
                if self._loop is not None and self.running and not isinstance(stopped, GeneratorExit):
                    stopped = await self._wind_down() or stopped
                overlap.failure = failure
        finally:
            self._runs.release(len(self.running))
            for job in list(overlap.claimants):
                overlap.let_go(job)
            for pool in self._pools.values():
                pool.shutdown(cancel_futures=True)
        if stopped is not None:
            raise stopped

    async def _wind_down(self) -> BaseException | None:
        """Returns a cancellation that came meanwhile."""
        cancellation = None
        with anyio.CancelScope(shield=True):
            while tasks := [job.worker for job in self.running if not job.worker.done()]:
                try:
                    await asyncio.wait(tasks)
                except asyncio.CancelledError as error:
                    cancellation = error
                    for task in tasks if current_scope() and current_scope().error else ():  # type: ignore[union-attr]
                        task.cancel()  # the cleanup itself is stuck
        return cancellation

    def launch(self) -> None:
        """Start what may start, and cancel what a failure has made pointless."""
        overlap = self._overlap
        if overlap.failure is not None:
            for job in self.running:
                if job not in overlap.unfinished and job not in self._cancelled:
                    self._cancelled.add(job)
                    if self._loop is None or getattr(job.worker.get_coro(), "cr_suspended", True):
                        job.worker.cancel()
        startable = overlap.startable
        self.had_several = self.had_several or len(startable) + len(self.running) > 1
        while startable:
            if startable[0][1] not in overlap.unfinished:
                heapq.heappop(startable)
            elif self._runs.admit(self._signal):
                self._start(heapq.heappop(startable)[1])
            else:
                break

    def _start(self, job: Job) -> None:
        self.running[job] = None
        context = self._overlap.context_for(job) if job.task and job.task.node.function else contextvars.copy_context()
        if self._group is not None:
            job.worker = anyio.CancelScope()
            context.run(self._group.start_soon, self._work_on_trio, job)
            return
        job.worker = asyncio.Task(self._work(job), loop=self._loop, context=context)
        if (control := getattr(self._loop, "_control", None)) is not None and not control.scheduler.is_closed:
            assert job.task is not None
            step = StepName.of(job.task, self._overlap.local_names)
            actor = Actor(self._name + "-" + re.sub(r"[^\w.]", "-", str(step), flags=re.ASCII), "task")
            actor.owner, actor.label = actor, step.op.partition("~")[0].rpartition("/")[2]
            context.run(OWNER.set, actor)
            control.scheduler.scope.add_actor(job.worker, actor)

    async def _work_on_trio(self, job: Job) -> None:
        with job.worker:
            await self._work(job)

    async def _work(self, job: Job) -> None:
        overlap = self._overlap
        assert job.task is not None
        function = job.task.node.function
        try:
            if job in overlap.unfinished:
                if function is None or function.timeout is not None or not function.is_async:
                    outputs = await self._carry_out(job, function)
                else:
                    outputs = function.outputs(await function.call(*function_inputs(job)))
                if job in overlap.unfinished:
                    overlap.finish(job, outputs)
        except Exception as error:
            if job in overlap.unfinished:
                overlap.fail_job(job, error)
            elif overlap.failure is not None:
                overlap.failure.error.add_note(f"While it was cancelled, {job.task.name!r} raised {show_error(error)}")
        except (KeyboardInterrupt, SystemExit) as error:
            overlap.fail(Failure((), None, error))
        except asyncio.CancelledError:
            if job in overlap.unfinished:
                overlap.fail(
                    Failure(
                        job.position,
                        job.task,
                        CancelledError.because("The op was cancelled from inside itself.", job.task.op),
                    )
                )
        finally:
            del self.running[job]
            self._runs.release(1)
            if job.outputs is None:
                overlap.release(overlap.abandon(job))
            else:
                job.worker = None  # its result may be kept for long, and must not keep the task
            if overlap.startable or overlap.failure is not None:
                self.launch()
            if self.wakes_always or not self.running or overlap.failure is not None:
                self._signal.wake()

    async def _carry_out(self, job: Job, function: UserFunction | None) -> Sequence[Any]:
        seconds = function and function.timeout
        if function is not None and function.is_async:
            work = _converted(function, function_inputs(job))
        else:
            work = self._on_thread(job, function is not None)
        if not seconds:
            return await work
        if self._loop is not None:
            async with asyncio.timeout(seconds):
                return await work
        with anyio.fail_after(seconds):
            return await work

    async def _on_thread(self, job: Job, is_blocking: bool) -> Sequence[Any]:
        # The pools belong to this run, so that none of its threads outlives it.
        if is_blocking not in self._pools:
            size = _BLOCKING_THREADS if is_blocking else max(os.cpu_count() or 1, 2)
            self._pools[is_blocking] = ThreadPoolExecutor(size, "asyncgraph")
        future: Future[Any] = self._pools[is_blocking].submit(np.errstate(all="ignore")(self._overlap.compute), job)
        done = Signal()
        future.add_done_callback(lambda _: done.wake())
        try:
            while not future.done():
                await done.wait_async(None)
        finally:
            future.cancel()
            with anyio.CancelScope(shield=True):  # a thread cannot be stopped, only awaited
                while not future.done():
                    with contextlib.suppress(asyncio.CancelledError):
                        await done.wait_async(None)
        outputs: Sequence[Any] = future.result()
        return outputs


async def _converted(function: UserFunction, inputs: list[Any]) -> Sequence[Any]:
    return function.outputs(await function.call(*inputs))
