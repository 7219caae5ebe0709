"""Counts the races that the line sweep finds by itself: `python tests/benchmarks/line_sweep.py [FOLDER]`.

Each script of the folder explores one racy program. It runs in a process where no access is recorded and there is no
spot check, so only the sweep can find a second outcome.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

UNSEEN = Path(__file__).parents[1] / "programs" / "faults" / "unseen"
_BLINDFOLD = """
import os
from asyncgraph.search.dpor import events
from asyncgraph.search.rerun import Reruns
from asyncgraph.watch import links, log

sweep = Reruns._sweep_lines

def no_spot_check(self):
    yield from ()
    return True

def noting_sweep(self, stops):
    before = len(self.found)
    yield from sweep(self, stops)
    if before == 1 < len(self.found):
        open(os.environ["FOUND_BY_THE_SWEEP"], "w").close()

events.shared_accesses = lambda recording: iter(())
log.gil_may_pass.__code__ = (lambda hook=None: None).__code__
links.Recorder.runs_unwatched = lambda self, hook: None
Reruns._spot_check, Reruns._sweep_lines = no_spot_check, noting_sweep
"""


def is_found(script):
    with tempfile.TemporaryDirectory() as site, tempfile.TemporaryDirectory() as folder:
        Path(site, "sitecustomize.py").write_text(_BLINDFOLD)
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")])),
            "FOUND_BY_THE_SWEEP": f"{site}/found",
        }
        done = subprocess.run([sys.executable, script], cwd=folder, env=environment, capture_output=True)
        return done.returncode == 0 and Path(site, "found").exists()


if __name__ == "__main__":
    scripts = sorted(Path(*sys.argv[1:] or [UNSEEN]).resolve().glob("*.py"))
    missed = [script.stem for script in scripts if not is_found(script)]
    print(f"{len(scripts) - len(missed)} of {len(scripts)} are found. Missed: {', '.join(missed) or 'none'}")
