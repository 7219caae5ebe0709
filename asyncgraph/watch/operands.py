"""Works out, without running it, what is on the stack before each instruction of a function.

That says which operands need no hook, which slots hold no object, and what to call a container in a report.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dis import HAVE_ARGUMENT, opname, stack_effect
from types import CodeType

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .bytecode import VERSION, Handler, Instruction, UnknownBytecode

# An operand is one of these, or else the expression that it came from, such as "self.items".
UNKNOWN, CONSTANT, NULL, MAYBE_NULL = "", "<constant>", "<null>", "<perhaps no object>"
NO_OBJECT = (NULL, MAYBE_NULL)
NULL_GOES_FIRST = VERSION < (3, 13)  # before the callable
CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")

Stack = tuple[str, ...]

_ENDS_OF_BLOCKS = frozenset(
    "RETURN_VALUE RETURN_CONST RAISE_VARARGS RERAISE JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT".split()
)
# What each instruction leaves on top of the stack. One that is neither here nor in `_apply` is not known.
_RESULTS_BY_NAMES: dict[str, Stack] = {
    """NOP NOT_TAKEN RESUME KW_NAMES PRECALL MAKE_CELL COPY_FREE_VARS SETUP_ANNOTATIONS PRINT_EXPR IMPORT_STAR
    POP_TOP POP_ITER POP_EXCEPT END_FOR END_ASYNC_FOR JUMP_IF_FALSE_OR_POP JUMP_IF_TRUE_OR_POP
    POP_JUMP_IF_FALSE POP_JUMP_IF_TRUE POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE
    POP_JUMP_FORWARD_IF_FALSE POP_JUMP_FORWARD_IF_TRUE POP_JUMP_FORWARD_IF_NONE POP_JUMP_FORWARD_IF_NOT_NONE
    POP_JUMP_BACKWARD_IF_FALSE POP_JUMP_BACKWARD_IF_TRUE POP_JUMP_BACKWARD_IF_NONE POP_JUMP_BACKWARD_IF_NOT_NONE
    STORE_ATTR STORE_DEREF STORE_FAST STORE_FAST_STORE_FAST STORE_GLOBAL STORE_NAME STORE_SLICE STORE_SUBSCR
    DELETE_ATTR DELETE_DEREF DELETE_FAST DELETE_GLOBAL DELETE_NAME DELETE_SUBSCR
    LIST_APPEND LIST_EXTEND SET_ADD SET_UPDATE MAP_ADD DICT_MERGE DICT_UPDATE""": (),
    """CALL CALL_KW CALL_FUNCTION_EX CALL_INTRINSIC_1 CALL_INTRINSIC_2 BINARY_OP BINARY_SLICE
    UNARY_INVERT UNARY_NEGATIVE UNARY_POSITIVE MAKE_FUNCTION SET_FUNCTION_ATTRIBUTE IMPORT_NAME IMPORT_FROM
    BUILD_CONST_KEY_MAP BUILD_INTERPOLATION BUILD_LIST BUILD_MAP BUILD_SET BUILD_SLICE BUILD_TEMPLATE BUILD_TUPLE
    LIST_TO_TUPLE LOAD_ASSERTION_ERROR LOAD_BUILD_CLASS LOAD_CLASSDEREF LOAD_CLOSURE LOAD_LOCALS
    LOAD_FROM_DICT_OR_DEREF LOAD_FROM_DICT_OR_GLOBALS GET_AITER GET_ANEXT GET_AWAITABLE GET_YIELD_FROM_ITER GET_LEN
    FOR_ITER SEND END_SEND CLEANUP_THROW YIELD_VALUE ASYNC_GEN_WRAP RETURN_GENERATOR PREP_RERAISE_STAR
    WITH_EXCEPT_START MATCH_CLASS MATCH_KEYS MATCH_MAPPING MATCH_SEQUENCE""": (UNKNOWN,),
    "BEFORE_WITH BEFORE_ASYNC_WITH PUSH_EXC_INFO CHECK_EG_MATCH": (UNKNOWN, UNKNOWN),
    """LOAD_CONST LOAD_SMALL_INT LOAD_COMMON_CONSTANT IS_OP CONTAINS_OP COMPARE_OP UNARY_NOT TO_BOOL CHECK_EXC_MATCH
    BUILD_STRING FORMAT_VALUE FORMAT_SIMPLE FORMAT_WITH_SPEC CONVERT_VALUE""": (CONSTANT,),
    "PUSH_NULL": (NULL,),
    "LOAD_FAST_AND_CLEAR": (MAYBE_NULL,),
    "LOAD_SPECIAL": (UNKNOWN, MAYBE_NULL),
    "GET_ITER": (UNKNOWN, MAYBE_NULL) if VERSION >= (3, 15) else (UNKNOWN,),
}
_RESULTS = {name: results for names, results in _RESULTS_BY_NAMES.items() for name in names.split()}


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
    shifts["IMPORT_NAME"] = 2 if VERSION >= (3, 15) else 0
    return code.co_names[instruction.argument >> shifts.get(instruction.name, 0)]


class Flow:
    """Follows every path through a function: jumps both ways, and the way from each instruction to its handler."""

    def __init__(self, code: CodeType, instructions: Sequence[Instruction], handlers: Sequence[Handler]) -> None:
        self.stacks: list[Stack | None] = [None] * len(instructions)  # code that nothing reaches has none
        self.joins = {each.target for each in handlers} | {each.target for each in instructions}
        self._code, self._names, self._instructions = code, fast_names(code), instructions
        self._handler_of: list[Handler | None] = [None] * len(instructions)
        for handler in handlers:
            self._handler_of[handler.start : handler.end] = [handler] * (handler.end - handler.start)
        self._pending: list[int] = []
        self._arrive(0, ())
        while self._pending:
            self._walk(self._pending.pop())

    def _arrive(self, index: int, stack: Stack) -> None:
        """Where paths join, a slot keeps only what they agree on."""
        if stack and stack[-1] not in NO_OBJECT:
            stack = (*stack[:-1], UNKNOWN)
        known = self.stacks[index]
        if known is not None and known != stack:
            if len(known) != len(stack):
                raise UnknownBytecode("two paths join with stacks of different depths")
            stack = tuple(map(_merged, known, stack))
        if known != stack:
            self.stacks[index] = stack
            self._pending.append(index)

    def _walk(self, index: int) -> None:
        """From one join to the next."""
        stack, protected = self.stacks[index] or (), None
        while True:
            instruction, handler = self._instructions[index], self._handler_of[index]
            if handler is not None and len(stack) >= handler.depth and protected != (handler, stack[: handler.depth]):
                protected = handler, stack[: handler.depth]
                offset = (MAYBE_NULL,) if handler.pushes_offset else ()
                self._arrive(handler.target, (*stack[: handler.depth], *offset, UNKNOWN))
            if instruction.target is not None and instruction.name != "END_ASYNC_FOR":  # which only points there
                self._arrive(instruction.target, _resized(stack, _effect(instruction.op, instruction.argument, True)))
            if instruction.name in _ENDS_OF_BLOCKS:
                return
            stack, index = _apply(self._code, self._names, instruction, stack), index + 1
            if index in self.joins:
                self._arrive(index, stack)
                return
            self.stacks[index] = stack

    def _successors(self, index: int) -> Iterator[int]:
        instruction, handler = self._instructions[index], self._handler_of[index]
        if instruction.name not in _ENDS_OF_BLOCKS:
            yield index + 1
        if instruction.target is not None and instruction.name != "END_ASYNC_FOR":
            yield instruction.target
        if handler is not None:
            yield handler.target

    @functools.cached_property
    def back_edges(self) -> set[int]:
        """The jumps that close a loop. A handler lies at a function's end and jumps back too, but in no circle."""
        found, seen, on_path, path = set(), {0}, {0}, [(0, self._successors(0))]
        while path:
            index, successors = path[-1]
            following = next(successors, None)
            if following is None:
                on_path.remove(path.pop()[0])
            elif following in on_path:
                found.add(index)
            elif following not in seen:
                seen.add(following)
                on_path.add(following)
                path.append((following, self._successors(following)))
        return found


