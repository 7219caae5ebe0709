"""Visits every state of a program.

A state is a dict of immutable values. Time is a whole number, and moves only when nothing else can.
"""

from . import tasks, threads

DEADLOCK = "deadlock"


def _start(program):
    state = {"now": 0, "x": 0, "y": 0, "marks": frozenset(), "flag": False, "items": program.items, "future": False}
    state |= {"a": 1, "b": 1, "c": 1, "s": program.permits, "ready": (), "turn": 0, "running": None, "backlog": ()}
    state |= {("line", name): () for name in ("a", "b", "c", "s", "flag", "items", "future", "notice", "barrier")}
    for me, actor in enumerate(program.actors):
        state |= {("at", me): 0, ("seen", me): (), ("local", me): 0, ("sum", me): 0, ("alarm", me): None}
        state |= {("phase", me): "new" if actor.kind == "job" else "started", ("wait", me): None}
        state |= {("held", me): (), ("deadline", me): None, ("cancels", me): 0, ("must stop", me): False}
        if actor.kind == "task":
            state["ready"] += (("step", me),)
    return state


def _later(program, state):
    times = [state[kind, me] for me in range(len(program.actors)) for kind in ("alarm", "deadline")]
    times = [time for time in times if isinstance(time, int) and time > state["now"]]
    return [state | {"now": min(times)}] if times else []


def _outcome(program, state):
    everyone = range(len(program.actors))
    if any(state["phase", me] == "started" for me in everyone):
        return DEADLOCK
    return repr(([list(state["seen", me]) for me in everyone], state["x"], state["y"], sorted(state["marks"])))


def outcomes(program):
    found, known, pending = set(), set(), [_start(program)]
    while pending:
        state = pending.pop()
        following = [*threads.moves(program, state), *tasks.moves(program, state)] or _later(program, state)
        if not following:
            found.add(_outcome(program, state))
        for each in following:
            if (key := tuple(each.values())) not in known:
                known.add(key)
                pending.append(each)
    return found
