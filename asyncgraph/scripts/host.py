"""Runs a script to its end in a controlled scope, or on real TensorFlow, and then lets the command conclude."""

from __future__ import annotations

import contextlib
import itertools
import os
import random
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import IO, TYPE_CHECKING, Any

from ..agent.hosting import Ending, ScriptProcess, StopScript
from ..agent.places import PACKAGE_DIRECTORY
from ..core.text import printable
from ..core.verdict import Evidence
from ..errors import DeadlockError, LimitError, ScheduleError
from ..runtime.control import controlling
from ..runtime.current import UNSEEN_RUNS, current_place, suspended
from ..runtime.limits import MAX_SECONDS, MAX_STEPS, Limits
from ..runtime.observer import Observer
from ..runtime.replacing import when_imported
from ..runtime.scheduler import Scheduler
from ..runtime.scope import Scope
from ..runtime.story import Story
from ..runtime.threads.controlled import at_once
from ..search.trials import follow
from ..watch.guessing import may_start_threads
from ..watch.log import state
from ..watch.watcher import Watcher
from .script import Script
from .status import BadInput
from .streams import keep_streams, take_streams_back
from .terminal import remark

if TYPE_CHECKING:
    from ..compat.interop.live import Agent, Conversation, LiveCall

_TAIL_BYTES = 2000
_SECONDS_FOR_CHILDREN = 60.0  # on the virtual clock
_ON_PATH = os.path.join(PACKAGE_DIRECTORY, "compat", "v1", "on_path")
_IN_OTHER_PROCESSES = "another process of the script's runs a session, and its calls are not seen"


