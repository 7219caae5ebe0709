"""Runs a script as `__main__`, and gets the last word however the script ends."""

import _thread
import atexit
import contextlib
import faulthandler
import gc
import os
import signal
import sys
import threading
import traceback
import types
from time import sleep
from typing import Any, Callable, List, NamedTuple, Optional, Sequence

from .places import PACKAGE_DIRECTORY, is_library

_exit = os._exit
_GRACE = 2.0  # seconds for a script that has been told to stop
_kept: List[Any] = []


class StopScript(SystemExit):
    """Handlers of Exception let it through, a thread ends on it quietly, and so does an event loop."""


class Ending(NamedTuple):
    status: int
    error: str = ""  # the class of the exception that ended it
    was_stopped: bool = False
    was_interrupted: bool = False


class ScriptProcess:
    """`conclude` is called once, on whichever thread sees the script end. It returns the process's exit status."""

    def __init__(self, conclude: Callable[[Ending], int], passed_on: Any = ()) -> None:
        self.is_stopping = False
        self.prepare_code: Callable[[Any, Any], Any] = lambda code, names: code
        self.on_main_thread_end: Callable[[], None] = lambda: None
        self._conclude = conclude
        self._passed_on = passed_on  # errors that are the command's, and not the script's
        self._pid = os.getpid()
        self._last_word = _thread.allocate_lock()

    def run(self, path: str, arguments: Sequence[str]) -> Ending:
        """The script, its threads and its exit handlers. This changes the process for good."""
        sys.argv = [path, *arguments]
        path = os.path.abspath(path)
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
        _kept.append(sys.modules["__main__"])
        module = sys.modules["__main__"] = types.ModuleType("__main__")
        module.__file__ = path
        vars(os)["_exit"] = self._exit_at_once

        def script() -> None:
            with open(path, "rb") as file:
                code = compile(file.read(), path, "exec", dont_inherit=True)
            exec(self.prepare_code(code, vars(module)), vars(module))

        ending = self._attempt(script)
        if os.getpid() != self._pid:  # a child that the script forked has come to its end
            flush_streams()
            _exit(ending.status)
        self.on_main_thread_end()
        if not (ending.error or self.is_stopping):
            later = self._attempt(join_threads)
            ending = later if later.error else ending
        atexit._run_exitfuncs()
        return ending._replace(was_stopped=self.is_stopping)

    def _attempt(self, function: Callable[[], None]) -> Ending:
        try:
            function()
        except SystemExit as exit:
            if exit.code is not None and not isinstance(exit.code, int):
                print(exit.code, file=sys.stderr)
            return Ending(exit.code if isinstance(exit.code, int) else int(exit.code is not None))
        except KeyboardInterrupt:
            return Ending(130, "KeyboardInterrupt", was_interrupted=True)
        except self._passed_on:
            raise
        except BaseException as error:
            if self.is_stopping:
                return Ending(0)
            sys.last_value = error
            shown = traceback.TracebackException.from_exception(error)
            _trim(shown)
            print("".join(shown.format()), end="", file=sys.stderr)
            return Ending(1, type(error).__name__)
        return Ending(0)

    def stop(self) -> None:
        """End the script: by an exception in the calling thread, and by force if that is not enough."""
        if not self.is_stopping:
            self.is_stopping = True
            _thread.start_new_thread(self._stop_by_force, ())
        raise StopScript

    def _stop_by_force(self) -> None:
        sleep(_GRACE)
        self.finish(Ending(0, was_stopped=True), is_forced=True)

    def _exit_at_once(self, status: int) -> None:
        if os.getpid() == self._pid:
            self.finish(Ending(status), is_forced=True)
        _exit(status)

    def finish(self, ending: Ending, is_forced: bool = False) -> int:
        self._last_word.acquire()  # any later caller waits here until the process has ended
        vars(os)["_exit"] = _exit
        _cancel_alarms()
        flush_streams()
        status = 2
        try:
            status = self._conclude(ending)
        except BaseException as error:
            if not (is_forced or _lingering()):
                raise
            getattr(error, "show", traceback.print_exc)()
        if is_forced or _lingering():
            leave(status)
        return status


def _cancel_alarms() -> None:
    """The script's own time limit must not end the command."""
    faulthandler.cancel_dump_traceback_later()
    if hasattr(signal, "setitimer"):
        for timer in (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF):
            signal.setitimer(timer, 0)


def leave(status: int) -> None:
    """End the process without waiting for its threads, but with its files written."""
    for child in getattr(sys.modules.get("multiprocessing"), "active_children", list)():
        child.terminate()
    flush_streams()
    for each in gc.get_objects():
        if type(each).__name__ in ("TextIOWrapper", "BufferedWriter", "BufferedRandom"):
            with contextlib.suppress(OSError, ValueError):
                each.flush()
    _exit(status)


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):  # the script may have closed or replaced it
            stream.flush()  # type: ignore[union-attr]


def _lingering() -> Optional[threading.Thread]:
    others = (each for each in threading.enumerate() if each is not threading.main_thread())
    return next((each for each in others if not each.daemon and each.is_alive()), None)


def join_threads() -> None:
    """As Python does when it exits. Pools must still work afterwards."""
    for hook in reversed(getattr(threading, "_threading_atexits", ())):
        hook()
    pools = sys.modules.get("concurrent.futures.thread")
    if pools is not None:
        vars(pools)["_shutdown"] = False
    for thread in iter(_lingering, None):
        thread.join()


def _trim(shown: Any) -> None:
    """Leave out our frames, and the event loop's."""
    pending = [shown]
    for each in pending:
        each.stack[:] = [frame for frame in each.stack if not _is_plumbing(frame.filename)]
        pending += filter(None, [each.__cause__, each.__context__, *(getattr(each, "exceptions", None) or ())])


def _is_plumbing(file: str) -> bool:
    is_loop = any(f"{os.sep}{name}{os.sep}" in file for name in ("asyncio", "anyio"))
    return file.startswith(PACKAGE_DIRECTORY) or (is_loop and is_library(file))
