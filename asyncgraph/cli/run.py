"""`asyncgraph run` and `asyncgraph replay`."""

from __future__ import annotations

import collections
import dataclasses
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..engine.request import Request
from ..engine.trace import Trace
from ..errors import ScheduleError, TraceLimitError
from ..graph.sites import Site, caller_site
from ..policies.replay import misfit
from ..policies.setting import Setting
from ..program.schedule import Ending, Schedule
from ..session import Session, fresh_seed
from . import recording as recordings
from .output import check_output_path, remark, writing
from .script import Script, ScriptGovernor
from .status import BadInput

if TYPE_CHECKING:
    from ..interop.real_tensorflow import LiveRun


class Runner(ScriptGovernor):
    """Imposes the seed, on asyncgraph's sessions or on TensorFlow's."""

    def __init__(self, script: Script, trace: bool = False) -> None:
        super().__init__(script)
        self._prints_trace = trace

    def before_run(self, session: Session, request: Request, setting: Setting) -> Schedule | None:
        self.count_call()
        return None

    def after_run(self, session: Session, request: Request, trace: Trace, result: list[Any] | Exception) -> None:
        if self._prints_trace:
            _print_trace(trace, self.calls)

    def prepare_tensorflow(self, tf: Any) -> None:
        from ..interop.imposing import Imposer
        from ..interop.real_tensorflow import disable_rewrites

        super().prepare_tensorflow(tf)
        disable_rewrites(tf)
        self._imposer = Imposer(tf, self.policy, self.seed, self.warn)

    def warn(self, text: str) -> None:
        remark(f"warning: {text}")

    def redirect(self, run: LiveRun, site: Site) -> list[Any] | None:
        self.count_call()
        return self._imposer.fetches_for(run)


def _print_trace(trace: Trace, number: int) -> None:
    from ..text import listing, printable

    lines = [f"run call {number} at {printable(str(caller_site()))}"]
    for place, (task, ready) in enumerate(trace.walk(), 1):
        names = [other.name for other, _ in zip(ready, range(12), strict=False)]
        more = f" and {len(ready) - len(names)} more" if len(ready) > len(names) else ""
        lines.append(f"  {place:>3}  {printable(task.name):<28} ready: {listing(names, 12)}{more}")
    lines.append("  later steps were not kept" if trace.truncated else f"  schedule: {trace.schedule}")
    sys.stdout.flush()
    remark("\n".join(lines))


def _key(session: Session, request: Request) -> recordings.RunKey:
    return session.index, tuple(fetch.name for fetch in request.plan.flow.fetches)


class _Recorder(Runner):
    def __init__(self, script: Script, trace: bool, schedule: Schedule | None, call: int | None, records: bool) -> None:
        super().__init__(script, trace)
        self.runs: dict[recordings.RunKey, list[str | None]] = {}
        self.misfit: str | None = "The script made no such run call."  # None once the schedule has fitted
        self._schedule, self._call, self._records = schedule, call, records

    def before_run(self, session: Session, request: Request, setting: Setting) -> Schedule | None:
        if self._call not in (self.count_call(), None) or self._schedule is None:
            return None
        problem = misfit(self._schedule, setting)
        self.misfit = self.misfit and problem
        return None if problem else self._schedule

    def after_run(self, session: Session, request: Request, trace: Trace, result: list[Any] | Exception) -> None:
        super().after_run(session, request, trace, result)
        if self._records:
            try:
                schedule = trace.schedule
            except TraceLimitError:
                schedule = None
                self.warn(f"run call {self.calls} is too long to record; replay will repeat it by seed")
            self.runs.setdefault(_key(session, request), []).append(schedule)


def run_command(
    script: Path,
    arguments: Sequence[str],
    policy: str,
    seed: int | None,
    data_seed: int,
    record: Path | None,
    schedule: str | None,
    call: int | None,
    trace: bool,
    tensorflow: bool,
    max_runs: int | None,
) -> int:
    if tensorflow and (record or schedule or trace):
        raise BadInput("--record, --schedule and --trace need asyncgraph's own executor; with --tensorflow use --seed.")
    if call and schedule is None:
        raise BadInput("--call says where to follow --schedule, which is missing.")
    if record:
        check_output_path(record, script)
    settings = Script(
        script, arguments, policy, fresh_seed() if seed is None else seed, data_seed, tensorflow, max_runs
    )
    runner = _Recorder(settings, trace, None if schedule is None else Schedule.parse(schedule), call, bool(record))
    extra = [] if schedule is None else ["--schedule", schedule, *["--call", str(call)] * bool(call)]
    runner.how_to_repeat = settings.command(*extra)
    remark(f"policy {policy}, seed {settings.seed}. Repeat with: {runner.how_to_repeat}")
    digest = recordings.digest_of(script)
    try:
        status = runner.run_script()
    finally:
        if record:
            with writing(record):
                recordings.save(recordings.Recording(settings, digest, runner.runs), record)
    if schedule is not None and runner.misfit:
        raise BadInput(f"The schedule fitted no run call. {runner.misfit}")
    return status


class _Replayer(Runner):
    def __init__(self, recording: recordings.Recording, trace: bool) -> None:
        super().__init__(recording.script, trace)
        self.left = {key: collections.deque(schedules) for key, schedules in recording.runs.items()}

    def before_run(self, session: Session, request: Request, setting: Setting) -> Schedule | None:
        number, left = self.count_call(), self.left.get(_key(session, request))
        if not left:
            if not setting.conflicts.racing:
                return None
            raise ScheduleError(f"Run call {number}, at {caller_site()}, can race but is not in the recording.")
        text = left.popleft()
        schedule = None if text is None else Schedule.parse(text)
        # Where a timeout cut a run short is no part of its order.
        return None if schedule is None or (schedule.ending is Ending.STOPPED and not schedule.steps) else schedule


def replay_command(recording: Path, script: Path | None, trace: bool) -> int:
    loaded = recordings.load(recording)
    loaded.script = dataclasses.replace(loaded.script, path=script or loaded.script.path)
    path = loaded.script.path
    if not os.path.isfile(path):
        raise BadInput(f"The recording's script, {path}, is not there. Name it with --script.")
    if recordings.digest_of(path) != loaded.script_sha256:
        # Running it is the user's choice, never the file's alone.
        if script is None:
            raise BadInput(f"{path} has changed since it was recorded. To replay on it anyway, pass --script {path}")
        remark("warning: the script differs from the recorded one")
    replayer = _Replayer(loaded, trace)
    replayer.how_to_repeat = f"asyncgraph replay {recording}"
    remark(f"replaying {str(path)!r}, recorded with seed {loaded.script.seed}")
    status = replayer.run_script()
    if unused := sum(map(len, replayer.left.values())):
        remark(f"warning: {unused} recorded run calls did not happen")
    return status
