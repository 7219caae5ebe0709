"""Runs a script to its end in a controlled scope, or on real TensorFlow, and then lets the command conclude."""

from __future__ import annotations

import contextlib
import itertools
import os
import random
import sys
import tempfile
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from ..agent.hosting import Ending, ScriptProcess, StopScript
from ..agent.places import PACKAGE_DIRECTORY
from ..cli.output import remark
from ..cli.status import BadInput
from ..core.text import printable
from ..core.verdict import Evidence
from ..errors import LimitError, ScheduleError
from ..runtime.current import UNSEEN_RUNS, current_caller, suspended
from ..runtime.scheduler import at_once
from ..runtime.scope import MAX_SECONDS, MAX_STEPS, Scope
from .script import Script
from .streams import keep_streams, take_streams_back

if TYPE_CHECKING:
    from ..compat.interop.live import Agent, Conversation, LiveCall

_TAIL_BYTES = 2000
_ON_PATH = os.path.join(PACKAGE_DIRECTORY, "compat", "v1", "on_path")
_IN_OTHER_PROCESSES = "another process of the script's runs a session, and its calls are not seen"


class Host(Scope):
    """Counts the script's run calls. On real TensorFlow, the `live_` hooks see them in place of the scope's."""

    takes_every_run = False
    imposes = False  # an order on real TensorFlow
    agent: Agent | None = None  # a warm one, which forks
    conversation: Conversation
    search_path: Sequence[str] = ()

    def __init__(self, script: Script) -> None:
        limits: Any = {"max_steps": script.max_steps or MAX_STEPS, "max_seconds": script.max_seconds or MAX_SECONDS}
        super().__init__(script.load_policy(), script.seed, script.data_seed, **limits)
        self.script = script
        self.how_to_repeat = script.command()
        self.calls = 0
        self._numbers = itertools.count(1)
        self._pid = os.getpid()
        self._unseen = os.path.join(tempfile.gettempdir(), f"asyncgraph-{os.urandom(8).hex()}")
        self._has_unseen_runs = False
        self._hidden: IO[bytes] | None = None

    def count_call(self) -> int:
        if os.getpid() != self._pid:
            open(self._unseen, "w").close()
            return 0
        number = next(self._numbers)
        if self.script.max_runs is not None and number > self.script.max_runs:
            me = current_caller()
            if me is not None and me is not me.scheduler.first:
                me.scheduler.first.error, me.scheduler.first.until = StopScript(), at_once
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
            if self.is_open:
                self.scheduler.freeze()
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
        np.random.seed(script.data_seed)
        try:
            with self.controlling():
                self.prepare()
                ending = self._process.run(str(script.path), script.arguments)
                self.story.has_room = False
        except ScheduleError as error:
            raise BadInput(str(error)) from None
        return self._process.finish(ending)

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
        elif isinstance(self.error, LimitError):
            evidence.doubt(str(self.error).partition("\n")[0])
        elif ending.status and not ending.was_stopped:
            evidence.doubt(
                f"the script failed with {ending.error or f'status {ending.status}'}, so later calls were not seen"
            )
        if self.thread_errors:
            evidence.doubt(
                f"a thread failed with {type(self.thread_errors[0]).__name__}, so its later calls were not seen"
            )
        evidence.doubt(_IN_OTHER_PROCESSES if self._has_unseen_runs else None)
        evidence.doubt(*(self.conversation.doubts if self.script.tensorflow else ()))
        evidence.assume(later_calls(self.script) if ending.was_stopped else None)
        return evidence


def later_calls(script: Script) -> str:
    return f"the calls after the first {script.max_runs} are like those (--max-runs)"
