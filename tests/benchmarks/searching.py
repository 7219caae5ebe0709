"""Searching graphs, and what seeds find."""

import asyncio
import statistics
import time

import workloads
from helpers import POLICIES, build_case, conformance_cases, run_case, started
from timing import fresh, median, peak_bytes, peer, row

import asyncgraph as ag

PATIENCE = 40  # seconds for a peer's search


def search_time(build, *arguments):
    """Each round builds a new graph, so planning is included."""
    times = []
    for _ in range(5):
        fetches = fresh(build, *arguments)
        session, start = started(), time.perf_counter()
        result = session.explore(fetches)
        times.append(time.perf_counter() - start)
        assert result.complete
    return statistics.median(times), result.count


def detangle_search(detangle, count):
    finals = set()

    async def program():
        cell = [0]

        async def write(value):
            cell[0] = value

        async def finishing(work):
            await work
            left[0] -= 1
            if not left[0]:
                done.set_result(None)

        # One future for all, since gather's callbacks would be further orders to search.
        left, done = [count], asyncio.get_running_loop().create_future()
        tasks = [asyncio.create_task(finishing(write(n))) for n in range(count)]
        await done
        assert all(task.done() for task in tasks)
        finals.add(cell[0])

    start = time.perf_counter()
    detangle.explore(
        program, runs=10**9, strategy=detangle.DFS(max_delays=10**9), max_duration=PATIENCE, database=False
    )
    return time.perf_counter() - start, len(finals)


def searches():
    for label, build, count, limit in (
        ("100 writers", workloads.writers, 100, 1),
        ("100 locked integer adds", workloads.locked_adds, 100, 1),
        ("1,000 independent pairs", workloads.racing_pairs, 1000, 1),
        ("10 unlocked increments", workloads.increments, 10, 5),
    ):
        seconds, outcomes = search_time(build, count)
        shown = f"{outcomes:,}" if outcomes < 10**6 else f"2^{outcomes.bit_length() - 1}"
        row(f"`explore`: {label}", f"{seconds:.2f} s", f"at most {limit} s", f"{shown} outcome{'s' * (outcomes > 1)}")
    fetches = fresh(workloads.deep_model, 100_000, 1000)
    (seconds,), peak = median(lambda: ag.find_races(fetches)), peak_bytes(lambda: ag.find_races(fetches))
    row("`find_races`: 100,000 ops, 1,000 variables", f"{seconds:.1f} s", "at most 5 s", f"{peak / 2**20:.0f} MB")
    if detangle := peer("detangle"):
        (ours, outcomes), (theirs, their_outcomes) = search_time(workloads.writers, 8), detangle_search(detangle, 8)
        assert theirs >= PATIENCE or outcomes == their_outcomes
        detail = f"{theirs:.1f} s against {ours * 1e3:.1f} ms"
        row("search of 8 writers, detangle over ours", f"{theirs / ours:,.0f}", "", detail)


def coverage():
    racy = [(case, len(r["outcomes"])) for _, case, r in conformance_cases("generated") if len(r["outcomes"]) > 1]
    counts, total = (2, 5, 20, 100), sum(outcomes for _, outcomes in racy)
    print(f"\nOf {total} outcomes, the share found; and of {len(racy)} racy programs, how many showed two.\n")
    print("| policy |", " | ".join(f"{count} seeds" for count in counts), "|\n|---|" + "---|" * len(counts))
    for policy in POLICIES:
        seen = []
        for case, _ in racy:
            built = build_case(case)
            seen.append([run_case(*built, policy=policy, seed=seed) for seed in range(counts[-1])])
        found = [[len(set(outcomes[:count])) for outcomes in seen] for count in counts]
        print(f"| `{policy}` |", " | ".join(f"{sum(f) / total:.1%}; {sum(n > 1 for n in f)}" for f in found), "|")
