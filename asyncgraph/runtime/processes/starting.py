"""How a scope meets a child: by a fork, by `multiprocessing`, or by `subprocess`.

One that runs this Python takes turns. `uncontrolled.py` has the rules for any other.
"""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import subprocess
import sys
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...agent.places import PACKAGE_DIRECTORY
from ...core.sites import Site
from ...policies.waits import Actor
from ..current import program_place
from ..replacing import Patch, Redirect, copy_of_builtin, replaced, when_imported
from . import child, descriptors, ending, executors, managers, pools, queues, uncontrolled
from .beginning import caller_among_processes
from .calling import Caller, caller, hidden, is_called_by, label_for, scheduler_work
from .root import Root
from .uncontrolled import real_popen

_IMPORT = (
    f"import sys; sys.path.append({os.path.dirname(PACKAGE_DIRECTORY.rstrip(os.sep))!r}); "
    "import asyncgraph; sys.path.pop(); "
)
_PLAIN_FLAGS, _FLAGS_WITH_A_VALUE = "bBEIOPqsu", ("-W", "-X")


def _about_to_start(thing: Any) -> tuple[Caller, Actor] | None:
    """The child's actor, unless it cannot be controlled. `thing` is what a story names it after."""
    if (found := caller_among_processes()) is None:
        return None
    found.point(label_for("start"))
    scope = found.group.scope
    actor = scope.actors.child_of(found.scheduler.current_actor(found.me), ".p", "thread")
    actor.noun, actor.process = "process", actor.key
    with scheduler_work():
        if isinstance(found.group, Root):
            found.group.listen()
        scope.actors.known_by_key(actor)
        for observer in scope.observers:
            observer.process_made(actor, thing)
        descriptors.note_inherited(found.group)
    found.group.notes.leads_to(("start", actor.key))
    return found, actor


def _has_started(found: Caller, actor: Actor, pid: int, is_forked: bool = False) -> None:
    found.shared["controlled", pid], found.shared["ended", pid] = True, False
    found.shared["started", found.shared.count("children")] = pid, actor, is_forked
    found.shared.append(("children of", os.getpid()), pid)


def _fork() -> int:
    place = program_place()
    start = place and (place[1].starting or _about_to_start(None))
    if not start:
        return uncontrolled.fork()
    pid: int = uncontrolled.real_fork()
    if pid:
        _has_started(start[0], start[1], pid, is_forked=True)
        start[0].scheduler.engage()  # the watchdog was stopped for the fork
    else:
        child.join(start[0].group.address)
    return pid


def _waitpid(pid: int, options: int, /) -> Any:
    if (found := caller()) is not None and (pid <= 0 or found.group.controls(pid)):
        ending.await_children(found, pid, options)
        return uncontrolled.real_waitpid(pid, options)
    return uncontrolled.waitpid(pid, options)


# subprocess


def _is_this_python(command: Any, options: dict[str, Any]) -> bool:
    """Another environment's link to the same program does not count, since it has other packages."""
    path = os.pathsep.join(os.get_exec_path(options.get("env")))
    with scheduler_work():
        found = shutil.which(os.fsdecode(command), path=path)
        if found is None or not os.path.isabs(found) or not sys.executable:
            return False
        return os.path.dirname(found) == os.path.dirname(sys.executable) and os.path.samefile(found, sys.executable)


def _split_flags(words: list[str]) -> tuple[list[str], list[str]] | None:
    """The interpreter with its flags, and what it is to run. None for a prompt, or a flag that we do not know."""
    place = 1
    while place < len(words) and words[place].startswith("-") and words[place] not in ("-c", "-m"):
        if words[place] in _FLAGS_WITH_A_VALUE:
            place += 1
        elif not (words[place].startswith(_FLAGS_WITH_A_VALUE) or (words[place][1:] or "?").strip(_PLAIN_FLAGS) == ""):
            return None
        place += 1
    has_code = place < len(words) and (words[place] not in ("-c", "-m") or place + 1 < len(words))
    return (words[:place], words[place:]) if has_code else None


def _python_command(given: Any, options: dict[str, Any]) -> tuple[list[str], list[str]] | None:
    if type(given) not in (list, tuple) or not given or any(map(options.get, ("shell", "executable", "user"))):
        return None
    if not all(isinstance(each, str | bytes | os.PathLike) for each in given) or not _is_this_python(given[0], options):
        return None
    return _split_flags(list(map(os.fsdecode, given)))


@functools.wraps(real_popen)
def _popen(process: Any, *arguments: Any, **options: Any) -> None:
    given = arguments[0] if arguments else options.get("args")
    command = _python_command(given, options) if program_place() is not None and len(arguments) < 3 else None
    start = command and _about_to_start(os.path.basename(command[1][command[1][0] == "-m"]))
    if not command or not start:
        with hidden(found.me) if (found := caller()) is not None else contextlib.nullcontext():
            real_popen(process, *arguments, **options)
        uncontrolled.note_subprocess(process)
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)) if found is not None else ():
            descriptors.note_given_away(found.group, pipe.fileno())  # type: ignore[union-attr]
        return
    options.pop("args", None)
    # The folder that `-c` puts first on the path could hide a module that we need.
    code = "import sys; sys.flags.safe_path or sys.path.pop(0); " + _IMPORT
    code += f"from {__package__}.python_main import run; run({start[0].group.address!r}, {len(command[0])})"
    try:
        with hidden(start[0].me):
            real_popen(process, [*command[0], "-c", code, *command[1]], *arguments[1:], **options)
    finally:
        process.args = given
    _has_started(*start, process.pid)


# multiprocessing


