"""Checks rewritten code before it is installed. It shares no code with the rewriter, and reads only the code objects.

The interpreter trusts bytecode, so a wrong instruction is a crash. Code passes only if all of this holds:

1. Everything that was added is a hook, of the one shape that leaves the stack as it found it.
2. Without its hooks it is the original: the same instructions, jumps and handlers.
3. No hook parts two instructions that the interpreter expects side by side.
4. On every path, each slot that a hook copies holds an object, and the stack has room for the copies.
"""

from __future__ import annotations

from dis import HAVE_ARGUMENT, hasjrel, opname, stack_effect
from sys import version_info
from types import CodeType

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

_JUMPS = frozenset(opname[op] for op in hasjrel)
_STOPS = frozenset(("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"))
_ALWAYS_JUMP = frozenset(("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"))
_SUBSCRIPT = ("BINARY_SUBSCR", 0) if version_info < (3, 14) else ("BINARY_OP", 26)
_CHECKED_LOAD = "LOAD_FAST" if version_info < (3, 12) else "LOAD_FAST_CHECK"
_NO_HOOK_BEFORE = frozenset(
    "RESUME YIELD_VALUE SEND END_SEND END_FOR POP_ITER CLEANUP_THROW PUSH_EXC_INFO END_ASYNC_FOR "
    "JUMP_BACKWARD_NO_INTERRUPT".split()
)
_NO_HOOK_AFTER = frozenset(("PRECALL", "KW_NAMES", "RETURN_GENERATOR", "YIELD_VALUE"))
_RESULT_REPLACES_NULL = frozenset(("CALL", "CALL_FUNCTION_EX"))
_PUSH_NO_OBJECT = frozenset(
    ("PUSH_NULL", "LOAD_FAST_AND_CLEAR", "LOAD_SPECIAL", *(["GET_ITER"] if version_info >= (3, 15) else []))
)
_HOOK = "a hook"


class Unsafe(Exception):
    """The rewritten code breaks one of the rules."""


class _Step:
    """An instruction, or a whole hook. Offsets count code units."""

    __slots__ = ("argument", "copies", "handler", "name", "op", "room", "start", "target")

    def __init__(self, op: int, argument: int, start: int) -> None:
        self.op, self.name, self.argument, self.start = op, opname[op], argument, start
        self.target = -1
        self.handler: tuple[int, int, int] | None = None  # its offset, its depth, and whether it pushes an offset
        self.copies = 0  # for a hook: a bit for each slot that it copies, counted from the top
        self.room = 0  # and the slots that it needs above the stack


def verify(original: CodeType, rewritten: CodeType) -> None:
    """Raises `Unsafe` unless the rewritten code may be run in place of the original."""
    steps = _with_hooks_folded(_decoded(rewritten), rewritten, len(original.co_consts))
    _compare(_decoded(original), steps)
    _follow(steps, rewritten.co_stacksize)


