"""What the instructions of a thread, or of an executor's job, do. Each is one atomic step.

A mutex goes to any thread. The other primitives keep their waiters in a line and wake them in order, but a newcomer
can overtake one that has been woken.
"""


def see(state, me, value):
    state["seen", me] += (int(value),)


def access(state, me, kind, name=None, number=None):
    """The instructions that never wait, and mean the same in a task. Returns whether it was one of those."""
    if kind == "read":
        see(state, me, state[name])
    elif kind == "write" or (kind == "unless" and not any(state["seen", me][-1:])):
        state[name] = number
    elif kind == "load":
        state["local", me] = state[name]
    elif kind == "store":
        state[name] = state["local", me] * 2 + number
    elif kind == "mark":
        state["marks"] |= {state["local", me]}
    elif kind == "carry":
        state["sum", me] += state["local", me]
        state["marks"] |= {state["sum", me]}
    elif kind == "is_set":
        see(state, me, state["flag"])
    elif kind == "clear":
        state["flag"] = False
    elif kind == "size":
        see(state, me, len(state["items"]))
    elif kind == "poll":
        see(state, me, sum(state["items"][:1]))
        state["items"] = state["items"][1:]
    elif kind == "done":
        see(state, me, state["future"])
    else:
        return kind == "unless"
    return True


def _set_alarm(state, me, timeout):
    if timeout is not None and state["alarm", me] is None:
        state["alarm", me] = state["now"] + timeout
    return 0


def _leave_line(state, me, name):
    state["line", name] = tuple(each for each in state["line", name] if each != me)


def _join_line(state, me, name, timeout=None):
    state["line", name] += (me,)
    state["wait", me] = name
    return _set_alarm(state, me, timeout)


def _wake(state, name, count=None):
    state["line", name] = state["line", name][count:] if count else ()


def _step(program, state, me, kind, first=None, second=None, third=None):
    """Change the state, and return how many instructions to go on by. None if the thread cannot go."""
    line, is_late = state["wait", me], state["alarm", me] == state["now"]
    was_woken = line is not None and me not in state["line", line]
    if line is not None:
        if not (was_woken or is_late):
            return None
        state["wait", me] = None
        if line != "notice":  # a condition's waiter leaves only once it has the lock again
            _leave_line(state, me, line)
    match kind:
        case "sleep":
            if state["alarm", me] is None:
                return _set_alarm(state, me, first)
            return 1 if is_late else None
        case "lock":
            if not state[first]:
                return _join_line(state, me, "s") if first == "s" else None
            state[first] -= 1
        case "unlock":
            state[first] += 1
            _wake(state, first, 1)
        case "locked":
            see(state, me, not state[first])
        case "try":
            if not (state[first] or third is None or is_late):
                return None if state["alarm", me] is not None else _set_alarm(state, me, third)
            see(state, me, state[first] > 0)
            if not state[first]:
                return second + 1
            state[first] -= 1
        case "set":
            state["flag"] = True
            _wake(state, "flag")
        case "wait":
            if line is None and not state["flag"]:
                return _join_line(state, me, "flag", first)
            see(state, me, line is None or was_woken)
        case "put":
            state["items"] += (first,)
            _wake(state, "items", 1)
        case "get" | "next job":
            if not (state["items"] or is_late):
                return _join_line(state, me, "items", first)
            item, state["items"] = sum(state["items"][:1]), state["items"][1:]
            if kind == "get":
                see(state, me, item)
            else:
                state["local", me] = item
                return 1 if item else second + 2
        case "again":
            return -first - 1
        case "resolve":
            state["future"] = True
        case "result":
            return 1 if state["future"] else None
        case "notify":
            _wake(state, "notice", first)
        case "await notice":
            if line is None:
                state["c"] += 1
                return _join_line(state, me, "notice", first)
        case "retake":
            if not state["c"]:
                return None
            state["c"] -= 1
            _leave_line(state, me, "notice")
        case "meet" if line is None:
            state["local", me] = len(state["line", "barrier"])
            if state["local", me] + 1 < len(program.actors):
                return _join_line(state, me, "barrier")
            _wake(state, "barrier")
        case "meet":
            pass
        case "place":
            see(state, me, state["local", me])
        case "submit":
            state["phase", first], state["backlog"] = "queued", (*state["backlog"], first)
        case "job done":
            see(state, me, state["phase", first] in ("ended", "cancelled"))
        case "cancel job":
            if state["phase", first] in ("queued", "taken"):
                state["phase", first] = "cancelled"
            see(state, me, state["phase", first] == "cancelled")
        case "await job":
            return 1 if state["phase", first] in ("ended", "cancelled") else None
        case _:
            assert access(state, me, kind, first, second), kind
    return 1


def moves(program, before):
    phases = [before["phase", me] for me, actor in enumerate(program.actors) if actor.kind == "job"]
    if before["backlog"] and phases.count("taken") + phases.count("started") < program.workers:
        job, *rest = before["backlog"]
        yield before | {"backlog": tuple(rest), ("phase", job): before["phase", job].replace("queued", "taken")}
    for me, actor in enumerate(program.actors):
        phase, at = before["phase", me], before["at", me]
        if actor.kind == "task":
            continue
        if phase == "taken":
            yield before | {("phase", me): "started"}
        elif phase == "started" and at == len(actor.code):
            result = () if actor.caller is None else (("result", actor.caller),)  # a thread can queue it at any time
            yield before | {("phase", me): "ended", "ready": before["ready"] + result}
        elif phase == "started" and (jump := _step(program, state := dict(before), me, *actor.code[at])) is not None:
            yield state | {("at", me): at + jump, ("alarm", me): None} if jump else state