def _of_processes(module: Any) -> list[Patch]:
    start, bootstrap = module.BaseProcess.start, module.BaseProcess._bootstrap

    @functools.wraps(start)
    def starting(process: Any) -> None:
        if (place := program_place()) is None or (started := _about_to_start(process)) is None:
            uncontrolled.note_worker()
            start(process)
            return
        (found, _), place[1].starting = started, started
        try:
            with hidden(found.me):
                start(process)
        finally:
            found.me.starting = None
        if found.group.controls(process.pid):
            descriptors.note_sentinel(found, process.pid, process.sentinel)
        else:  # a library has a way of its own to start one
            uncontrolled.note_child(process.pid, is_python=True)

    @functools.wraps(bootstrap)
    def bootstrapping(process: Any, *arguments: Any, **options: Any) -> Any:
        if (found := caller()) is not None:
            found.group.scope.will_call(type(process).run)
            code = getattr(vars(process).get("_target") or type(process).run, "__code__", None)
            found.me.works_for = code and Site(code.co_filename, max(line or 0 for *_, line in code.co_lines()))
        return bootstrap(process, *arguments, **options)

    return [
        replaced(module.BaseProcess, "start", starting),
        replaced(module.BaseProcess, "_bootstrap", bootstrapping),
    ]


def _being_started() -> tuple[Caller, Actor] | None:
    """What the calling thread is starting, if that will run this Python."""
    place, spawn = program_place(), sys.modules.get("multiprocessing.spawn")
    if place is None or place[1].starting is None or spawn is None:
        return None
    return place[1].starting if os.fsdecode(spawn.get_executable()) == sys.executable else None


class _Joins:
    """A spawned child joins as it unpickles this, which is before it imports the main module."""

    def __init__(self, address: str) -> None:
        self._code = f"{_IMPORT}from {child.__name__} import join; join({address!r})"

    def __reduce__(self) -> Any:
        return exec, (self._code, {})


def _of_spawning(module: Any) -> list[Patch]:
    get_data = module.get_preparation_data

    def get_preparation_data(name: str) -> Any:
        data, start = get_data(name), _being_started()
        is_pythons = is_called_by("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver")
        return data | {"asyncgraph": _Joins(start[0].group.address)} if start and is_pythons else data

    return [replaced(module, "get_preparation_data", get_preparation_data)]


def _of_utilities(module: Any) -> list[Patch]:
    spawn = module.spawnv_passfds

    def spawnv_passfds(path: Any, arguments: Any, passed: Any) -> Any:
        if is_called_by("multiprocessing.resource_tracker"):
            return _start_tracker(path, arguments, passed)
        pid = spawn(path, arguments, passed)
        if is_called_by("multiprocessing.popen_spawn_posix") and (start := _being_started()) is not None:
            _has_started(*start, pid)
        return pid

    return [replaced(module, "spawnv_passfds", spawnv_passfds)]


def _start_tracker(path: Any, arguments: Any, passed: Any) -> int:
    """It removes the semaphores and the shared memory of a run that is killed, so it must not be killed with that."""
    with scheduler_work():
        tracker = subprocess.Popen(arguments, executable=path, pass_fds=passed, process_group=0)
    tracker.returncode = 0  # so that `subprocess` does not wait for it
    return tracker.pid


def _of_the_fork_server(module: Any) -> list[Patch]:
    connect, read_signed = module.connect_to_new_process, module.read_signed
    pids: dict[int, int] = {}  # by the descriptor that each was read from

    def connect_to_new_process(passed: Any) -> Any:
        """The server tells the child's id at once. We need it before the child is sent more than a pipe holds."""
        if (start := _being_started()) is None:
            return connect(passed)
        # A server that starts now imports what its children would otherwise each need of us.
        ours = [child.__name__, "asyncgraph.runtime.control"]
        ours += [type(each).__module__ for each in start[0].group.scope.observers if each.for_a_child(True)]
        server = module._forkserver
        with scheduler_work(), replaced(server, "_preload_modules", [*server._preload_modules, *ours]):
            sentinel, data = connect(passed)
            pids[sentinel] = read_signed(sentinel)
        start[0].shared["fork server"] = server._forkserver_pid or start[0].shared.get("fork server")
        _has_started(*start, pids[sentinel])
        return sentinel, data

    return [
        replaced(module, "connect_to_new_process", connect_to_new_process),
        replaced(module, "read_signed", lambda source: pids.pop(source) if source in pids else read_signed(source)),
    ]


def _noting_uncontrolled(builtin: Any) -> Patch:
    real = copy_of_builtin(builtin)

    def start(*arguments: Any, **options: Any) -> Any:
        result = real(*arguments, **options)
        if not is_called_by("subprocess"):
            uncontrolled.note_child(result if type(result) is int else result[0])
        return result

    return Redirect(builtin, start)


_PATCHES: list[Patch] = [
    replaced(subprocess.Popen, "__init__", _popen),
    Redirect(os.fork, _fork),
    Redirect(os.waitpid, _waitpid),
    *(_noting_uncontrolled(each) for each in (os.posix_spawn, os.posix_spawnp, os.forkpty)),
]
_OF_MODULES = {
    "multiprocessing.process": _of_processes,
    "multiprocessing.spawn": _of_spawning,
    "multiprocessing.util": _of_utilities,
    "multiprocessing.forkserver": _of_the_fork_server,
    "multiprocessing.queues": queues.patches,
    "multiprocessing.pool": pools.patches,
    "multiprocessing.managers": managers.patches,
    "concurrent.futures.process": executors.patches,
}


def patches() -> list[Patch]:
    return [*_PATCHES, *(when_imported(*each) for each in _OF_MODULES.items())]
