"""The agent's life: it imports TensorFlow once, and then runs one script, or forks for each of many."""

import _thread
import contextlib
import importlib
import importlib.util
import os
import random
import signal
import sys
from multiprocessing.connection import Connection
from typing import Any, List

from . import wire
from .hosting import Ending, ScriptProcess, leave
from .ordering import before
from .startup import disable_rewrites, seed_random_ops, version_1


def serve(descriptor: int) -> int:
    control = Connection(descriptor)
    os.set_inheritable(descriptor, False)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # its results vary with its own threads
    if importlib.util.find_spec("tf_keras") is not None:
        os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
    try:
        importlib.import_module("tensorflow").__version__  # noqa: B018 - 1.15 loads the rest on first use
    except Exception as error:
        wire.send(control, "refused", text=f"{type(error).__name__}: {error}")
        return 2
    wire.send(control, "ready")
    while True:
        try:
            job = wire.receive(control)
        except (EOFError, OSError):
            os._exit(0)
        descriptors = wire.receive_descriptors(control, 5)
        if not job["forks"]:
            leave(_run(job, descriptors))  # Python's own shutdown would trip over the thread that awaits the end
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            control.close()
            with contextlib.suppress(OSError):
                os.setpgid(0, job["group"])  # so that it is killed with its seed
            leave(_run(job, descriptors))
        for each in descriptors:
            os.close(each)


def _run(job: wire.Message, descriptors: List[int]) -> int:
    from .watching import Watcher  # it needs NumPy, which comes with TensorFlow

    line, lifeline = descriptors[3:]
    for place, each in enumerate(descriptors[:3]):
        os.dup2(each, place)
        os.close(each)
    for each in (line, lifeline):
        os.set_inheritable(each, False)
    os.chdir(job["directory"])
    sys.path += job["search_path"]
    tf = version_1(job["path"])
    seed_random_ops(tf, wire.imposed_seed(job["data_seed"]))
    if job["imposes"]:
        disable_rewrites(tf)
    random.seed(job["data_seed"])
    sys.modules["numpy"].random.seed(job["data_seed"])

    def conclude(ending: Ending) -> int:
        watcher.say_goodbye(ending)
        return ending.status

    def await_the_end() -> None:
        """asyncgraph writes here to ask for a stop. If it dies, the pipe closes."""
        if os.read(lifeline, 1):
            process.finish(Ending(130, "KeyboardInterrupt", was_interrupted=True), is_forced=True)
        leave(2)

    def process_starts(child: Any) -> None:
        if (
            getattr(child, "_start_method", None) or sys.modules["multiprocessing"].get_start_method(True) or "fork"
        ) != "fork":
            watcher.doubts.add("the script spawns processes, whose run calls are not seen")

    process = ScriptProcess(conclude)
    watcher = Watcher(tf, Connection(line), job, process)
    before(importlib.import_module("multiprocessing.process").BaseProcess, "start", process_starts)
    _thread.start_new_thread(await_the_end, ())
    return process.finish(process.run(job["path"], job["arguments"]))
