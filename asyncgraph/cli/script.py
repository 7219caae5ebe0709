"""Runs a user's script as `__main__`, with its sessions governed."""

from __future__ import annotations

import dataclasses
import importlib
import itertools
import os
import random
import runpy
import shlex
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import policies
from ..errors import ScheduleError
from ..governor import Governor
from ..graph.sites import PACKAGE_DIRECTORY, Site
from ..v1 import standin
from .status import BadInput

if TYPE_CHECKING:
    from ..interop.real_tensorflow import LiveRun


class StopScript(BaseException):
    """Not an Exception, so that the script's own handlers let it through."""


@dataclasses.dataclass(frozen=True)
class Script:
    path: Path
    arguments: Sequence[str] = ()
    policy: str = policies.DEFAULT
    seed: int = 0
    data_seed: int = 0
    tensorflow: bool = False
    max_runs: int | None = None

    def command(self, *options: str) -> str:
        """The command that runs it this way again."""
        words = ["asyncgraph", "run", str(self.path), *["--tensorflow"] * self.tensorflow]
        words += ["--policy", self.policy] * (self.policy != policies.DEFAULT) + ["--seed", str(self.seed)]
        words += ["--data-seed", str(self.data_seed)] * bool(self.data_seed)
        words += ["--max-runs", str(self.max_runs)] * bool(self.max_runs)
        return shlex.join([*words, *options, *(["--", *self.arguments] if self.arguments else [])])

    def load_policy(self) -> Any:
        if self.policy in policies.BUILT_IN:
            return self.policy
        module, colon, name = self.policy.partition(":")
        if not colon:
            raise BadInput(f"Unknown policy {module!r}. Choose from {', '.join(policies.BUILT_IN)}, or module:Class.")
        sys.path += [os.getcwd(), str(self.path.resolve().parent)]
        try:
            policy = getattr(importlib.import_module(module), name)()
            policies.resolve(policy)
        except Exception as error:
            raise BadInput(f"Cannot load the policy {self.policy!r}. {type(error).__name__}: {error}") from None
        return policy


class ScriptGovernor(Governor):
    """Counts the script's run calls. Under --tensorflow, the last two hooks see real TensorFlow's."""

    def __init__(self, script: Script) -> None:
        super().__init__(script.load_policy(), script.seed, script.data_seed)
        self.script = script
        self.how_to_repeat = script.command()
        self.calls = 0
        self.stopped_early = False
        self.tensorflow: Any = None
        self._numbers = itertools.count(1)

    def count_call(self) -> int:
        number = next(self._numbers)
        if self.script.max_runs is not None and number > self.script.max_runs:
            self.stopped_early = True
            raise StopScript if threading.current_thread() is threading.main_thread() else SystemExit
        self.calls = number
        return number

    def prepare_tensorflow(self, tf: Any) -> None:
        self.tensorflow = tf

    def redirect(self, run: LiveRun, site: Site) -> list[Any] | None:
        return None

    def finished(self, run: LiveRun, site: Site, result: list[Any] | Exception, read: Callable[[Any], Any]) -> None:
        pass

    def run_script(self) -> int:
        """Return the script's exit status. This changes the process for good."""
        script = self.script
        if script.tensorflow:
            from ..interop import real_tensorflow

            tf = real_tensorflow.load_tensorflow()
            real_tensorflow.seed_graphs(tf, script.data_seed)
            real_tensorflow.watch_sessions(tf, self)
            self.prepare_tensorflow(tf)
        else:
            standin.install()
        random.seed(script.data_seed)
        np.random.seed(script.data_seed)
        sys.argv = [str(script.path), *script.arguments]
        sys.path.insert(0, str(script.path.resolve().parent))
        home, streams = os.getcwd(), (sys.stdout, sys.stderr)
        try:
            with self.in_charge():
                status = _exit_status(os.path.abspath(script.path))
                for thread in threading.enumerate() if not status and not self.stopped_early else ():
                    if not thread.daemon and thread is not threading.current_thread() and not _is_pooled(thread):
                        thread.join()
                return status
        finally:
            os.chdir(home)
            sys.stdout, sys.stderr = streams
            sys.stdout.flush()


def _is_pooled(thread: threading.Thread) -> bool:
    """An executor's idle threads end only when the interpreter does."""
    return getattr(getattr(thread, "_target", None), "__module__", "").startswith("concurrent.") or type(
        thread
    ).__module__.startswith(("concurrent.", "anyio."))


def _exit_status(path: str) -> int:
    try:
        runpy.run_path(path, run_name="__main__")
    except StopScript:
        pass
    except SystemExit as exit:
        if exit.code is not None and not isinstance(exit.code, int):
            print(exit.code, file=sys.stderr)
        return exit.code if isinstance(exit.code, int) else int(exit.code is not None)
    except ScheduleError:
        raise
    except Exception as error:
        shown = traceback.TracebackException.from_exception(error)
        shown.stack[:] = [f for f in shown.stack if not f.filename.startswith((PACKAGE_DIRECTORY, "<frozen runpy"))]
        print("".join(shown.format()), end="", file=sys.stderr)
        return 1
    return 0


def is_script(target: Path, fetches: Sequence[str], feeds: Sequence[str]) -> bool:
    if target.suffix.lower() != ".py":
        return False
    if fetches or feeds:
        raise BadInput("--fetch and --feed are for saved graphs. A script's own run calls say what is fetched.")
    return True
