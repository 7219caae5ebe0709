"""Works out, without running it, what is on the stack before each instruction of a function.

That says which operands need no hook, what to call a container in a report, and where the interpreter could switch
threads.
"""

from __future__ import annotations

import dis
import functools
from collections.abc import Iterator, Sequence
from types import CodeType

from .bytecode import VERSION, Handler, Instruction

# An operand is one of these, or else the expression that it came from, such as "self.items".
UNKNOWN, CONSTANT, NULL, MAYBE_NULL = "", "<constant>", "<null>", "<self or null>"
NULL_GOES_FIRST = VERSION < (3, 13)  # before the callable

CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_ENDS_OF_BLOCKS: tuple[str, ...] = (
    "RETURN_VALUE",
    "RETURN_CONST",
    "RAISE_VARARGS",
    "RERAISE",
    "JUMP_FORWARD",
    "JUMP_BACKWARD",
)
_ENDS_OF_BLOCKS += ("JUMP_BACKWARD_NO_INTERRUPT",)
_CONSTANTS = frozenset(("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT"))
_IMMUTABLE_RESULTS = frozenset(
    "IS_OP CONTAINS_OP UNARY_NOT TO_BOOL CHECK_EXC_MATCH BUILD_STRING FORMAT_VALUE FORMAT_SIMPLE FORMAT_WITH_SPEC "
    "CONVERT_VALUE COMPARE_OP".split()
)
_NO_RESULT: tuple[str, ...] = (
    "POP_",
    "STORE_",
    "DELETE_",
    "JUMP",
    "NOP",
    "NOT_TAKEN",
    "RESUME",
    "KW_NAMES",
    "PRECALL",
    "MAKE_CELL",
)
_NO_RESULT += ("COPY_FREE_VARS", "END_FOR", "LIST_APPEND", "LIST_EXTEND", "SET_ADD", "SET_UPDATE", "MAP_ADD", "DICT_")
_ONLY_PUSH = ("LOAD_", "FOR_ITER", "IMPORT_FROM", "BUILD_", "GET_LEN", "MATCH_", "GET_ANEXT", "RETURN_GENERATOR")


def fast_names(code: CodeType) -> tuple[str, ...]:
    cells = tuple(name for name in code.co_cellvars if name not in code.co_varnames)
    return code.co_varnames + cells + code.co_freevars


def loads_a_method(instruction: Instruction) -> bool:
    if VERSION < (3, 12):
        return instruction.name == "LOAD_METHOD"
    return instruction.name in ("LOAD_ATTR", "LOAD_SUPER_ATTR") and bool(instruction.argument & 1)


def name_in(code: CodeType, instruction: Instruction) -> str:
    """The attribute or global that an instruction names. Some keep flags in the low bits of their argument."""
    shifts = {"LOAD_GLOBAL": 1, "LOAD_SUPER_ATTR": 2, "LOAD_ATTR": int(VERSION >= (3, 12))}
    return code.co_names[instruction.argument >> shifts.get(instruction.name, 0)]


def stacks(
    code: CodeType, instructions: Sequence[Instruction], handlers: Sequence[Handler]
) -> Iterator[tuple[int, list[str] | None, bool]]:
    """Each index, the stack there, and whether another path joins there. Code that nothing reaches has no stack."""
    names = fast_names(code)
    arriving = {each.target: [UNKNOWN] * (each.depth + 1 + each.pushes_offset) for each in handlers}
    joins = {*arriving, *(each.target for each in instructions)}
    stack: list[str] | None = []
    for index, instruction in enumerate(instructions):
        if index in joins:
            stack = stack if stack is not None else arriving.get(index)
            if stack and stack[-1] != NULL:  # the two paths of a conditional expression differ in their last value
                stack[-1] = UNKNOWN
        yield index, stack, index in joins
        if stack is None:
            continue
        if instruction.target is not None and instruction.target > index:
            jumped = list(stack)
            _resize(jumped, _effect(instruction.op, instruction.argument, True))
            arriving.setdefault(instruction.target, jumped)
        if instruction.name in _ENDS_OF_BLOCKS:
            stack = None
        else:
            _apply(code, names, instruction, stack)


@functools.cache
def _effect(op: int, argument: int, jumps: bool) -> int:
    name = dis.opname[op]
    if name == "RETURN_GENERATOR":
        return 1
    if VERSION < (3, 12) and name in ("PRECALL", "CALL"):  # as they really behave, which the compiler books otherwise
        return 0 if name == "PRECALL" else -argument - 1
    return dis.stack_effect(op, argument if op >= dis.HAVE_ARGUMENT else None, jump=jumps)


def _resize(stack: list[str], change: int) -> None:
    if change < 0:
        del stack[change:]
    else:
        stack += [UNKNOWN] * change


def _apply(code: CodeType, names: Sequence[str], instruction: Instruction, stack: list[str]) -> None:
    name, argument = instruction.name, instruction.argument
    if name in _CONSTANTS:
        stack.append(CONSTANT)
    elif name.endswith(("_LOAD_FAST", "_LOAD_FAST_BORROW")):
        if name.startswith("STORE"):
            stack.pop()
        else:
            stack.append(names[argument >> 4])
        stack.append(names[argument & 15])
    elif name.startswith("LOAD_FAST") or name == "LOAD_DEREF":
        stack.append(names[argument])
    elif name in ("LOAD_GLOBAL", "LOAD_NAME"):
        _push_callable(stack, name_in(code, instruction), name == "LOAD_GLOBAL" and bool(argument & 1))
    elif name in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
        owner = stack[-1]
        del stack[-3 if name == "LOAD_SUPER_ATTR" else -1 :]
        _push_callable(
            stack, f"{'' if owner == CONSTANT else owner}.{name_in(code, instruction)}", loads_a_method(instruction)
        )
    elif name == "PUSH_NULL":
        stack.append(NULL)
    elif name == "COPY":
        stack.append(stack[-argument])
    elif name == "SWAP":
        stack[-1], stack[-argument] = stack[-argument], stack[-1]
    elif name == "LOAD_SPECIAL":
        stack[-1:] = UNKNOWN, MAYBE_NULL
    elif name == "BINARY_SUBSCR" or (name == "BINARY_OP" and argument == 26):
        stack[-2:] = [f"{stack[-2]}[...]" if stack[-2] not in (UNKNOWN, CONSTANT) else UNKNOWN]
    else:
        change = _effect(instruction.op, argument, False)
        _resize(stack, change)
        if stack and not name.startswith(_NO_RESULT):
            replaced = max(change, 1) if name.startswith(_ONLY_PUSH) else max(change, 0) + 1
            stack[-replaced:] = [UNKNOWN] * len(stack[-replaced:])
            if name in _IMMUTABLE_RESULTS:
                stack[-1] = CONSTANT


def _push_callable(stack: list[str], expression: str, is_called: bool) -> None:
    if not is_called:
        stack.append(expression)
    else:
        stack += (NULL, expression) if NULL_GOES_FIRST else (expression, NULL)
