"""The programs of `programs/awaits`, unedited, under asyncgraph, detangle and frontrun. It prints a table.

A tool has found a fault if, at one of its settings, the program fails and its `--fixed` twin does not.
"""

import asyncio
import runpy
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import anyio

SECONDS = 3  # for a peer's search at one setting
SETTINGS = {
    "detangle": [{"reorder": reorder, "timer_jitter": jitter} for reorder in (True, False) for jitter in (0, 0.05, 1)],
    "frontrun": [{"strategy": "dpor", "clock": "explored"}, {"strategy": "random", "clock": "virtual"}],
}


def main_of(script, arguments):
    """Its main coroutine, with its module's state made anew."""
    mains = []
    with (
        mock.patch.object(sys, "argv", [script, *arguments]),
        mock.patch.object(asyncio, "run", mains.append),
        mock.patch.object(anyio, "run", lambda main: mains.append(main())),
    ):
        runpy.run_path(script, run_name="__main__")
    return mains[0]


def search(tool, setting, script, *arguments):
    """Exits with 1 if the peer reports a failure."""

    async def program(state=None):
        await main_of(script, arguments)

    options = SETTINGS[tool][int(setting)]
    if tool == "detangle":
        import detangle

        detangle.explore(program, runs=1000, seed=0, max_duration=SECONDS, database=False, **options)
    else:
        import frontrun

        result = frontrun.explore(dict, [program], lambda state: True, total_timeout=SECONDS, **options)
        sys.exit(asyncio.run(result).property_holds is False)


def fails(*words):
    """Whether the command reports a failure, and its time."""
    start = time.perf_counter()
    try:
        status = subprocess.run(
            [sys.executable, *map(str, words)], capture_output=True, timeout=10 * SECONDS
        ).returncode
    except subprocess.TimeoutExpired:
        status = None
    return status == 1, time.perf_counter() - start


def judged(case, commands):
    results = []
    for command in commands:
        has_failed, seconds = fails(*command)
        if case["needs"] == "none" and not has_failed:
            return "passes"
        if case["needs"] != "none" and has_failed and not fails(*command, "--fixed")[0]:
            return f"found, {seconds:.1f} s"
        results.append(has_failed)
    return "false alarm" if case["needs"] == "none" else "fails the twin too" if any(results) else "missed"


def table():
    sys.path.append(str(Path(__file__).parents[1]))
    from helpers import labelled

    print("| program | fault | asyncgraph | detangle | frontrun |\n|---|---|---|---|---|")
    for case in labelled("awaits"):
        fault = [] if case["needs"] in ("order", "none") else ["--fault", case["needs"]]
        tools = [[["-m", "asyncgraph", "sweep", case["script"], "--seeds", 50, *fault, "--"]]]
        tools += [[[__file__, tool, n, case["script"]] for n in range(len(SETTINGS[tool]))] for tool in SETTINGS]
        print(
            f"| `{case['case']}` | {''.join(fault[1:])} |",
            " | ".join(judged(case, each) for each in tools),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    search(*sys.argv[1:]) if sys.argv[1:] else table()
