"""Recordings: a script's settings, and the schedule of each of its run calls."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from .. import policies
from ..program.schedule import Schedule
from .script import Script
from .status import BadInput

FORMAT, VERSION = "asyncgraph-recording", 1
MAX_BYTES = 256 * 2**20

# Calls are told apart by session and fetches, not by their overall order, which threads can change.
RunKey = tuple[int, tuple[str, ...]]


@dataclasses.dataclass
class Recording:
    script: Script
    script_sha256: str
    runs: dict[RunKey, list[str | None]]  # None for a run that was too long to keep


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
        "arguments": list(script.arguments),
        "policy": script.policy,
        "seed": script.seed,
        "data_seed": script.data_seed,
        "max_runs": script.max_runs,
        "runs": [
            {"session": session, "fetches": list(fetches), "schedules": schedules}
            for (session, fetches), schedules in recording.runs.items()
        ],
    }
    path.write_text(json.dumps(fields, indent=1) + "\n", "utf-8")


def load(path: Path) -> Recording:
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB.")
    try:
        fields = json.loads(path.read_bytes())
        if not isinstance(fields, dict) or fields.get("format") != FORMAT:
            raise ValueError("it was not written by `asyncgraph run --record`")
        if _field(fields, "version", int) != VERSION:
            raise BadInput(f"{path} has format version {fields['version']}; this release reads version {VERSION}.")
        return _parse(fields, path)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not a recording: {error}") from None


def _parse(fields: dict[str, Any], path: Path) -> Recording:
    runs: dict[RunKey, list[str | None]] = {}
    for run in _items(fields, "runs", dict):
        schedules = _items(run, "schedules", str | None)
        for schedule in set(schedules) - {None}:
            Schedule.parse(schedule)
        runs[_field(run, "session", int), tuple(_items(run, "fetches", str))] = schedules
    policy, data_seed = _field(fields, "policy", str), _field(fields, "data_seed", int)
    if not 0 <= data_seed < 2**32:
        raise ValueError("its data seed is out of range")
    script = Script(
        Path(os.path.normpath(path.resolve().parent / _field(fields, "script", str))),
        _items(fields, "arguments", str),
        policy if policy in policies.BUILT_IN else policies.DEFAULT,  # a recording never names code to import
        _field(fields, "seed", int),
        data_seed,
        max_runs=_field(fields, "max_runs", int | None),
    )
    return Recording(script, _field(fields, "script_sha256", str), runs)


def _field(fields: dict[str, Any], name: str, kind: Any) -> Any:
    if name not in fields or not isinstance(fields[name], kind):
        raise ValueError(f"its field {name!r} is missing or has the wrong type")
    return fields[name]


def _items(fields: dict[str, Any], name: str, kind: Any) -> list[Any]:
    return [_field({name: item}, name, kind) for item in _field(fields, name, list)]
