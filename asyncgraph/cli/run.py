"""`asyncgraph run` and `asyncgraph replay`."""

from __future__ import annotations

import dataclasses
import importlib.util
import os
import shlex
from pathlib import Path
from typing import Any

from ..agent.hosting import Ending
from ..core.schedule import LONE_RUN, ScopeSchedule, parse_schedule
from ..core.stories import tell
from ..core.text import listing, printable
from ..core.verdict import UNDECIDED
from ..errors import LimitError
from ..policies.setting import fresh_seed
from ..scripts import recording as recordings
from ..scripts.hash_seed import pin_hash_seed
from ..scripts.replaying import RecordingRunner, ReplayingRunner, set_waits, waits_of
from ..scripts.runner import Runner
from ..scripts.script import Script
from ..scripts.status import STATUSES, BadInput
from ..scripts.terminal import check_output_path, remark
from ..search.trials import misfit_of, not_controlled


def _status(runner: Runner, ending: Ending, hint: str = "") -> int:
    """Tell what the scheduler saw, and return the exit status."""
    story = runner.story
    if runner.scope.uncontrolled:
        remark(f"warning: {not_controlled(runner.scope.uncontrolled)}")
    if (unused := misfit_of(runner.scope)) and not ending.status:
        remark(f"warning: the schedule names {listing(unused)}, which did not happen")
    if isinstance(runner.scope.error, LimitError) and not ending.was_interrupted:
        remark("undecided: the program did not end. --max-steps and --max-seconds raise the limits")
        return STATUSES[UNDECIDED]
    if ending.status and len(story.events) > 1:
        remark(tell(story.events, story.notes, "what happened") + f"\nRepeat with: {runner.scope.how_to_repeat}{hint}")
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
    runner = RecordingRunner(settings, None if is_for_all else followed, call, bool(record))
    runner.prints_trace = trace
    set_waits(runner, schedule if is_for_all else None)
    runner.scope.how_to_repeat = settings.command(
        *([] if schedule is None else ["--schedule", schedule, *(["--call", str(call)] if call else [])])
    )
    remark(f"policy {settings.policy}, seed {settings.seed}. Repeat with: {runner.scope.how_to_repeat}")
    digest = recordings.digest_of(script)

    def conclude(ending: Ending) -> int:
        if record:
            recordings.save(recordings.Recording(settings, digest, runner.recorded, waits_of(runner)), record)
        if runner.misfit:
            raise BadInput(f"The schedule fitted no run call. {runner.misfit}")
        return _status(runner, ending, "\n`asyncgraph explore` names the race behind it." if schedule is None else "")

    return runner.run_script(conclude)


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
    replayer = ReplayingRunner(loaded)
    replayer.prints_trace, replayer.scope.how_to_repeat = trace, shlex.join(["asyncgraph", "replay", str(recording)])
    set_waits(replayer, loaded.waits)
    remark(f"replaying {str(path)!r}, recorded with seed {loaded.script.seed}")

    def conclude(ending: Ending) -> int:
        if not loaded.script.tensorflow and (unused := sum(map(len, replayer.left.values()))):
            remark(f"warning: {unused} recorded run calls did not happen")
        return _status(replayer, ending)

    return replayer.run_script(conclude)
