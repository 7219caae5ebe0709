"""An event loop, and what the instructions of a task do.

Callbacks run in the order in which they were queued, a turn at a time. Between two turns, any timer that is due may be
queued. A task waits for one future at a time, which is "pending", "done" or "cancelled".
"""

from .threads import access, see

TIMED_OUT, CANCELLED = 8, 9


def _settle(state, me, how="done"):
    if is_pending := state["wait", me] == "pending":
        state["wait", me] = how
        state["ready"] += (("step", me),)
    return is_pending


def _cancel(state, me):
    if state["phase", me] == "started":
        state["cancels", me] += 1
        state["must stop", me] |= not _settle(state, me, "cancelled")


def _wake_next(state, name):
    """A lock looks only at its first waiter. A semaphore or a queue goes past those that no longer wait."""
    waiters = state["line", name]
    if any(_settle(state, each) for each in (waiters if name in ("s", "items") else waiters[:1])) and name == "s":
        state["s"] -= 1  # the permit is handed over at once


def _release(state, me, name):
    state[name] += 1
    state["held", me] = tuple(each for each in state["held", me] if each != name)
    _wake_next(state, name)


def _suspend(state, me, line=None):
    state["wait", me] = "pending"
    if line is not None:
        state["line", line] += (me,)
    if state["must stop", me]:  # it has been cancelled while it was running
        state["must stop", me] = not _settle(state, me, "cancelled")
    return 0


def _leave_line(state, me):
    for key in [key for key in state if key[0] == "line" and me in state[key]]:
        state[key] = tuple(each for each in state[key] if each != me)


def _unwind(program, state, me):
    """A cancel is raised in the task."""
    code, wait = program.actors[me].code, state["wait", me]
    kind, name = (*code[state["at", me]], None)[:2]
    _leave_line(state, me)
    state["wait", me], state["alarm", me], state["must stop", me] = None, None, False
    state["ready"] = tuple(("nothing", me) if each == ("alarm", me) else each for each in state["ready"])
    if kind == "lock" and name == "s" and wait == "done":
        _release(state, me, "s")
    elif kind == "lock" and name != "s" and wait is not None and state[name]:
        _wake_next(state, name)
    elif kind == "get" and wait == "done" and state["items"]:
        _wake_next(state, "items")
    for name in reversed(state["held", me]):
        _release(state, me, name)
    has_expired = state["deadline", me] == "expired"
    _end_deadline(state, me)
    is_a_timeout = has_expired and not state["cancels", me]
    see(state, me, TIMED_OUT if is_a_timeout else CANCELLED)
    state["at", me] = code.index(("end deadline",)) + 1 if is_a_timeout else len(code)


def _end_deadline(state, me):
    state["cancels", me] -= state["deadline", me] == "expired"
    state["deadline", me] = None
    state["ready"] = tuple(("nothing", me) if each == ("deadline", me) else each for each in state["ready"])


def _step(state, me, kind, first=None, second=None):
    """Change the state. Returns 1 to go on to the next instruction, or 0 to suspend."""
    has_waited, state["wait", me] = state["wait", me] is not None, None
    if has_waited:
        _leave_line(state, me)
    match kind:
        case "sleep" if not has_waited:
            state["alarm", me] = state["now"] + first
            return _suspend(state, me)
        case "yield" if not has_waited:
            state["wait", me], state["ready"] = "yielded", (*state["ready"], ("step", me))
            return 0
        case "to thread" if not has_waited:
            state["phase", first] = "started"
            return _suspend(state, me)
        case "lock" | "retake":
            name = first or "c"
            has_rivals = any(state["wait", each] != "cancelled" for each in state["line", name])
            if not has_waited and (has_rivals or not state[name]):
                return _suspend(state, me, name)
            if not (has_waited and name == "s"):
                state[name] -= 1
            elif state["s"]:
                _wake_next(state, "s")
            state["held", me] += (name,)
        case "unlock":
            _release(state, me, first)
        case "locked":
            see(state, me, not state[first])
        case "set" | "resolve" | "notify":
            name = {"set": "flag", "resolve": "future", "notify": "notice"}[kind]
            for each in [each for each in state["line", name] if state["wait", each] == "pending"][:first]:
                _settle(state, each)
            if kind != "notify":
                state[name] = True
        case "wait":
            if not (has_waited or state["flag"]):
                return _suspend(state, me, "flag")
            see(state, me, True)
        case "result" if not (has_waited or state["future"]):
            return _suspend(state, me, "future")
        case "await notice" if not has_waited:
            _release(state, me, "c")
            return _suspend(state, me, "notice")
        case "put":
            state["items"] += (first,)
            _wake_next(state, "items")
        case "get":
            if not state["items"]:
                return _suspend(state, me, "items")
            access(state, me, "poll")
        case "deadline":
            state["deadline", me] = state["now"] + first
        case "end deadline":
            _end_deadline(state, me)
        case "cancel":
            _cancel(state, first)
        case "sleep" | "yield" | "to thread" | "result" | "await notice":
            pass
        case _:
            assert access(state, me, kind, first, second), kind
    return 1


def _run_task(program, state, me):
    """One instruction, so that a thread can come between two."""
    code = program.actors[me].code
    if state["at", me] == len(code):
        state["phase", me], state["running"] = "ended", None
    elif _step(state, me, *code[state["at", me]]):
        state["at", me] += 1
    else:
        state["running"] = None


def _run_callback(program, state):
    (kind, me), state["ready"] = state["ready"][0], state["ready"][1:]
    state["turn"] -= 1
    if kind == "step":
        state["running"] = me
        if state["must stop", me] or state["wait", me] == "cancelled":
            _unwind(program, state, me)
    elif kind in ("alarm", "result"):
        _settle(state, me)
    elif kind == "deadline":
        state["deadline", me] = "expired"
        _cancel(state, me)


def moves(program, before):
    state = dict(before)
    if before["running"] is not None:
        _run_task(program, state, before["running"])
        yield state
    elif before["turn"]:
        _run_callback(program, state)
        yield state
    else:
        if before["ready"]:
            yield state | {"turn": len(before["ready"])}
        for me in [me for me, actor in enumerate(program.actors) if actor.kind == "task"]:
            # A deadline was fixed before the sleeps inside it began, so it comes before one that ends with it.
            for kind in [kind for kind in ("deadline", "alarm") if before[kind, me] == before["now"]][:1]:
                yield before | {(kind, me): None, "ready": (*before["ready"], (kind, me))}