class Host(Observer):
    """Counts the script's run calls. On real TensorFlow, the `live_` hooks see them in place of the observer's."""

    _scheduler: Scheduler | None = None
    imposes = False  # an order on real TensorFlow
    agent: Agent | None = None  # a warm one, which forks
    conversation: Conversation
    search_path: Sequence[str] = ()

    def __init__(self, script: Script) -> None:
        limits = Limits(script.max_steps or MAX_STEPS, script.max_seconds or MAX_SECONDS)
        self.scope = Scope(
            script.load_policy(),
            script.seed,
            script.data_seed,
            limits=limits,
            takes_every_run=False,
            real_time=script.real_time,
        )
        self.scope.observe(self)
        self.scope.ends_children = True
        self.scope.how_to_repeat = script.command()
        self.script = script
        self.calls = 0
        self._numbers = itertools.count(1)
        self._pid = os.getpid()
        self._unseen = os.path.join(tempfile.gettempdir(), f"asyncgraph-{os.urandom(8).hex()}")
        self._has_unseen_runs = False
        self._hidden: IO[bytes] | None = None

    @property
    def story(self) -> Story:
        return Story.of(self.scope)

    @property
    def has_waits(self) -> bool:
        """Whether it ran a loop or a thread."""
        return self.scope.actors.has_any or bool(self.scope.uncontrolled)

    def count_call(self) -> int:
        if os.getpid() != self._pid:
            open(self._unseen, "w").close()
            return 0
        number = next(self._numbers)
        if self.script.max_runs is not None and number > self.script.max_runs:
            place = current_place()
            if place is not None and place[1] is not (first := place[0].first):
                first.error, first.until = StopScript(), at_once
            self._process.stop()
        self.calls = number
        return number

    def live_call(self, call: LiveCall) -> None:
        pass

    def live_pair(self, first: LiveCall, second: LiveCall) -> None:
        pass

    def live_result(self, call: LiveCall, facts: list[list[str]]) -> None:
        pass

    def prepare(self) -> None:
        """Called in the scope, just before the script."""

    def set_output(self, is_quiet: bool, to_stderr: bool = False) -> None:
        """By file descriptor, so that native code and child processes follow."""
        keep_streams()
        if is_quiet:
            self._hidden = tempfile.TemporaryFile()  # noqa: SIM115
            os.dup2(self._hidden.fileno(), 2)
        if is_quiet or to_stderr:
            os.dup2(2, 1)

    def run_script(self, conclude: Callable[[Ending], int]) -> int:
        """Returns what `conclude` does, unless the script has left the process in a state that needs it ended."""
        script, home = self.script, os.getcwd()
        keep_streams()

        def ended(ending: Ending) -> int:
            if self.scope.is_open and self._scheduler is not None:
                state.set_on(False)
                self._scheduler.finish_processes(self.scope)
                self._scheduler.freeze()
            take_streams_back()
            os.chdir(home)
            with contextlib.suppress(FileNotFoundError):
                os.remove(self._unseen)
                self._has_unseen_runs = True
            if self._hidden is not None and ending.status:
                self._hidden.seek(max(self._hidden.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
                lines = self._hidden.read().decode(errors="replace").splitlines()[-12:]
                remark("\n  ".join(["the script's output ends with:", *map(printable, lines)]))
            with suspended():
                return conclude(ending)

        if script.tensorflow:
            return ended(self._run_on_tensorflow())
        self._process = ScriptProcess(ended, ScheduleError)
        sys.path[:0] = [_ON_PATH]
        sys.path += self.search_path
        sys.modules["tensorboard.compat.notf"] = ModuleType("notf")  # so that it uses its own stub of TensorFlow
        os.environ[UNSEEN_RUNS] = self._unseen
        random.seed(script.data_seed)
        self._random_state = random.getstate()
        if self.scope.find(Story) is None:
            follow(self.scope, watches_from_the_start=self._may_start_threads())
        self._process.prepare_code = self._watched
        try:
            with when_imported("numpy.random", self._seed_numpy), controlling(self.scope) as scheduler:
                self._scheduler = scheduler
                self._process.on_main_thread_end = lambda: setattr(scheduler.first, "has_ended", True)
                self.prepare()
                ending = self._process.run(str(script.path), script.arguments)
                if not (ending.error or ending.was_stopped or self.scope.error):
                    self._let_children_finish(scheduler)
                self.story.end()
        except ScheduleError as error:
            raise BadInput(str(error)) from None
        return self._process.finish(ending)

    def _let_children_finish(self, scheduler: Scheduler) -> None:
        """Without us they would go on after the script. None outlives it, so each gets some time to end by itself."""
        if (group := scheduler.processes) is not None and group.is_any_at_work():
            with contextlib.suppress(DeadlockError, LimitError):
                scheduler.block(scheduler.first, lambda: not group.is_any_at_work(), "", _SECONDS_FOR_CHILDREN)

    def _seed_numpy(self, module: Any) -> list[Any]:
        module.seed(self.script.data_seed)
        return []

    def _may_start_threads(self) -> bool:
        try:
            with warnings.catch_warnings(action="ignore"):
                code = compile(self.script.path.read_bytes(), "<script>", "exec", dont_inherit=True)
        except (SyntaxError, ValueError):  # running it will say so
            return False
        return may_start_threads(code, {})

    def _watched(self, code: Any, names: dict[str, Any]) -> Any:
        watcher = self.scope.find(Watcher)
        if watcher is None or not watcher.is_watching:
            return code
        watcher.outcome.append(sys.stdout)
        watcher.outcome_is_everything = bool(self.script.compare)
        watcher.outcome_directory = os.path.join(os.getcwd(), "")
        return watcher.will_run(code, names)

    def has_drawn_random_numbers(self) -> bool:
        return not self.script.tensorflow and random.getstate() != self._random_state

    def _run_on_tensorflow(self) -> Ending:
        from ..compat.interop.live import Agent

        script = self.script
        job = {
            "path": str(script.path),
            "arguments": list(script.arguments),
            "data_seed": script.data_seed,
            "max_runs": script.max_runs,
        }
        job |= {
            "imposes": self.imposes,
            "forks": self.agent is not None,
            "unseen": self._unseen,
            "search_path": list(self.search_path),
        }
        agent = self.agent or Agent(script.python)
        try:
            self.conversation = agent.run(job, self)
            ending = self.conversation.follow()
        finally:
            if self.agent is None:
                agent.close()
        self.calls = sum(call.count for call in self.conversation.calls.values() if call.site)
        return ending

    def evidence(self, ending: Ending) -> Evidence:
        """What the script's run leaves in doubt, whatever was found in it."""
        evidence = Evidence()
        if ending.was_interrupted:
            evidence.doubt("it was interrupted, so later calls were not seen")
        elif isinstance(self.scope.error, LimitError):
            evidence.doubt(str(self.scope.error).partition("\n")[0])
        elif ending.status and not ending.was_stopped:
            evidence.doubt(
                f"the script failed with {ending.error or f'status {ending.status}'}, so later calls were not seen"
            )
        if self.story.thread_errors:
            evidence.doubt(f"a thread failed with {self.story.thread_errors[0]}, so its later calls were not seen")
        evidence.doubt(_IN_OTHER_PROCESSES if self._has_unseen_runs else None)
        evidence.doubt(*(self.conversation.doubts if self.script.tensorflow else ()))
        evidence.assume(later_calls(self.script) if ending.was_stopped else None)
        return evidence


def later_calls(script: Script) -> str:
    return f"the calls after the first {script.max_runs} are like those (--max-runs)"
