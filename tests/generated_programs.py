"""Small random programs of tasks or threads, and plain enumeration of their orders.

`python tests/generated_programs.py FIRST COUNT` holds the search against enumeration for those seeds.
"""

import asyncio
import collections
import contextlib
import queue
import random
import sys
import threading
import time
import types

import asyncgraph as ag
from asyncgraph.policies.waits import FAULT, WaitPolicy
from asyncgraph.search.budget import Budget
from asyncgraph.search.functions import FunctionSearch
from asyncgraph.watch.patches import watching

TOUCHES = "read write add append insert remove look size join_set class".split()
TASK_STEPS = [*TOUCHES, *"sleep sleep long_sleep yield update locked put get set wait deadline job".split()]
THREAD_STEPS = [*TOUCHES, *"update update locked locked nested put get set wait try sleep".split()]
SLOW_STEPS = "slow_locked slow_locked nap locked append read write put get set short_wait".split()


def generate(seed, is_slow=False):
    """Whether it has tasks or threads, the steps of each, and its faults. In a slow one, time passes during waits."""
    rng = random.Random(seed)
    kind = rng.choice(["tasks", "threads"])
    steps = rng.sample(TASK_STEPS if kind == "tasks" else THREAD_STEPS, 4)
    if is_slow:
        steps = ["slow_locked", *rng.sample(SLOW_STEPS, 3)]
    lengths = rng.choice([(1, 1), (2, 1), (2, 2), (1, 1, 1), (3, 2), (2, 1, 1)])
    actors = [[(rng.choice(steps), rng.randrange(2)) for _ in range(length)] for length in lengths]
    if is_slow and rng.random() < 0.5:
        actors.append([("nap", rng.randrange(2)), (rng.choice(SLOW_STEPS), 0)])
    if kind == "tasks":  # or they would run in the order of their making
        actors = [[("sleep", rng.randrange(2)), *each] for each in actors]
    return kind, actors, rng.choice([(), (), (), ("delay",), ("timeout",)]) if kind == "tasks" else ()


class Shared:
    def __init__(self):
        self.numbers = types.SimpleNamespace(a=0, b=0)
        self.items, self.table, self.members = [], {}, set()
        self.kind = type("Kind", (), {"level": 0})

    def touch(self, step, which, me, seen):
        if step == "read":
            seen.append(self.numbers.a if which else self.numbers.b)
        elif step == "write":
            setattr(self.numbers, "a" if which else "b", me + 1)
        elif step == "add":
            self.numbers.a += 1
        elif step == "append":
            self.items.append(me)
        elif step == "insert":
            self.table[which] = me
        elif step == "remove":
            seen.append(self.table.pop(which, None))
        elif step == "look":
            seen.append(self.table.get(which) if me else list(self.items))
        elif step == "size":
            seen.append(len(self.items) if which else len(self.members))
        elif step == "join_set":
            self.members.add(which)
        elif step == "class" and which:
            self.kind.level = me + 1
        elif step == "class":
            seen.append(self.kind().level)

    def summary(self, seen):
        return repr((vars(self.numbers), self.items, sorted(self.table.items()), sorted(self.members), seen))


async def with_tasks(actors, stall=None):
    shared, lock, event, line = Shared(), asyncio.Lock(), asyncio.Event(), asyncio.Queue()

    async def pause(seconds):
        await asyncio.sleep(seconds if stall is None else stall.uniform(1e-6, seconds))

    async def update():
        old = shared.numbers.a
        await pause(0.0005)
        shared.numbers.a = old * 2 + 1

    async def act(me, steps):
        seen = []
        for step, which in steps:
            if step in ("sleep", "long_sleep"):
                await (pause(0.0005 + 0.0004 * which) if step == "sleep" else asyncio.sleep(0.01))
            elif step == "yield":
                await asyncio.sleep(0)
            elif step == "update":
                await update()
            elif step == "locked":
                async with lock:
                    await update()
            elif step == "slow_locked":
                async with lock:
                    await asyncio.sleep(0.3 * which)
            elif step == "nap":
                await asyncio.sleep(0.15 + 0.15 * which)
            elif step == "short_wait":
                with contextlib.suppress(TimeoutError):
                    seen.append(await asyncio.wait_for(event.wait(), 0.2))
            elif step == "put":
                line.put_nowait(me)
            elif step == "set":
                event.set()
            elif step == "job":
                await asyncio.to_thread(shared.items.append, me)
            elif step in ("get", "wait", "deadline"):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(0.001 if step == "deadline" else 1):
                        seen.append(
                            await (line.get() if step == "get" else event.wait() if step == "wait" else update())
                        )
            else:
                shared.touch(step, which, me, seen)
        return seen

    return shared.summary(await asyncio.gather(*(act(me, steps) for me, steps in enumerate(actors))))


