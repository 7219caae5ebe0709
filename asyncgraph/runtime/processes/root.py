"""The root's end: it offers its children's steps to the policy, and gives a child the turn for each that is picked."""

from __future__ import annotations

import contextlib
import os
import select
from collections.abc import Hashable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...errors import InternalFailure
from ...policies.waits import Actor, Wait
from ..clock import real_sleep, real_time
from ..connections import is_ready
from ..outside import activity, descriptor_of_process, is_alive, kill_by_descriptor, parent_of, process_paths
from ..replacing import copy_of_builtin
from ..scheduler import Scheduler
from ..timers import TOGETHER, Timer
from ..waiting import Waits
from .group import Group
from .line import Line, real_close
from .messages import Command, Offer, Point, Report, Signal, Welcome
from .pickles import dumps, loads

__tracebackhide__ = True

_LOOK_AT_THE_TIME = 0.05  # seconds, while a child has the turn
_SECONDS_TO_ARRIVE = 2.0  # for which a new child may sleep before it is taken not to be coming
_SECONDS_TO_DIE = 1.0
_new_poll = copy_of_builtin(select.poll)
_RAN_FREELY = "a child process went on without the scheduler, so real time set its order"
_DIED = "a child process died in a way that left no record of its steps"


class RemoteWait(Timer):
    """A child's step. Only one whose `kind` says so is a timer."""

    __slots__ = ("between_turns", "child", "kind", "process")
    is_remote = may_wake_threads = True
    is_of_a_loop = False

    def __init__(self, child: Child, offer: Offer) -> None:
        Wait.__init__(self, offer.actor, offer.key, offer.rank)
        self.child, self.kind, self.process, self.between_turns = child, offer.kind, offer.process, True
        self.when = self.set_at = offer.when or 0.0
        self.is_sleep = offer.is_sleep
        self.is_cancelled = self.is_deadline = self.is_delayed = self.may_be_delayed = False

    def is_between_turns(self) -> bool:
        return self.between_turns

    def take(self) -> None:
        self.child.root.take(self)


class Child:
    """What the root knows of one."""

    def __init__(self, root: Root, pid: int, actor: Actor) -> None:
        self.root, self.pid, self.actor = root, pid, actor
        self.line: Line | None = None
        self.lifeline: Line | None = None  # the kernel kills the child when this closes
        self.report = Report()
        self.offers: dict[str, RemoteWait] = {}
        self.next_timer: RemoteWait | None = None
        self.changes: dict[Hashable, Any] = {}  # that it has not been sent yet
        self.looked_at: Any = None  # the time of its latest report
        self.has_the_turn = False
        self.end = descriptor_of_process(pid)

    def is_dead(self, seconds: float = 0) -> bool:
        return self.end is None or is_ready(self.end, seconds=seconds)

    def kill(self) -> None:
        if self.end is not None:
            kill_by_descriptor(self.end)
            self.is_dead(_SECONDS_TO_DIE)
        self.forget()

    def forget(self) -> None:
        """It has died."""
        for line in filter(None, (self.line, self.lifeline)):
            line.close()
        if self.end is not None:
            real_close(self.end)
        self.end = None


