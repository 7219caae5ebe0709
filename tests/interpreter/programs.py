"""Draws a program from a seed, and writes it as Python."""

import random
from typing import NamedTuple


class Actor(NamedTuple):
    kind: str  # "thread", "task" or "job"
    code: list
    caller: int | None = None  # the task that awaits the job


class Program(NamedTuple):
    family: str
    actors: list
    permits: int = 1  # of the semaphore
    workers: int = 9  # of the executor
    items: tuple = ()  # in the queue at the start


# Each family lists groups of instructions, of which a program uses one or two.
FAMILIES = {
    "threads": ["locks", "semaphores", "events", "flags", "queues", "futures", "conditions"],
    "timed threads": ["locks", "semaphores", "events", "queues", "conditions"],
    "twins": ["locks", "semaphores"],
    "workers": ["locks"],
    "executors": ["locks"],
    "tasks": ["locks", "semaphores", "events", "flags", "queues", "futures", "conditions"],
    "cancels": ["locks", "semaphores", "events", "queues"],
    "tasks and threads": ["locks", "events", "queues"],
}
# The families whose programs take few runs are drawn more often.
_BY_SEED = [*FAMILIES, *["threads", "timed threads", "tasks"] * 3, "tasks", "cancels", "tasks and threads"]


class _Drawing:
    def __init__(self, family, chance):
        self.family, self.chance = family, chance
        self.groups = chance.sample(FAMILIES[family], min(chance.randint(1, 2), len(FAMILIES[family])))
        self.has_tasks = family in ("tasks", "cancels", "tasks and threads")
        self.is_timed = self.has_tasks or family == "timed threads"

    def access(self):
        name, number = self.chance.choice("xxxy"), self.chance.randint(1, 3)
        if self.family in ("twins", "workers"):  # these have no list of their own to note a value in
            return self.chance.choice([[("load", name), ("mark",)], [("load", name), ("store", name, number)]])
        return [self.chance.choice([("read", name)] * 2 + [(kind, name, number) for kind in ("write", "unless")])]

    def pause(self):
        if self.has_tasks and self.chance.random() < 0.6:
            return [("yield",)]
        return [("sleep", self.chance.choice([1, 1, 2]))] if self.is_timed else []

    def section(self, lock):
        body = self.chance.choice([self.access(), self.access() + self.pause() + self.access(), self.pause()])
        if self.chance.random() < 0.2:
            other = "a" if lock == "b" else "b"
            body = [*self.pause(), ("lock", other), *self.access(), ("unlock", other)]
        elif self.chance.random() < 0.1 and "events" in self.groups:
            body = self.operation("events")
        if self.chance.random() < 0.2 and self.family in ("threads", "timed threads"):
            timeout = self.chance.choice([None, 1, 2]) if self.is_timed and lock != "s" else None
            return [("try", lock, len(body) + 1, timeout), *body, ("unlock", lock)]
        return [("lock", lock), *body, ("unlock", lock)]

    def operation(self, group):
        choose, is_anonymous = self.chance.choice, self.family in ("twins", "workers")
        timeout = choose([None, 1, 2]) if self.family == "timed threads" else None
        if group == "locks":
            return [("locked", "a")] if self.chance.random() < 0.1 and not is_anonymous else self.section(choose("aab"))
        if group == "semaphores":
            is_a_signal = self.chance.random() < 0.25 and self.family != "cancels"
            return [(choose(["lock", "unlock"]), "s")] if is_a_signal else self.section("s")
        if group == "conditions":
            body = choose([[("notify", 1)], [("notify", None)], [("await notice", timeout), ("retake",)]])
            return [("lock", "c"), *body, *self.access(), ("unlock", "c")]
        options = {
            "events": [("set",), ("set",), ("wait", timeout), ("is_set",)],
            "flags": [("set",), ("clear",), ("is_set",), ("wait", None)],
            "queues": [("put", 1), ("put", 2), ("put", 3), ("get", timeout), ("get", timeout), ("poll",), ("size",)],
            "futures": [("done",), ("result",)],
        }
        return [choose(options[group])]

    def parts(self, most):
        """Each is a list of instructions that belong together."""
        parts = []
        for _ in range(max(self.chance.randint(1, most), self.chance.randint(1, most))):
            parts += [self.pause()] if self.chance.random() < 0.4 else []
            parts.append(
                self.access() if self.chance.random() < 0.5 else self.operation(self.chance.choice(self.groups))
            )
        return parts

    def insert(self, parts, *instructions):
        parts.insert(self.chance.randint(0, len(parts)), list(instructions))


def _joined(parts):
    return [instruction for part in parts for instruction in part]


