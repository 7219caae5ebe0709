"""Draws small programs of threads, and lists their outcomes with an interpreter that shares no code with asyncgraph.

`python tests/thread_machine.py FIRST_SEED COUNT` holds `explore` to it.
"""

import collections
import random
import runpy
import sys
import tempfile
from pathlib import Path

import asyncgraph as ag

# Each instruction's line of Python. A thread has a list `seen`, and they all share the rest.
LINES = {
    "read": "seen.append(shared.{0})",
    "write": "shared.{0} = {1}",
    "lock": "{0}.acquire()",
    "unlock": "{0}.release()",
    "locked": "seen.append(int({0}.locked()))",
    "set": "event.set()",
    "clear": "event.clear()",
    "wait": "event.wait()",
    "is_set": "seen.append(int(event.is_set()))",
    "put": "jobs.put({0})",
    "get": "seen.append(jobs.get())",
    "poll": "seen.append(poll(jobs))",
    "size": "seen.append(jobs.qsize())",
    "resolve": "future.set_result(7)",
    "done": "seen.append(int(future.done()))",
    "result": "seen.append(future.result())",
    "skip": "if not (seen and seen[-1]):\n   shared.{0} = {1}",
}
SOURCE = """
import concurrent.futures, queue, threading, types
def poll(jobs):
 try:
  return jobs.get_nowait()
 except queue.Empty:
  return 0
def main():
 shared, jobs, event = types.SimpleNamespace(x=0, y=0), queue.Queue(), threading.Event()
 a, b, future = threading.Lock(), threading.Lock(), concurrent.futures.Future()
{functions}
 results = [[] for _ in range({count})]
 threads = [threading.Thread(target=each, args=[seen], daemon=True) for each, seen in zip([{names}], results)]
 for thread in threads:
  thread.start()
 for thread in threads:
  thread.join()
 return repr((tuple(map(tuple, results)), shared.x, shared.y))
"""
State = collections.namedtuple("State", "places seen x y held event jobs future")


def draw(seed):
    chance = random.Random(seed)
    threads = [[] for _ in range(chance.choice([2, 2, 3]))]

    def access():
        name = chance.choice("xy")
        return chance.choice(
            [
                ("read", name),
                ("read", name),
                *((kind, name, chance.randint(1, 3)) for kind in ("write", "write", "skip")),
            ]
        )

    def section():
        lock = chance.choice("ab")
        inner = [("lock", other := "ab".replace(lock, "")), access(), ("unlock", other)]
        return [("lock", lock), *chance.choice([[access()], [access(), access()], inner]), ("unlock", lock)]

    families = {
        "locks": lambda: section() if chance.random() < 0.85 else [("locked", chance.choice("ab"))],
        "events": lambda: [(chance.choice(["set", "set", "wait", "is_set"]),)],
        "flags": lambda: [(chance.choice(["set", "clear", "is_set"]),)],
        "queues": lambda: [chance.choice([("put", 1), ("put", 2), ("put", 3), ("get",), ("poll",), ("size",)])],
        "futures": lambda: [(chance.choice(["done", "result"]),)],
    }
    chosen = chance.sample(["locks", chance.choice(["events", "flags"]), "queues", "futures"], chance.randint(1, 2))
    for thread in threads:
        for _ in range(chance.randint(1, 5 - len(threads))):
            thread += [access()] if chance.random() < 0.35 else families[chance.choice(chosen)]()
    if "futures" in chosen:
        threads[-1].insert(chance.randint(0, len(threads[-1])), ("resolve",))
    return threads


def source(threads):
    functions = [
        f" def thread_{number}(seen):\n" + "\n".join("  " + LINES[kind].format(*rest) for kind, *rest in thread)
        for number, thread in enumerate(threads)
    ]
    names = ", ".join(f"thread_{number}" for number in range(len(threads)))
    return SOURCE.format(functions="\n".join(functions), count=len(threads), names=names)


def step(state, number, instruction):
    """The next state, or None if the thread must wait."""
    kind, first, second = (*instruction, None, None)[:3]
    seen = state.seen[number]
    can_go = {"lock": first not in state.held, "wait": state.event, "get": state.jobs, "result": state.future}
    if not can_go.get(kind, True):
        return None
    looks = {"locked": first in state.held, "is_set": state.event, "size": len(state.jobs), "done": state.future}
    looks |= {"result": 7, "get": sum(state.jobs[:1]), "poll": sum(state.jobs[:1])}
    looks |= {"read": state.x if first == "x" else state.y}
    changes = {
        "write": {first: second},
        "skip": {} if seen and seen[-1] else {first: second},
        "lock": {"held": state.held | {first}},
        "unlock": {"held": state.held - {first}},
        "set": {"event": True},
        "clear": {"event": False},
        "put": {"jobs": (*state.jobs, first)},
        "get": {"jobs": state.jobs[1:]},
        "poll": {"jobs": state.jobs[1:]},
        "resolve": {"future": True},
    }.get(kind, {})
    places, all_seen = list(state.places), list(state.seen)
    places[number] += 1
    all_seen[number] = (*seen, int(looks[kind])) if kind in looks else seen
    return state._replace(places=tuple(places), seen=tuple(all_seen), **changes)


def outcomes(threads):
    start = State((0,) * len(threads), ((),) * len(threads), 0, 0, frozenset(), False, (), False)
    found, known, waiting = set(), {start}, [start]
    while waiting:
        state = waiting.pop()
        left = [number for number, thread in enumerate(threads) if state.places[number] < len(thread)]
        following = set(filter(None, [step(state, each, threads[each][state.places[each]]) for each in left]))
        if not following:
            found.add("deadlock" if left else repr((state.seen, state.x, state.y)))
        waiting += following - known
        known |= following
    return found


def compare(seed, runs=1000):
    """One of "right", "unfinished" and "wrong"."""
    threads = draw(seed)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"drawn_{seed}.py")).write_text(source(threads))
        result = ag.explore(runpy.run_path(str(path))["main"], faults="preempt", max_states=runs, max_seconds=None)
    is_stuck = ag.errors.DeadlockError
    found = {"deadlock" if isinstance(each.error, is_stuck) else each.error or each.values for each in result.outcomes}
    wanted = outcomes(threads)
    if result.complete or found - wanted:
        return "right" if found == wanted else "wrong"
    return "unfinished"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    tally = collections.Counter()
    for seed in range(first, first + count):
        tally[verdict := compare(seed)] += 1
        if verdict != "right":
            print(seed, verdict, flush=True)
    print(dict(tally))
    sys.exit(bool(tally["wrong"]))
