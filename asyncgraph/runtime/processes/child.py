"""A child's end: it opens a scope of its own, reports the steps that it could take, and takes those that it is told."""

from __future__ import annotations

import atexit
import contextlib
import math
import os
import signal
import threading
import traceback
from collections.abc import Collection
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...agent.hosting import flush_streams, join_threads
from ...policies.waits import Actor, Wait, WaitPolicy
from ..actors import Actors
from ..connections import is_ready
from ..current import local, schedulers
from ..limits import NO_LIMITS
from ..replacing import replaced
from ..scheduler import Scheduler
from ..scope import Scope
from ..threads.controlled import AWAY, PARKED, ControlledThread, Hides, Resume, at_once
from ..timers import TOGETHER, Timer
from . import descriptors
from .calling import Caller, caller, life_of, scheduler_work
from .ending import real_kill
from .group import Group
from .line import Line
from .messages import Command, Offer, Point, Report, Signal, Welcome
from .notes import Use
from .patches import among_processes
from .pickles import dumps, loads

_ASKED_ARRIVALS = 16  # at one point. After so many, only a power of two is worth a message to a policy that rolls dice
_HARMLESS = ("SIGCHLD", "SIGCONT", "SIGURG", "SIGWINCH")
_STOPPING = ("SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU")


class _AsksTheRoot(WaitPolicy):
    def __init__(self, member: Member, labels: Collection[str] | None) -> None:
        self._member, self._labels = member, labels

    def add(self, wait: Wait) -> None:
        """Each report lists all that is ready."""

    def discard(self, wait: Wait) -> None:
        pass

    def pauses_at(self, actor: Actor, label: str, count: int) -> bool:
        if self._labels is None:
            is_of_interest = count <= _ASKED_ARRIVALS or not count & count - 1
        else:
            is_of_interest = label in self._labels
        return is_of_interest and self._member.say(Point(actor, label, count)) == (True,)


class _Interruption(Resume):
    """The main thread runs a signal's handler."""

    __slots__ = ("number",)
    number: int

    def take(self) -> ControlledThread:
        self.thread.signals.append(self.number)
        return self.thread


class Member(Group):
    def __init__(self, scheduler: Scheduler, address: str, line: Line, number: int) -> None:
        super().__init__(scheduler, address, number)
        self.pid = os.getpid()
        self.has_begun = False
        self._line = line
        self._waits_are_wanted = self._has_finished = False

    def say(self, answer: Point | Report) -> tuple[Any, ...]:
        """Returns the root's next message, which is empty if this process is to go its own way."""
        try:
            self._send(answer)
            message, changes = loads(self._line.receive(), self.scope.actors.resolve)
        except BaseException as error:  # also Ctrl-C, which reaches every process at once
            self.scheduler.close()
            if isinstance(error, ConnectionError):
                return ()
            raise
        self.turn_arrives(changes)
        return tuple(message)

    def _send(self, answer: Point | Report) -> None:
        self.turn_leaves()
        updates = {type(each).__name__: each.update_for_root() for each in self.scope.observers}
        self._line.send(dumps((answer, self.shared.take_changes(), updates), self.scope.actors.refer))

    def next_step(self) -> Wait | None:
        offers = self.scheduler.offers
        if (turn := offers.collect()) is not None:
            return turn
        while message := self.say(self._report()):
            command, argument = message
            self._waits_are_wanted = command is Command.TELL_WAITS
            if command is Command.TAKE:
                offers.remove(wait := next(each for each in offers.ready if each.key == argument))
                return wait
            if command is Command.LOOK:
                self.scheduler.world.connections.may_be_freed = True
                break
            if command is Command.SIGNAL:
                self._receive_signal(argument)
                break
            if command is Command.FINISH:
                self.notes.is_cut_short(None)
                self._tell_observers_of_the_end()
        return None

    def _offer_of(self, wait: Wait) -> Offer:
        offer = Offer(wait.key, wait.kind, wait.rank, wait.actor, self.scheduler.process_of(wait))
        if not isinstance(wait, Timer):
            return offer
        return offer._replace(when=wait.when, is_sleep=wait.is_sleep, is_between_turns=wait.is_between_turns())

    def _report(self, is_ending: bool = False) -> Report:
        scheduler, scope = self.scheduler, self.scope
        failure, scope.failure = scope.failure, None
        report = Report(
            is_ending=is_ending,
            evidence=scope.evidence if scope.evidence.doubts or scope.evidence.assumptions else None,
            failure="".join(traceback.format_exception(failure)) if failure else "",
        )
        if is_ending:
            return report
        timer = scheduler.timers.first()
        is_to_come = timer is not None and scheduler.clock.now + TOGETHER < timer.when < math.inf
        waits = [each for each in scheduler.threads if each.state == PARKED and each.until not in (None, at_once)]
        return report._replace(
            offers=list(map(self._offer_of, scheduler.offers.ready)),
            next_timer=self._offer_of(timer) if timer is not None and is_to_come else None,
            is_waiting=bool(waits or scheduler.loops or (timer is not None and not is_to_come)),
            is_outstanding=scheduler.world.is_outstanding(),
            is_idle=scheduler.first.is_idle_worker,
            waits=scheduler.world.waits_here() if self._waits_are_wanted else None,
        )

    def goes_on(self, me: ControlledThread) -> None:
        """A signal or another thread could have ended the process just before."""
        if self.has_begun and me.hides is not Hides.EVERYTHING:
            self.notes.uses(life_of(self.pid), "alive", Use.READS)

    def _receive_signal(self, sent: Signal) -> None:
        main, name = self.scheduler.first, getattr(signal.Signals._value2member_map_.get(sent.number), "name", "")
        handler = signal.SIG_DFL if name == "SIGKILL" else signal.getsignal(sent.number)
        if handler is signal.SIG_IGN or (handler is signal.SIG_DFL and name in _HARMLESS):
            return
        if callable(handler) and main.state != AWAY and main.native is threading.main_thread():
            actor = self.scheduler.actor_of(main)
            step = _Interruption(actor, actor.next_key("-signal"), main)
            step.number = sent.number
            self.scheduler.offers.arrivals.append(step)
            return
        if handler is signal.SIG_DFL and name not in _STOPPING:
            self.notes.is_cut_short(("signal", sent.serial))
            for observer in self.scope.step_observers:
                observer.thread_resumes(main, None)
            self.notes.comes_after(("signal", sent.serial))
            self._end(Caller(self, main), f"is killed by {name or sent.number}")
        else:  # such a process cannot answer, or has a handler that we cannot see
            self.scheduler.close()
        real_kill(self.pid, sent.number)

    def exit(self, found: Caller, how: str, flushes: bool = False) -> None:
        found.point("exit")
        if not self.scheduler.is_closed:
            self._end(found, how, flushes)

    def _end(self, found: Caller, how: str, flushes: bool = False) -> None:
        """Its last report. It has the turn, and keeps it until it has died."""
        with scheduler_work():
            descriptors.note_all_closed(found, flushes)
            found.notes.uses(life_of(self.pid), "alive", Use.CHANGES)
            found.notes.uses(life_of(self.pid), "ended", Use.CHANGES)
            self.notes.leads_to(("end", self.pid))
            for observer in self.scope.observers if not found.is_hidden else ():
                observer.actor_ends(self.scheduler.actor_of(found.me), how)
            self._tell_observers_of_the_end()
            with contextlib.suppress(ConnectionError):
                self._send(self._report(is_ending=True))
        self.scheduler.freeze()

    def _tell_observers_of_the_end(self) -> None:
        if not self._has_finished:
            self._has_finished = True
            self.scheduler.world.note_limits()
            for observer in self.scope.observers:
                observer.scope_closes()

    def close(self) -> None:
        self._line.close()
        self.scope.observers.clear()
        self.scope.step_observers, self.scope.failure = [], None
        super().close()