def _with_an_executor(drawing, count):
    chance, main = drawing.chance, []
    for job in range(1, count + 1):
        main += [("submit", job), *chance.choice([[], drawing.access()])]
        if chance.random() < 0.5:
            main.append((chance.choice(["job done", "cancel job", "await job"]), chance.randint(1, job)))
    jobs = [Actor("job", _joined(drawing.parts(1 + (count < 3 and chance.random() < 0.3)))) for _ in range(count)]
    return Program(drawing.family, [Actor("thread", main), *jobs], workers=chance.randint(1, 2))


def _with_workers(drawing, count):
    chance = drawing.chance
    job = chance.choice([[("mark",)], [("mark",)], [("carry",)], [("store", "x", 1)], drawing.section("a")])
    worker = Actor("thread", [("next job", None, len(job)), *job, ("again", len(job))])
    items = (1, 2, *[0] * (count - (chance.random() < 0.1)))
    filled = len(items) - (chance.randint(0, 2) if count < 3 else 0)
    feeder = [("put", item) for item in items[filled:]]
    feeder.insert(
        chance.randint(0, len(feeder)),
        chance.choice([("read", "x"), ("write", "y", 1)] * 3 + [("size",)] * (count < 3)),
    )
    return Program(drawing.family, [*[worker] * count, Actor("thread", feeder)], items=items[:filled])


def _with_tasks(drawing, bodies):
    chance, jobs = drawing.chance, []
    for me, parts in enumerate(bodies):
        if drawing.family == "cancels" and chance.random() < 0.4:
            drawing.insert(parts, ("cancel", chance.choice([each for each in range(len(bodies)) if each != me])))
        if drawing.family == "tasks and threads" and (not me or (len(jobs) < 2 and chance.random() < 0.2)):
            drawing.insert(parts, ("to thread", len(bodies) + len(jobs)))
            jobs.append(Actor("job", _joined(drawing.access() for _ in range(chance.randint(1, 2))), caller=me))
        parts.insert(0, [("sleep", chance.choice([1, 1, 1, 2]))])
        if drawing.family == "cancels" and chance.random() < 0.5:
            parts.insert(chance.randint(1, len(parts)), [("end deadline",)])
            parts.insert(0, [("deadline", chance.choice([1, 2, 2, 3]))])
    return [*(Actor("task", _joined(parts)) for parts in bodies), *jobs]


def draw(seed):
    chance, family = random.Random(seed), _BY_SEED[seed % len(_BY_SEED)]
    drawing, count, permits = _Drawing(family, chance), 2, chance.randint(1, 2)
    count += chance.random() < (0.1 if family in ("workers", "executors", "cancels") else 0.4)
    if family == "executors":
        return _with_an_executor(drawing, count)
    if family == "workers":
        return _with_workers(drawing, count)
    if family == "twins":
        return Program(family, [Actor("thread", _joined(drawing.parts(4 - count)))] * count, permits)
    bodies = [drawing.parts(5 - count - (family == "tasks and threads")) for _ in range(count)]
    if family == "threads" and chance.random() < 0.15:
        for parts in bodies:
            drawing.insert(parts, *chance.choice([[("meet", "")]] * 3 + [[("meet", "local = "), ("place",)]]))
    if "futures" in drawing.groups:
        drawing.insert(bodies[-1], ("resolve",))
    if drawing.has_tasks:
        return Program(family, _with_tasks(drawing, bodies), permits)
    return Program(family, [Actor("thread", _joined(parts)) for parts in bodies], permits)