class Root(Group):
    is_root = True

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler, f"\0asyncgraph-{os.urandom(12).hex()}", 0)
        self.children: list[Child] = []  # that take turns
        self._freed: list[Child] = []
        self._listener: Line | None = None
        self._callers: dict[int, list[Line]] = {}  # by process id, until they are welcomed
        self._admitted = self._signalled = 0
        self._has_stopped = False
        self.shared["root"] = os.getpid()

    def listen(self) -> None:
        self._listener = self._listener or Line.listening_at(self.address)

    def next_step(self) -> Wait | None:
        return self.scheduler.pick()

    def gather(self) -> bool:
        scheduler, before = self.scheduler, self.scheduler.handovers
        self._admit()
        for child in list(self.children):
            if self._may_have_news(child):
                self._command(child, Command.LOOK)
        if scheduler.handovers != before:
            return True
        return self._send_a_signal()

    def _may_have_news(self, child: Child) -> bool:
        now, timer = self.scheduler.clock.now, child.next_timer
        if child.report.is_outstanding or (timer is not None and timer.when <= now + TOGETHER) or child.is_dead():
            return True
        return (child.report.is_waiting or bool(self.scheduler.world.children)) and child.looked_at != self._time()

    def _time(self) -> Hashable:
        return self.scheduler.handovers, self.scheduler.clock.now, self.scope.allowance.steps_taken

    def take(self, wait: RemoteWait) -> None:
        del wait.child.offers[wait.key]
        self.scheduler.timers.due.pop(wait, None)
        self._command(wait.child, Command.TAKE, wait.key)

    # New children.

    def _admit(self) -> None:
        while (started := self.shared.get(("started", self._admitted + 1))) is not None:
            self._admitted += 1
            pid, actor, is_forked = started
            self.children.append(child := Child(self, pid, self.scope.actors.known_by_key(actor)))
            if not self._await_arrival(child):
                self._lose(child, has_taken_steps=False)
                continue
            makers = [observer.for_a_child(is_forked) for observer in self.scope.observers]
            faults = tuple(each for each in self.scope.faults if each in ("preempt", "delay"))
            clocks = self.scheduler.clock.origins
            child.changes = dict(self.shared.values)
            self._command(
                child,
                Welcome(
                    child.actor,
                    self._admitted,
                    [each for each in makers if each is not None],
                    self.scope.waits.labels(),
                    faults,
                    clocks,
                    self.scope.has_other_hashes,
                ),
            )

    def _await_arrival(self, child: Child) -> bool:
        """Anybody may call, but only a process that the program has started is ever read from."""
        assert self._listener is not None
        ran_at = real_time()
        while len(self._callers.get(child.pid, ())) < 2:
            if _is_any_ready(self._listener.descriptor, child.end) and is_ready(self._listener.descriptor):
                line, pid = self._listener.accept()
                self._callers.setdefault(pid, []).append(line)
            elif child.is_dead() or real_time() - ran_at > _SECONDS_TO_ARRIVE:
                return False
            elif not activity(f"/proc/{child.pid}").is_asleep:
                ran_at = real_time()
        child.lifeline, child.line = self._callers.pop(child.pid)
        return True

    # The exchange.

    def _command(self, child: Child, command: Command | Welcome, argument: Any = None) -> None:
        """Give the child the turn until it reports."""
        child.has_the_turn = True
        try:
            answer = self._exchange(child, command, argument)
            while isinstance(answer, Point):
                pauses = self.scope.error is None and self.scheduler.scope.waits.pauses_at(*answer)
                answer = self._exchange(child, pauses)
        except ConnectionError:
            self._lose(child)
            return
        except BaseException as error:  # the child cannot be asked anything in the middle of its step
            self._drop(child, is_killed=isinstance(error, Exception))
            raise
        child.has_the_turn = False
        self._follow(child, answer)

    def _exchange(self, child: Child, *message: Any) -> Any:
        assert child.line is not None
        self.turn_leaves()
        self._pass_on(self.shared.take_changes())
        changes, child.changes = child.changes, {}
        child.line.send(dumps((message, changes), self.scope.actors.refer))
        while not is_ready(child.line.descriptor, seconds=_LOOK_AT_THE_TIME):
            self.scheduler.check_time()
        answer, changes, updates = loads(child.line.receive(), self.scope.actors.resolve)
        self._pass_on(changes)
        child.changes.clear()
        self.turn_arrives(changes)
        for observer in self.scope.observers:
            if (told := updates.get(type(observer).__name__)) is not None:
                observer.take_update(told)
        return answer

    def _pass_on(self, changes: dict[Hashable, Any]) -> None:
        for child in self.children:
            child.changes.update(changes)

    def _follow(self, child: Child, report: Report) -> None:
        child.report, child.looked_at = report, self._time()
        if report.evidence is not None:
            self.scope.evidence.add(report.evidence)
        if report.failure:
            self.scope.failure = self.scope.failure or InternalFailure(f"In a child process:\n{report.failure}")
        self._mirror(child, report)
        if report.is_ending:
            self._await_death(child)

    def _mirror(self, child: Child, report: Report) -> None:
        """Offer what the child offers. The clock needs to know of its next timer too."""
        offers, timers, keys = self.scheduler.offers, self.scheduler.timers, {offer.key for offer in report.offers}
        for key in [key for key in child.offers if key not in keys]:
            offers.withdraw(wait := child.offers.pop(key))
            timers.due.pop(wait, None)
        for offer in report.offers:
            if offer.key not in child.offers:
                offers.offer(wait := child.offers.setdefault(offer.key, RemoteWait(child, offer)))
                timers.due.update({} if offer.when is None else {wait: None})
            child.offers[offer.key].between_turns = offer.is_between_turns
        timer, known = report.next_timer, child.next_timer
        if known is not None and (timer is None or timer.key != known.key):
            timers.cancel(known)
            child.next_timer = None
        if timer is not None and child.next_timer is None:
            child.next_timer = RemoteWait(child, timer)
            timers.add(child.next_timer)
        offers.has_callbacks_elsewhere = any(
            wait.kind == "Turn" for each in self.children for wait in each.offers.values()
        )

    def _send_a_signal(self) -> bool:
        """Each goes to its child as a command, so that it arrives at the same step in every run."""
        sent: Signal | None = self.shared.get(("signal", self._signalled + 1))
        if sent is None:
            return False
        self._signalled += 1
        for child in [each for each in self.children if each.pid == sent.pid]:
            self._command(child, Command.SIGNAL, sent)
        return True

    # A child's end.

    def _remove(self, child: Child) -> None:
        self.children.remove(child)
        self._mirror(child, Report())
        self.scheduler.handovers += 1  # its end may be what another waits for

    def _await_death(self, child: Child) -> None:
        """What it does after its last report, such as running finalizers, is part of that step."""
        maker, settler = parent_of(child.pid), self.scheduler.world.settler
        while not child.is_dead(_LOOK_AT_THE_TIME):
            if settler.settle(lambda: process_paths([child.pid]), _SECONDS_TO_DIE) or not child.is_dead(0.2):
                self._drop(child, is_killed=False)  # it has become another program, or waits as it ends
                self.scope.evidence.assume("a child process does the same whenever it runs")
                return
        self._note_death(child)
        if maker == self.shared.get("fork server"):  # which passes the status on
            deadline = real_time() + _SECONDS_TO_DIE
            while parent_of(child.pid) == maker and real_time() < deadline:
                real_sleep(0.0002)
            settler.settle(lambda: [f"/proc/{maker}"], _SECONDS_TO_DIE)

    def _note_death(self, child: Child) -> None:
        self._remove(child)
        child.forget()
        self.shared["ended", child.pid] = True
        self.shared.count("releases")

    def _lose(self, child: Child, has_taken_steps: bool = True) -> None:
        if child.is_dead(0.2):
            self.scope.evidence.doubt(_DIED if has_taken_steps else None)
            self._await_death(child)
        else:
            self.scope.evidence.doubt(_RAN_FREELY)
            self._drop(child, is_killed=False)

    def _drop(self, child: Child, is_killed: bool) -> None:
        if is_killed:
            child.kill()
            self._note_death(child)
            return
        self._remove(child)
        self._freed.append(child)
        self.shared["controlled", child.pid] = False
        self.scheduler.world.children.add(child.pid)
        if child.line is not None:
            child.line.close()

    # What the scheduler asks.

    def has_work_elsewhere(self) -> bool:
        return any(child.report.is_outstanding for child in self.children)

    def waits_elsewhere(self) -> list[Waits]:
        for child in [each for each in self.children if not each.has_the_turn]:
            self._command(child, Command.TELL_WAITS)
        return [child.report.waits for child in self.children if child.report.waits is not None]

    def is_any_at_work(self) -> bool:
        return self.shared.get(("started", self._admitted + 1)) is not None or any(
            not child.report.is_idle for child in self.children
        )

    def stop(self) -> None:
        """Idle workers are spared at first, since their pool needs them to wind down."""
        for child in [each for each in self.children if self._has_stopped or not each.report.is_idle]:
            self._finish(child, is_killed=True)
        self._has_stopped = True

    def _finish(self, child: Child, is_killed: bool) -> None:
        if not child.has_the_turn:
            with contextlib.suppress(Exception):  # such as the time limit, which has been passed already
                self._command(child, Command.FINISH)
        if child in self.children:
            self._drop(child, is_killed)

    def finish(self, was_interrupted: bool = False) -> None:
        """A test may leave a child running, as it may without us. A script or a trial may not."""
        scope = self.scope
        is_over = was_interrupted or scope.error is not None or scope.ends_children
        with contextlib.suppress(Exception):
            self._admit()
        for child in list(self.children):
            self._finish(child, is_over or (scope.is_trial and not child.report.is_idle))
        for child in self._freed if is_over else ():
            child.kill()
        scope.left_running = [child for child in self._freed if is_alive(child.pid)]
        self.close()

    def close(self) -> None:
        with contextlib.suppress(Exception):
            self._admit()  # one that finds nobody listening takes it that the root has died
        for child in list(self.children):
            self._drop(child, is_killed=False)
        for line in filter(None, [self._listener, *(each for lines in self._callers.values() for each in lines)]):
            line.close()
        for child in [each for each in _ever_freed if each.is_dead()]:
            child.forget()
            _ever_freed.remove(child)
        _ever_freed.extend(self._freed)
        super().close()


_ever_freed: list[Child] = []  # their lifelines stay open until they have died, or this process has


def _is_any_ready(*descriptors: int | None) -> bool:
    poll = _new_poll()
    for descriptor in filter(None, descriptors):
        poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(_LOOK_AT_THE_TIME * 1000))


os.register_at_fork(after_in_child=_ever_freed.clear)
