"""The time to a verdict for asyncgraph, frontrun and detangle, each through its own API. It prints a table.

Each search has a process of its own, and its time leaves out imports. Name a tool and a case to run only that,
or `classics` for those programs' table.
"""

import asyncio
import inspect
import subprocess
import sys
import threading
import time

from cases import CASES, CLASSICS

SECONDS = 10
JITTER = 0.00225  # how far apart timers may be and still swap, as in asyncgraph


def has_tasks(case):
    return inspect.iscoroutinefunction(case.workers[0])


def as_a_program(case):
    async def with_tasks():
        state = case.state()
        await asyncio.gather(*(worker(state) for worker in case.workers))
        assert case.invariant(state)

    def with_threads():
        state = case.state()
        threads = [threading.Thread(target=worker, args=[state]) for worker in case.workers]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert case.invariant(state)

    return with_tasks if has_tasks(case) else with_threads


def asyncgraph_search(case):
    from asyncgraph.testing import Undecided, assert_stable

    def search():
        try:
            assert_stable(as_a_program(case), max_seconds=SECONDS)
        except Undecided:
            return "undecided"
        except AssertionError:
            return "found"
        return "proved"

    return search


def has_a_failure(exploration):
    return any(outcome.error for outcome in exploration.outcomes)


def asyncgraph_verdict(case):
    """It stops at the first replayed failure, and names no race and checks no advice."""
    from asyncgraph.search.budget import Budget
    from asyncgraph.search.functions import FunctionSearch

    def search():
        bare = FunctionSearch(as_a_program(case), (), None, None, case.faults)
        bare.explains = False
        result = bare.play(bare.explore(Budget(SECONDS, None, None), is_enough=has_a_failure))
        return "found" if has_a_failure(result) else "proved" if result.stable else "undecided"

    return search


def frontrun_search(case):
    import frontrun

    def explore(clock):
        options = {"clock": clock, "preemption_bound": None, "total_timeout": SECONDS}
        result = frontrun.explore(case.state, case.workers, case.invariant, **options)
        return asyncio.run(result) if inspect.isawaitable(result) else result

    def search():
        # Its "explored" clock lets timers race, which the races need and the proofs are spared.
        result = explore("real" if not has_tasks(case) else "explored" if case.is_racy else "virtual")
        return "found" if result.property_holds is False else "proved" if result.property_holds else "undecided"

    return search


def detangle_search(case):
    import detangle

    def search():
        if not has_tasks(case):
            return "no threads"
        options = {"timer_jitter": JITTER} if case.is_racy else {"strategy": detangle.DFS(max_delays=3)}
        try:
            stats = detangle.explore(as_a_program(case), runs=100_000, max_duration=SECONDS, database=False, **options)
        except detangle.BugFound:
            return "found"
        return "proved to 3 delays" if stats.exhausted else "undecided"

    return search


TOOLS = {
    "asyncgraph": asyncgraph_verdict,
    "with its report": asyncgraph_search,
    "frontrun": frontrun_search,
    "detangle": detangle_search,
}


def cell(tool, name):
    command = [*(["frontrun"] if tool == "frontrun" else []), sys.executable, __file__, tool, name]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=3 * SECONDS)
    except subprocess.TimeoutExpired:
        return "undecided"
    if done.returncode:
        return f"fails with {done.stderr.splitlines()[-1].partition(':')[0]}"
    verdict, _, seconds = done.stdout.splitlines()[-1].partition(";")
    if verdict == "proved" and float(seconds) > SECONDS:  # frontrun also passes a search that ran out of time
        verdict = "undecided"
    if verdict in ("undecided", "no threads"):
        return verdict
    if (verdict == "found") != (is_racy := (CASES | CLASSICS)[name].is_racy):
        verdict = "missed" if is_racy else "false alarm"
    return f"{verdict}, {float(seconds):.2f} s"


def table(cases, tools):
    print("| case |", " | ".join(tools), "|\n|---|" + "---|" * len(tools))
    for name in cases:
        print(f"| {name} |", " | ".join(cell(tool, name) for tool in tools), "|", flush=True)


if __name__ == "__main__" and sys.argv[1:] == ["classics"]:
    table(CLASSICS, ["asyncgraph", "frontrun"])
elif __name__ == "__main__" and sys.argv[1:]:
    search = TOOLS[sys.argv[1]]((CASES | CLASSICS)[sys.argv[2]])
    start = time.perf_counter()
    print(f"{search()};{time.perf_counter() - start}")
elif __name__ == "__main__":
    table(CASES, TOOLS)