# A unit of time is so long that no thread is held up for one.
_LINES = {
    "read": "seen.append(shared.{0})",
    "write": "shared.{0} = {1}",
    "unless": "if not any(seen[-1:]): shared.{0} = {1}",
    "load": "local = shared.{0}",
    "store": "shared.{0} = local * 2 + {1}",
    "mark": "marks.add(local)",
    "carry": "total += local; marks.add(total)",
    "locked": "seen.append(int({0}.locked()))",
    "lock": "{0}.acquire()",
    "unlock": "{0}.release()",
    "try": "seen.append(int({0}.acquire(timeout={2} or 0)))\nif seen[-1]:",
    "set": "event.set()",
    "clear": "event.clear()",
    "is_set": "seen.append(int(event.is_set()))",
    "wait": "seen.append(int(event.wait({0})))",
    "put": "items.put_nowait({0})",
    "get": "seen.append(get(items, {0}))",
    "poll": "seen.append(poll(items))",
    "size": "seen.append(items.qsize())",
    "next job": "while local := items.get():",
    "again": "pass",
    "resolve": "future.set_result(7)",
    "done": "seen.append(int(future.done()))",
    "result": "future.result()",
    "notify": "c.notify({0} or 9)",
    "await notice": "c.wait({0})",
    "retake": "pass",
    "sleep": "time.sleep({0})",
    "meet": "{0}barrier.wait()",
    "place": "seen.append(local)",
    "submit": "job_{0} = pool.submit(actor_{0}, results[{0}])",
    "job done": "seen.append(int(job_{0}.done()))",
    "cancel job": "seen.append(int(job_{0}.cancel()))",
    "await job": "job_{0}.cancelled() or job_{0}.result()",
}
_ASYNC_LINES = _LINES | {
    "lock": "await {0}.acquire()",
    "wait": "seen.append(int(await event.wait()))",
    "get": "seen.append(await items.get())",
    "result": "await future",
    "await notice": "await c.wait()",
    "sleep": "await asyncio.sleep({0})",
    "yield": "await asyncio.sleep(0)",
    "to thread": "await asyncio.to_thread(actor_{0}, results[{0}])",
    "cancel": "tasks[{0}].cancel()",
    "deadline": "async with Noting(seen), asyncio.timeout({0}):",
    "end deadline": "pass",
}
_COMMON = """
import asyncio, concurrent.futures, queue, threading, time, types
def get(items, timeout):
 try: return items.get(timeout=timeout)
 except queue.Empty: return 0
def poll(items):
 try: return items.get_nowait()
 except (queue.Empty, asyncio.QueueEmpty): return 0
class Noting:
 def __init__(self, seen): self.seen = seen
 async def __aenter__(self): pass
 async def __aexit__(self, kind, *rest):
  return kind is TimeoutError and not self.seen.append(8)
{mark}def main():
 shared, marks, results = types.SimpleNamespace(x=0, y=0), set(), [[] for _ in range({count})]
 a, b, c, s = {library}.Lock(), {library}.Lock(), {library}.Condition(), {library}.Semaphore({permits})
 event, barrier = {library}.Event(), {library}.Barrier({count})
{functions}
{start}
 return repr((results, shared.x, shared.y, sorted(marks)))
"""
_START_THREADS = """
 items, future, pool = queue.Queue(), concurrent.futures.Future(), concurrent.futures.ThreadPoolExecutor({workers})
 for item in {items}: items.put(item)
 threads = [threading.Thread(target=each, args=given, daemon=True) for each, given in [{calls}]]
 for thread in threads: thread.start()
 for thread in threads: thread.join()
 pool.shutdown()
"""
_START_TASKS = """
 items, future = asyncio.Queue(), asyncio.get_running_loop().create_future()
 tasks = [asyncio.create_task(each(*given)) for each, given in [{calls}]]
 await asyncio.gather(*tasks)
"""


def _body(program, actor):
    lines, depth, ends = [], 0, []  # the places of the instructions after which a block ends
    for at, (kind, *rest) in enumerate(actor.code):
        text = (_ASYNC_LINES if actor.kind == "task" else _LINES)[kind].format(*rest)
        if program.family == "cancels" and kind in ("lock", "unlock"):
            text = f"async with {rest[0]}:" if kind == "lock" else "pass"
            ends += [actor.code.index(("unlock", rest[0]), at)] if kind == "lock" else []
        elif kind in ("try", "next job"):
            ends.append(at + rest[1] + (kind == "next job"))
        elif kind == "deadline":
            ends.append(actor.code.index(("end deadline",)))
        lines += [" " * depth + line for line in text.split("\n")]
        depth += text.endswith(":") - ends.count(at)
    if actor.kind == "task":
        return ["try:", *(" " + line for line in lines), "except asyncio.CancelledError: seen.append(9)"]
    return ["total = 0", *lines]


def source(program):
    functions, calls = [], []
    for me, actor in enumerate(program.actors):
        first = next(place for place, each in enumerate(program.actors) if each is actor)
        is_alone = sum(each is actor for each in program.actors) == 1
        if first == me:
            functions.append(f" {'async ' * (actor.kind == 'task')}def actor_{me}({'seen' * is_alone}):")
            functions += ["  " + line for line in _body(program, actor)]
        if actor.kind != "job":
            calls.append(f"(actor_{first}, results[{me}:{me + is_alone}])")
    has_tasks = program.actors[0].kind == "task"
    start = (_START_TASKS if has_tasks else _START_THREADS).format(calls=", ".join(calls), **program._asdict())
    return _COMMON.format(
        mark="async " * has_tasks,
        library="asyncio" if has_tasks else "threading",
        count=len(program.actors),
        permits=program.permits,
        functions="\n".join(functions),
        start=start,
    )
