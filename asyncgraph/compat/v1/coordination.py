"""The threads that keep queues filled."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

from ... import errors
from ...dataflow.graph.arguments import also_takes
from ...dataflow.graph.defaults import add_to_collection, get_default_session
from ...dataflow.graph.graph import GraphKeys
from ...dataflow.ops.queues import QueueBase
from ...dataflow.session import Session

__all__ = ["Coordinator", "QueueRunner", "add_queue_runner", "start_queue_runners"]


class Coordinator:
    """Lets any thread ask all to stop, and hands the first error to the one that joins them."""

    def __init__(self, clean_stop_exception_types: Sequence[type[BaseException]] | None = None) -> None:
        self._clean = tuple(clean_stop_exception_types or (errors.OutOfRangeError,))
        self._stop = threading.Event()
        self._lock = threading.Lock()
        self._threads: list[threading.Thread] = []
        self._error: BaseException | None = None
        self.joined = False

    def request_stop(self, ex: Any = None) -> None:
        """Ask all threads to stop, because of the error `ex` if one is given."""
        error = ex[1] if isinstance(ex, tuple) else ex
        with self._lock:
            if not self._stop.is_set() and error is not None and not isinstance(error, self._clean):
                self._error = error
            self._stop.set()

    def should_stop(self) -> bool:
        """Whether a stop has been asked for."""
        return self._stop.is_set()

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        """Wait until a stop is asked for, and say whether one was."""
        return self._stop.wait(timeout)

    def clear_stop(self) -> None:
        """Forget the stop and its error."""
        self.joined, self._error = False, None
        self._stop.clear()

    @contextlib.contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        """A block whose exception asks for a stop."""
        try:
            yield
        except Exception as error:
            self.request_stop(error)

    def register_thread(self, thread: threading.Thread) -> None:
        """Have `join` wait for this thread too."""
        self._threads.append(thread)

    def raise_requested_exception(self) -> None:
        """Raise the error that the stop was asked for with, if any."""
        if self._error is not None:
            raise self._error

    def join(
        self,
        threads: Sequence[threading.Thread] | None = None,
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        """Wait for the threads, then raise the first error that one reported."""
        waited_for = [*self._threads, *(threads or ())]
        for thread in waited_for:
            while thread.is_alive() and not self._stop.is_set():
                thread.join(1.0)
        deadline = time.monotonic() + stop_grace_period_secs
        for thread in waited_for:
            if thread.is_alive():
                thread.join(max(deadline - time.monotonic(), 0))
        self.joined, self._threads = True, []
        self.raise_requested_exception()
        stragglers = sorted({thread.name for thread in waited_for if thread.is_alive()})
        if stragglers and not ignore_live_threads:
            raise RuntimeError(f"Coordinator stopped with threads still running: {' '.join(stragglers)}")


class QueueRunner:
    """Runs each enqueue op over and over on a thread of its own, and closes the queue when all run dry."""

    @also_takes(queue_runner_def=None, import_scope=None)
    def __init__(
        self,
        queue: QueueBase,
        enqueue_ops: Sequence[Any],
        close_op: Any = None,
        cancel_op: Any = None,
        queue_closed_exception_types: Sequence[type[errors.OpError]] | None = None,
    ) -> None:
        if not enqueue_ops:
            raise ValueError("A QueueRunner needs at least one enqueue op.")
        self.queue = queue
        self.name = queue.name
        self.enqueue_ops = list(enqueue_ops)
        self.close_op = queue.close() if close_op is None else close_op
        self.cancel_op = queue.close(cancel_pending_enqueues=True) if cancel_op is None else cancel_op
        self.exceptions_raised: list[Exception] = []
        self._ends = tuple(queue_closed_exception_types or (errors.OutOfRangeError,))
        self._active: dict[Session, int] = {}
        self._lock = threading.Lock()

    def create_threads(
        self, sess: Session, coord: Coordinator | None = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        """A thread for each enqueue op, and one that closes the queue on a stop."""
        with self._lock:
            if self._active.get(sess):
                return []
            self._active[sess] = len(self.enqueue_ops)
        threads = [
            threading.Thread(target=self._feed, args=(sess, op, coord), daemon=daemon) for op in self.enqueue_ops
        ]
        if coord is not None:
            threads.append(threading.Thread(target=self._cancel_on_stop, args=(sess, coord), daemon=daemon))
            for thread in threads:
                coord.register_thread(thread)
        for thread in threads if start else ():
            thread.start()
        return threads

    def _feed(self, session: Session, op: Any, coordinator: Coordinator | None) -> None:
        ran_dry = False
        try:
            while coordinator is None or not coordinator.should_stop():
                session._run_in_background(op)
        except self._ends:
            ran_dry = True
        except Exception as error:
            if coordinator is not None:
                coordinator.request_stop(error)
            elif not session._environment.runs.closed:
                self.exceptions_raised.append(error)
                print(f"QueueRunner for {self.name!r} stopped: {error}", file=sys.stderr)
        with self._lock:
            self._active[session] -= 1
            is_last = not self._active[session]
        if ran_dry and is_last:
            _close(session, self.close_op)

    def _cancel_on_stop(self, session: Session, coordinator: Coordinator) -> None:
        while not coordinator.wait_for_stop(1.0) and not session._environment.runs.closed:
            pass
        _close(session, self.cancel_op)


def _close(session: Session, op: Any) -> None:
    with contextlib.suppress(errors.CancelledError, RuntimeError):  # the queue or the session is closed already
        session._run_in_background(op)


def add_queue_runner(qr: QueueRunner, collection: str = GraphKeys.QUEUE_RUNNERS) -> None:
    """List a runner for `start_queue_runners`."""
    add_to_collection(collection, qr)


def start_queue_runners(
    sess: Session | None = None,
    coord: Coordinator | None = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = GraphKeys.QUEUE_RUNNERS,
) -> list[threading.Thread]:
    """Start the graph's queue runners, and return their threads."""
    session = sess or get_default_session()
    if session is None:
        raise ValueError("No default session. Use `with Session():`, or pass sess=.")
    runners: list[QueueRunner] = session.graph.get_collection(collection)
    return [thread for runner in runners for thread in runner.create_threads(session, coord, daemon, start)]