def _decoded(code: CodeType) -> list[_Step]:
    """`co_code` gives each instruction's cache as zeros, by the interpreter's own count."""
    raw, steps = code.co_code, []
    prefix, start = 0, -1
    for offset, op in enumerate(raw[::2]):
        if op:
            start, argument = offset if start < 0 else start, prefix | raw[2 * offset + 1]
            if opname[op] == "EXTENDED_ARG":
                prefix = argument << 8
            else:
                steps.append(_Step(op, argument if op >= HAVE_ARGUMENT else 0, start))
                prefix, start = 0, -1
    ends = [*(step.start for step in steps[1:]), len(raw) // 2]
    for step, end in zip(steps, ends, strict=True):
        if step.name in _JUMPS:
            is_backward = "BACKWARD" in step.name or step.name == "END_ASYNC_FOR"
            step.target = end - step.argument if is_backward else end + step.argument
    _read_handlers(code.co_exceptiontable, steps, len(raw) // 2)
    return steps


def _read_handlers(table: bytes, steps: list[_Step], length: int) -> None:
    numbers, value = [], 0
    for byte in table:
        value = value << 6 | byte & 63
        if not byte & 64:
            numbers.append(value)
            value = 0
    places = {step.start: place for place, step in enumerate(steps)} | {length: len(steps)} if numbers else {}
    covered = 0
    for row in range(0, len(numbers), 4):
        start, size, target, depth = numbers[row : row + 4]
        if start < covered or start not in places or start + size not in places:
            raise Unsafe("a row of the exception table is out of order, or ends inside an instruction")
        covered = start + size
        for step in steps[places[start] : places[covered]]:
            step.handler = target, depth >> 1, depth & 1


def _with_hooks_folded(steps: list[_Step], code: CodeType, own_constants: int) -> list[_Step]:
    """A hook begins with the load of a constant that the original lacks."""
    folded, place = [], 0
    while place < len(steps):
        step = steps[place]
        if step.name == "LOAD_CONST" and step.argument >= own_constants:
            end = _end_of_hook(steps, place, code)
            if any(each.handler != step.handler for each in steps[place:end]):
                raise Unsafe("a hook lies under two handlers")
            step.name, place = _HOOK, end
        else:
            place += 1
        folded.append(step)
    return folded


def _end_of_hook(steps: list[_Step], start: int, code: CodeType) -> int:
    """A hook is `constant[operands]` with its result dropped. A test of another constant may skip all of it."""
    hook, place, skip = steps[start], start + 1, None
    place += steps[place].name == "TO_BOOL"
    if steps[place].name in ("POP_JUMP_IF_FALSE", "POP_JUMP_FORWARD_IF_FALSE"):
        skip, place = steps[place], place + 1
        place += steps[place].name == "NOT_TAKEN"
        if hook.argument >= len(code.co_consts) or steps[place].name != "LOAD_CONST":
            raise Unsafe("a test that was added skips no hook")
    else:
        place = start
    pushed = 0
    while steps[place].name not in ("BUILD_TUPLE", _SUBSCRIPT[0]):
        step = steps[place]
        if step.name == "COPY" and step.argument > pushed:
            hook.copies |= 1 << (step.argument - pushed - 1)
        elif not _is_a_safe_load(step, code):
            raise Unsafe(f"a hook holds {step.name} {step.argument}")
        pushed, place = pushed + 1, place + 1
    hook.room = pushed
    if steps[place].name == "BUILD_TUPLE" and steps[place].argument == pushed - 1:
        pushed, place = 2, place + 1
    if pushed != 2 or (steps[place].name, steps[place].argument) != _SUBSCRIPT or steps[place + 1].name != "POP_TOP":
        raise Unsafe("a hook does not leave the stack as it found it")
    if skip is not None and skip.target != steps[place + 2].start:
        raise Unsafe("a test that was added skips more or less than its hook")
    return place + 2


def _is_a_safe_load(step: _Step, code: CodeType) -> bool:
    if step.name == "LOAD_CONST":
        return step.argument < len(code.co_consts)
    names = (*dict.fromkeys(code.co_varnames + code.co_cellvars), *code.co_freevars)
    if step.name not in (_CHECKED_LOAD, "LOAD_CLOSURE", "LOAD_DEREF") or step.argument >= len(names):
        return False
    return step.name == _CHECKED_LOAD or names[step.argument] in code.co_cellvars + code.co_freevars


def _stands_for(old: _Step) -> list[tuple[str, int]]:
    """The load of a method is a plain load and a NULL."""
    if old.name == "LOAD_METHOD":
        plain = "LOAD_ATTR", old.argument
    elif version_info >= (3, 12) and old.name in ("LOAD_ATTR", "LOAD_SUPER_ATTR") and old.argument & 1:
        plain = old.name, old.argument - 1
    else:
        return [(old.name, old.argument)]
    return [plain, ("PUSH_NULL", 0), *([("SWAP", 2)] if version_info < (3, 13) else [])]


def _compare(original: list[_Step], steps: list[_Step]) -> None:
    old_offset: dict[int, int] = {}  # for each place where a jump may land, the instruction that it leads to
    pairs, place, previous, has_begun = [], 0, "", False
    for old in original:
        first = place
        while steps[place].name == _HOOK:
            old_offset[steps[place].start] = old.start
            place += 1
        if place > first:
            _check_place(steps[first:place], previous, old.name, has_begun)
        old_offset[steps[place].start] = old.start
        is_whole = steps[place].name == old.name and (old.target >= 0 or steps[place].argument == old.argument)
        for name, argument in [(old.name, old.argument)] if is_whole else _stands_for(old):
            if steps[place].name != name or (old.target < 0 and steps[place].argument != argument):
                raise Unsafe(f"{old.name} has become {steps[place].name} {steps[place].argument}")
            pairs.append((old, steps[place]))
            place += 1
        previous, has_begun = old.name, has_begun or old.name == "RESUME"
    if place != len(steps):
        raise Unsafe("there are instructions after the original's last")
    for old, new in pairs:
        if old.target >= 0 and old_offset.get(new.target) != old.target:
            raise Unsafe(f"{old.name} jumps elsewhere")
        if old.handler != (new.handler and (old_offset.get(new.handler[0]), *new.handler[1:])):
            raise Unsafe(f"{old.name} has another handler")


def _check_place(hooks: list[_Step], previous: str, following: str, has_begun: bool) -> None:
    # A hook for the result of an instruction comes straight after it, whatever is next.
    is_for_a_result = all(hook.copies for hook in hooks) and following in ("YIELD_VALUE", "JUMP_BACKWARD_NO_INTERRUPT")
    if not has_begun or previous in _NO_HOOK_AFTER or (following in _NO_HOOK_BEFORE and not is_for_a_result):
        raise Unsafe(f"a hook parts {previous} from {following}")
    if (previous, following) in (("END_FOR", "POP_TOP"), ("SEND", "YIELD_VALUE")) and version_info >= (3, 13):
        raise Unsafe(f"a hook parts {previous} from {following}")


def _follow(steps: list[_Step], stack_size: int) -> None:
    """The state of the stack is its depth, and a bit for each slot that may hold no object, counted from the top."""
    places = {step.start: place for place, step in enumerate(steps)}
    states: list[tuple[int, int] | None] = [None] * len(steps)
    pending: list[int] = []

    def arrive(place: int | None, depth: int, holes: int) -> None:
        if place is None or place >= len(steps) or not 0 <= depth <= stack_size:
            raise Unsafe("a path leaves the code or the stack")
        known = states[place]
        if known is not None and known[0] != depth:
            raise Unsafe("two paths join with stacks of different depths")
        if known is None or holes & ~known[1]:
            states[place] = depth, holes if known is None else holes | known[1]
            pending.append(place)

    arrive(0, 0, 0)
    while pending:
        step, (depth, holes) = steps[place := pending.pop()], states[place] or (0, 0)
        if step.handler is not None:
            target, kept, has_offset = step.handler
            if depth >= kept:
                arrive(
                    places.get(target), kept + has_offset + 1, (holes >> depth - kept << has_offset | has_offset) << 1
                )
            elif step.name == _HOOK:
                raise Unsafe("a hook's handler needs more than the stack holds")
        if step.name == _HOOK:
            if step.copies & holes or step.copies >> depth or depth + step.room > stack_size:
                raise Unsafe("a hook copies a slot that may hold no object, or has no room")
            arrive(place + 1, depth, holes)
            continue
        if step.target >= 0 and step.name != "END_ASYNC_FOR":
            arrive(places.get(step.target), *_after(step, depth, holes, jumps=True))
        if step.name not in _STOPS and step.name not in _ALWAYS_JUMP:
            arrive(place + 1, *_after(step, depth, holes, jumps=False))


def _after(step: _Step, depth: int, holes: int, jumps: bool) -> tuple[int, int]:
    """A hole stays one until the stack shrinks past it, or an instruction is known to fill it."""
    name, argument = step.name, step.argument
    change = stack_effect(step.op, argument if step.op >= HAVE_ARGUMENT else None, jump=jumps)
    if name == "RETURN_GENERATOR":
        change = 1
    if name == "SWAP" and (holes ^ holes >> argument - 1) & 1:
        return depth, holes ^ (1 | 1 << argument - 1)
    holes = holes << change if change >= 0 else holes >> -change
    if name in _RESULT_REPLACES_NULL:
        holes &= ~1
    elif name == "COPY":
        holes |= holes >> argument & 1
    elif name in _PUSH_NO_OBJECT or (name == "FOR_ITER" and jumps and change > 0):
        holes |= 1
    elif name == "LOAD_GLOBAL" and argument & 1:
        holes |= 2 if version_info < (3, 13) else 1
    elif len(_stands_for(step)) > 1:
        holes |= 3
    return depth + change, holes
