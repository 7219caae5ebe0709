"""`asyncgraph run` and `asyncgraph replay`."""

from __future__ import annotations

import collections
import dataclasses
import importlib.util
import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..agent.hosting import Ending
from ..core import schedule as schedules
from ..core.schedule import LONE_RUN, Schedule, ScopeSchedule, parse_schedule
from ..core.sites import user_site
from ..core.text import listing, printable
from ..core.verdict import UNDECIDED
from ..errors import LimitError, ScheduleError, TraceLimitError
from ..policies.replay import ScopeReplay, misfit, misfit_of_lone_run
from ..policies.setting import Setting, fresh_seed
from ..runtime.story import tell
from ..scripts import recording as recordings
from ..scripts.hash_seed import pin_hash_seed
from ..scripts.runner import RunKey, Runner
from ..scripts.script import Script
from ..search.guide import Order
from ..search.trials import not_controlled, set_to_try
from .output import check_output_path, remark
from .status import STATUSES, BadInput

if TYPE_CHECKING:
    from ..compat.interop.live import LiveCall


class _Recorder(Runner):
    def __init__(
        self, script: Script, schedule: Schedule | ScopeSchedule | None, call: int | None, records: bool
    ) -> None:
        super().__init__(script)
        self.recorded: dict[RunKey, list[str | None]] = {}
        self.misfit: str | None = schedule and "The script made no such run call."  # None once the schedule has fitted
        self._schedule, self._call, self._records = schedule, call, records

    def schedule_for(self, key: RunKey, number: int, setting: Setting) -> Schedule | ScopeSchedule | None:
        schedule = self._schedule
        if schedule is None or self._call not in (number, None):
            return None
        problem = misfit(schedule, setting) if isinstance(schedule, Schedule) else misfit_of_lone_run(schedule, setting)
        self.misfit = self.misfit and problem
        return None if problem else schedule

    def live_call(self, call: LiveCall) -> None:
        super().live_call(call)
        call.ask_at = call.count + 1 if self._call and call.total <= self._call else 0

    def ordered(self, key: RunKey, schedule: Callable[[], str]) -> None:
        if self._records:
            try:
                self.recorded.setdefault(key, []).append(schedule())
            except TraceLimitError:
                self.recorded[key].append(None)
                self.warn(f"run call {self.calls} is too long to record; replay will repeat it by seed")


def _status(runner: Runner, ending: Ending, hint: str = "") -> int:
    """Tell what the scheduler saw, and return the exit status."""
    story = runner.story
    if runner.uncontrolled:
        remark(f"warning: {not_controlled(runner.uncontrolled)}")
    if isinstance(runner.order, ScopeReplay) and runner.order.unused and not ending.status:
        remark(f"warning: the schedule names {listing(sorted(runner.order.unused))}, which did not happen")
    if isinstance(runner.error, LimitError) and not ending.was_interrupted:
        remark("undecided: the program did not end. --max-steps and --max-seconds raise the limits")
        return STATUSES[UNDECIDED]
    if ending.status and len(story.events) > 1:
        remark(
            tell(story.events, story.notes).replace("What", "what", 1) + f"\nRepeat with: {runner.how_to_repeat}{hint}"
        )
    else:
        for note in story.notes:
            remark(f"note: {printable(note)}")
    return ending.status


def run_command(
    script: Path, record: Path | None, schedule: str | None, call: int | None, trace: bool, **options: Any
) -> int:
    settings = Script.of(script, options | {"seed": fresh_seed() if options["seed"] is None else options["seed"]})
    if settings.tensorflow and trace:
        raise BadInput("--trace needs asyncgraph's own executor.")
    if call and schedule is None:
        raise BadInput("--call says where to follow --schedule, which is missing.")
    if record:
        check_output_path(record, script)
        record = record.absolute()
    followed = None if schedule is None else parse_schedule(schedule)
    is_for_all = isinstance(followed, ScopeSchedule) and LONE_RUN not in followed.runs and not call
    if isinstance(followed, ScopeSchedule) and settings.tensorflow:
        raise BadInput("This schedule is one of waits, which are not controlled on real TensorFlow.")
    runner = _Recorder(settings, None if is_for_all else followed, call, bool(record))
    runner.prints_trace = trace
    _set_waits(runner, schedule if is_for_all else None)
    runner.how_to_repeat = settings.command(
        *([] if schedule is None else ["--schedule", schedule, *["--call", str(call)] * bool(call)])
    )
    remark(f"policy {settings.policy}, seed {settings.seed}. Repeat with: {runner.how_to_repeat}")
    digest = recordings.digest_of(script)

    def conclude(ending: Ending) -> int:
        if record:
            recordings.save(recordings.Recording(settings, digest, runner.recorded, _waits_of(runner)), record)
        if runner.misfit:
            raise BadInput(f"The schedule fitted no run call. {runner.misfit}")
        return _status(
            runner, ending, "\n`asyncgraph explore` finds the shortest order that fails." * (schedule is None)
        )

    return runner.run_script(conclude)