def _merged(one: str, other: str) -> str:
    if one == other:
        return one
    return MAYBE_NULL if one in NO_OBJECT or other in NO_OBJECT else UNKNOWN


@functools.lru_cache(4096)
def _effect(op: int, argument: int, jumps: bool) -> int:
    name = opname[op]
    if name == "RETURN_GENERATOR":
        return 1
    if VERSION < (3, 12) and name in ("PRECALL", "CALL"):  # as they really behave, which the compiler books otherwise
        return 0 if name == "PRECALL" else -argument - 1
    return stack_effect(op, argument if op >= HAVE_ARGUMENT else None, jump=jumps)


def _resized(stack: Stack, change: int) -> Stack:
    if len(stack) + change < 0:
        raise UnknownBytecode("an instruction takes more than the stack holds")
    return stack[:change] if change < 0 else stack + (UNKNOWN,) * change


def _apply(code: CodeType, names: Sequence[str], instruction: Instruction, stack: Stack) -> Stack:
    name, argument = instruction.name, instruction.argument
    if name in ("LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_FAST_CHECK", "LOAD_DEREF"):
        return (*stack, names[argument])
    results: Stack
    if name == "BINARY_SUBSCR" or (name == "BINARY_OP" and argument == 26):
        results = (f"{stack[-2]}[...]" if stack[-2] not in (UNKNOWN, CONSTANT) else UNKNOWN,)
    elif name in _RESULTS:
        results = _RESULTS[name]
    elif name in ("LOAD_GLOBAL", "LOAD_NAME"):
        results = _callable(name_in(code, instruction), name == "LOAD_GLOBAL" and bool(argument & 1))
    elif name in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
        owner = "" if stack[-1] == CONSTANT else stack[-1]
        results = _callable(f"{owner}.{name_in(code, instruction)}", loads_a_method(instruction))
    elif name in ("LOAD_FAST_LOAD_FAST", "LOAD_FAST_BORROW_LOAD_FAST_BORROW"):
        results = names[argument >> 4], names[argument & 15]
    elif name == "STORE_FAST_LOAD_FAST":
        results = (names[argument & 15],)
    elif name == "COPY":
        results = (stack[-argument],)
    elif name == "SWAP":
        results = (stack[-1], *stack[1 - argument : -1], stack[-argument])
    elif name in ("UNPACK_SEQUENCE", "UNPACK_EX"):
        results = (UNKNOWN,) * (_effect(instruction.op, argument, False) + 1)
    else:
        raise UnknownBytecode(f"the instruction {name} is not known")
    stack = _resized(stack, _effect(instruction.op, argument, False))
    return stack[: len(stack) - len(results)] + results


def _callable(expression: str, is_called: bool) -> Stack:
    """A method's load counts as the plain load and the NULL that the rewriter puts in its place."""
    if not is_called:
        return (expression,)
    return (NULL, expression) if NULL_GOES_FIRST else (expression, NULL)
