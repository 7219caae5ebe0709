"""Recordings: a script's settings, the schedule of each of its run calls, and that of its waits and threads."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from .. import policies
from ..core.schedule import ScopeSchedule, parse_schedule
from ..runtime.scope import check_faults
from .runner import RunKey
from .script import Script
from .stored import field, items, stored
from .terminal import write

FORMAT, VERSION = "asyncgraph-recording", 2
_NOT_RECORDED = ("path", "python", "compare", "real_time")
_SINCE_VERSION_2: dict[str, Any] = {
    "waits": None,
    "faults": [],
    "hash_seed": 0,
    "tensorflow": False,
    "max_steps": None,
    "max_seconds": None,
}


@dataclasses.dataclass
class Recording:
    script: Script
    script_sha256: str
    runs: dict[RunKey, list[str | None]]  # None for a run that was too long to keep
    waits: str | None = None  # the scope's schedule, if it had one that could be kept
    is_by_own_policy: bool = False  # which a replay does not import


def digest_of(script: Path) -> str:
    """Line endings are left out, since a checkout may change them."""
    return hashlib.sha256(script.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def save(recording: Recording, path: Path) -> None:
    script = recording.script
    fields = {
        "format": FORMAT,
        "version": VERSION,
        "script": Path(os.path.relpath(script.path.resolve(), path.resolve().parent)).as_posix(),
        "script_sha256": recording.script_sha256,
        **{name: value for name, value in dataclasses.asdict(script).items() if name not in _NOT_RECORDED},
        **({"real_time": True} if script.real_time else {}),
        "waits": recording.waits,
        "runs": [
            {"session": session, "fetches": list(fetches), "schedules": schedules}
            for (session, fetches), schedules in recording.runs.items()
        ],
    }
    write(path, json.dumps(fields, indent=1).encode() + b"\n")


def load(path: Path) -> Recording:
    with stored(path, FORMAT, "recording", VERSION) as fields:
        return _parse(fields | _SINCE_VERSION_2 if fields["version"] == 1 else fields, path)


def _parse(fields: dict[str, Any], path: Path) -> Recording:
    runs: dict[RunKey, list[str | None]] = {}
    for run in items(fields, "runs", dict):
        schedules = items(run, "schedules", str | None)
        for schedule in set(schedules) - {None}:
            parse_schedule(schedule)
        runs[field(run, "session", int), tuple(items(run, "fetches", str))] = schedules
    if (waits := field(fields, "waits", str | None)) is not None and not isinstance(
        parse_schedule(waits), ScopeSchedule
    ):
        raise ValueError("its waits are not a schedule of waits")
    policy, data_seed, hash_seed = (
        field(fields, "policy", str),
        field(fields, "data_seed", int),
        field(fields, "hash_seed", int),
    )
    if not (0 <= data_seed < 2**32 and 0 <= hash_seed < 2**32):
        raise ValueError("a seed is out of range")
    script = Script(
        Path(os.path.normpath(path.resolve().parent / field(fields, "script", str))),
        items(fields, "arguments", str),
        policy if policy in policies.BUILT_IN else policies.DEFAULT,  # a recording never names code to import or run
        field(fields, "seed", int),
        data_seed,
        field(fields, "tensorflow", bool),
        field(fields, "max_runs", int | None),
        None,
        check_faults(items(fields, "faults", str)),
        hash_seed,
        field(fields, "max_steps", int | None),
        field(fields, "max_seconds", int | float | None),
        fields.get("real_time") is True,
    )
    return Recording(script, field(fields, "script_sha256", str), runs, waits, policy not in policies.BUILT_IN)