def _at_exit(member: Member) -> None:
    """The patches are undone, since Python is about to take apart the modules that they use."""
    if member.pid == os.getpid():
        flush_streams()
        if (found := caller()) is not None:
            member.exit(found, "ends", flushes=True)
        member.close()


def _after_joining(shutdown: Any) -> Any:
    """Python waits for its threads in C, where it would keep the turn from them."""

    def shut_down() -> None:
        if (place := local.place) is not None and not place[0].is_closed:
            place[0].first.has_ended = True
            join_threads()
        shutdown()

    return shut_down


def join(address: str) -> None:
    """Make this process a child of the root that listens there. It returns once the policy has picked its start."""
    from ..control import controlling

    try:
        lifeline, line = Line.to(address), Line.to(address)
        lifeline.die_when_it_closes()
        scope = Scope("fifo", limits=NO_LIMITS, takes_every_run=False)
        (welcome, _), changes = loads(line.receive(), scope.actors.resolve)
    except ConnectionError:  # the root has died, and no child outlives it
        real_kill(os.getpid(), signal.SIGKILL)
        raise
    assert isinstance(welcome, Welcome)
    if is_ready(lifeline.descriptor):
        real_kill(os.getpid(), signal.SIGKILL)
    local.place = None
    schedulers.clear()
    scope.actors = Actors(welcome.actor)
    scope.has_other_hashes = welcome.has_other_hashes
    stack = contextlib.ExitStack()
    scheduler = stack.enter_context(controlling(scope))
    me, member = scheduler.first, Member(scheduler, address, line, welcome.number)
    scope.faults, scope.waits = dict.fromkeys(welcome.faults, math.inf), _AsksTheRoot(member, welcome.labels)
    scheduler.clock.origins, scheduler.clock.is_virtual = dict(welcome.origins), True
    scheduler.clock.now = changes["time"][0]
    scheduler.processes = scheduler.world.processes = member
    member.stack = stack
    with scheduler_work():
        member.turn_arrives(changes)
        stack.enter_context(among_processes)
        stack.enter_context(replaced(threading, "_shutdown", _after_joining(vars(threading)["_shutdown"])))
        atexit.register(_at_exit, member)
        descriptors.note_inherited(member)
        scheduler.engage()
        for make in welcome.observers:
            scope.observe(observer := make(scope))
            observer.processes_begin(member)
            observer.scope_opens(stack)
    scope.actors.known[me] = welcome.actor
    scheduler.block(me, at_once, "")
    member.has_begun = True
    member.notes.comes_after(("start", welcome.actor.key))