def with_threads(actors, stall=None):
    shared, locks, event, line = Shared(), [threading.Lock(), threading.Lock()], threading.Event(), queue.Queue()
    everything_seen = [[] for _ in actors]

    def pause():
        if stall is not None:
            time.sleep(stall.choice([0, 0.0002, 0.001]))

    def update():
        old = shared.numbers.a
        pause()
        shared.numbers.a = old * 2 + 1

    def act(me, steps, seen):
        for step, which in steps:
            pause()
            if step == "update":
                update()
            elif step == "locked":
                with locks[which]:
                    update()
            elif step == "slow_locked":
                with locks[0]:
                    time.sleep(0.3 * which)
            elif step == "nap":
                time.sleep(0.15 + 0.15 * which)
            elif step == "short_wait":
                seen.append(event.wait(0.2))
            elif step == "nested":
                with locks[0], locks[1]:
                    shared.items.append(me)
            elif step == "try":
                seen.append(is_taken := locks[which].acquire(blocking=False))
                if is_taken:
                    locks[which].release()
            elif step == "put":
                line.put(me)
            elif step == "get":
                with contextlib.suppress(queue.Empty):
                    seen.append(line.get(timeout=0.1) if which else line.get_nowait())
            elif step == "set":
                event.set()
            elif step == "wait":
                seen.append(event.wait(0.1) if which else event.is_set())
            elif step == "sleep":
                time.sleep(0.001)
            else:
                shared.touch(step, which, me, seen)

    threads = [threading.Thread(target=act, args=(me, steps, everything_seen[me])) for me, steps in enumerate(actors)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return shared.summary(everything_seen)


class Following(WaitPolicy):
    """Follows a list of choices, and then takes the first option, or with a seed, any."""

    def __init__(self, choices, rng=None):
        self.choices, self.widths, self.rng, self.ready = choices, [], rng, []

    def _start(self, setting):
        return self if not setting.lane else _Aside(self)

    def choose(self, width):
        if width == 1:
            return 0
        self.widths.append(width)
        if len(self.widths) <= len(self.choices):
            return self.choices[len(self.widths) - 1] % width
        return self.rng.randrange(width) if self.rng else 0

    def add(self, wait):
        self.ready.append(wait)

    def discard(self, wait):
        self.ready.remove(wait)

    def pick(self):
        self.ready.sort(key=lambda wait: wait.rank == FAULT)
        return self.ready.pop(self.choose(len(self.ready)))

    def pauses_at(self, actor, label, count):
        return actor.key != "main" and self.choose(2) == 1


class _Aside(Following):
    def __init__(self, main):
        self.choose, self.ready = main.choose, []


def enumerated(main, actors, faults, limit):
    """The outcomes of every order, and True. Past `limit` orders: those of near and of random ones, and False."""
    outcomes, pending, rng = set(), collections.deque([()]), random.Random(0)
    for count in range(limit):
        is_random = count > limit // 2 and len(pending) > limit - count
        choices = () if is_random else pending.popleft()
        policy = Following(choices, rng if is_random else None)
        outcomes.add(ag.run(main, actors, policy=policy, faults=faults))
        for depth, width in [] if is_random else list(enumerate(policy.widths))[len(choices) :]:
            pending += [(*choices, *[0] * (depth - len(choices)), choice) for choice in range(1, width)]
        if not pending:
            return outcomes, True
    return outcomes, False


def searched(kind, actors, faults, most=1000):
    search = FunctionSearch(with_tasks if kind == "tasks" else with_threads, [actors], None, None, faults)
    search.explains = False
    return search.play(search.explore(Budget(30, most, None)))


def compare(seed, limit=30, most=1000, is_slow=False):
    """What the search got wrong, if anything, and how far the two could be compared."""
    kind, actors, faults = generate(seed, is_slow)
    main, result = with_tasks if kind == "tasks" else with_threads, searched(kind, actors, faults, most)
    if not result.complete:
        return None if "limit" in result.reason else result.reason, "the search was cut short"
    found, (wanted, is_whole) = set(result.values_of()), enumerated(main, actors, faults, limit)
    if wanted - found or (is_whole and found - wanted):
        return f"missed {sorted(wanted - found)}, made up {sorted(found - wanted) if is_whole else []}", "wrong"
    return None, "equal to every order's" if is_whole else "no outcome of a sample was missed"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    tally = collections.Counter()
    with watching:
        for seed in range(first, first + count):
            is_slow = seed % 2 == 1
            problem, extent = compare(seed, most=100, is_slow=is_slow)
            tally["wrong" if problem else extent] += 1
            if problem:
                print(seed, generate(seed, is_slow), problem[:300], flush=True)
    print(dict(tally))