def _set_waits(runner: Runner, schedule: str | None) -> None:
    script = runner.script
    if schedule is not None:
        set_to_try(runner, Order(schedule=schedule))
    elif script.faults:
        targets: Sequence[str] = ()
        if "cancel" in script.faults:
            from ..scripts.pools import probe_in_place

            targets = probe_in_place(script)
        runner.set_order(runner.policy, script.faults, targets)


def _waits_of(runner: Runner) -> str | None:
    try:
        return str(runner.schedule()) if runner.has_engaged and not runner.uncontrolled else None
    except TraceLimitError:
        runner.warn("the waits are too many to record; replay will repeat them by seed")
        return None


class _Replayer(Runner):
    def __init__(self, recording: recordings.Recording) -> None:
        super().__init__(recording.script)
        self.left = {key: collections.deque(each) for key, each in recording.runs.items()}
        self._is_by_own_policy = recording.is_by_own_policy

    def schedule_for(self, key: RunKey, number: int, setting: Setting) -> Schedule | ScopeSchedule | None:
        left = self.left.get(key)
        if not left:
            if not setting.conflicts.racing or self.order is not self.policy:
                return None
            raise ScheduleError(
                f"Run call {number}{'' if self.script.tensorflow else f', at {user_site()},'} can race but is "
                "not in the recording."
            )
        text = left[0] if self.script.tensorflow else left.popleft()
        if setting.name and self.order is not self.policy:  # the schedule of the waits has this run's too
            return None
        if text is None and self._is_by_own_policy:
            self.warn(
                f"run call {number} was too long to record, and its policy is not imported, so its order may differ"
            )
        schedule = None if text is None else parse_schedule(text)
        # Where a timeout cut a run short is no part of its order.
        is_empty = isinstance(schedule, Schedule) and schedule.ending is schedules.Ending.STOPPED and not schedule.steps
        return None if is_empty else schedule


def replay_command(recording: Path, script: Path | None, trace: bool, python: str | None) -> int:
    loaded = recordings.load(recording)
    pin_hash_seed(loaded.script.hash_seed)
    loaded.script = dataclasses.replace(
        loaded.script, path=script or loaded.script.path, python=python if loaded.script.tensorflow else None
    )
    path = loaded.script.path
    if not os.path.isfile(path):
        raise BadInput(f"The recording's script, {path}, is not there. Name it with --script.")
    if recordings.digest_of(path) != loaded.script_sha256:
        # Running it is the user's choice, never the file's alone.
        if script is None:
            raise BadInput(f"{path} has changed since it was recorded. To replay on it anyway, pass --script {path}")
        remark("warning: the script differs from the recorded one")
    if loaded.script.tensorflow and python is None and importlib.util.find_spec("tensorflow") is None:
        raise BadInput("This was recorded on real TensorFlow. Name an interpreter that has it with --python.")
    replayer = _Replayer(loaded)
    replayer.prints_trace, replayer.how_to_repeat = trace, shlex.join(["asyncgraph", "replay", str(recording)])
    _set_waits(replayer, loaded.waits)
    remark(f"replaying {str(path)!r}, recorded with seed {loaded.script.seed}")

    def conclude(ending: Ending) -> int:
        if not loaded.script.tensorflow and (unused := sum(map(len, replayer.left.values()))):
            remark(f"warning: {unused} recorded run calls did not happen")
        return _status(replayer, ending)

    return replayer.run_script(conclude)
