"""Decides where a function gets hooks, and adds them to its bytecode.

A hook is an object among the code's constants. The added instructions copy the operands, evaluate `hook[operands]` and
drop the result, so they hold no object for longer than the instruction itself does. Indexing is used because, unlike a
call, it looks the same in every version of Python. Nothing is handed out unless `verifier.py` has passed it.
"""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Sequence
from types import CodeType
from typing import Any, NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .bytecode import VERSION, Assembled, Instruction, UnknownBytecode, assemble, disassemble, emit
from .log import NEVER_POINTS
from .operands import (
    CALLS,
    CONSTANT,
    NO_OBJECT,
    NULL_GOES_FIRST,
    UNKNOWN,
    Flow,
    Stack,
    fast_names,
    loads_a_method,
    name_in,
)
from .verifier import Unsafe, verify

_INDEX = emit("BINARY_SUBSCR") if VERSION < (3, 14) else emit("BINARY_OP", 26)
_FINISH = _INDEX + emit("POP_TOP")
_LOAD_CELL = "LOAD_CLOSURE" if VERSION < (3, 13) else "LOAD_FAST_CHECK"
_LOAD_LOCAL = "LOAD_FAST" if VERSION < (3, 12) else "LOAD_FAST_CHECK"
_SKIP_IF_FALSE = "POP_JUMP_FORWARD_IF_FALSE" if VERSION < (3, 12) else "POP_JUMP_IF_FALSE"
_ADDS = (13, 23)  # the arguments of BINARY_OP for += and -=
_MODULOS = (6, 19)  # for % and %=
_FIRST_IN_PLACE, _SUBSCRIPT = 13, 26
_TRUTH_TESTS = ("TO_BOOL",) if VERSION >= (3, 13) else ("IF_TRUE", "IF_FALSE", "_OR_POP", "UNARY_NOT")
_USES_OF_THE_TOP = {
    **dict.fromkeys(["UNPACK_SEQUENCE", "UNPACK_EX", "LIST_EXTEND", "SET_UPDATE", "DICT_UPDATE", "DICT_MERGE"], "look"),
    **dict.fromkeys(["GET_LEN", "MATCH_MAPPING", "MATCH_SEQUENCE", "UNARY_NEGATIVE", "UNARY_INVERT"], "look"),
    **dict.fromkeys(["FORMAT_SIMPLE", "CONVERT_VALUE"], "show"),
    **dict.fromkeys(["BEFORE_WITH", "BEFORE_ASYNC_WITH", "LOAD_SPECIAL", "GET_AITER", "GET_ANEXT"], "enter"),
    "GET_YIELD_FROM_ITER": "iterate",
    "GET_AWAITABLE": "await",
}
_MAKERS = ("BUILD_LIST", "BUILD_MAP", "BUILD_SET", "BUILD_CONST_KEY_MAP")
_BUILTINS = frozenset(vars(builtins))


class HookSpec(NamedTuple):
    """What a hook needs to know. It holds plain values, so that it can cross to another process."""

    kind: str
    name: str  # of the attribute or variable, or the expression that gives the container
    line: int
    may_switch: bool  # with a GIL, another thread could have run since the last hook
    details: Any
    instruction: int  # its place in the code. One with two operands has a hook for each


class Rewritten(NamedTuple):
    assembled: Assembled
    hooks: list[HookSpec]  # they follow the code's own constants, after `SHARED_CONSTANTS` others
    extra_stack: int

    def applied_to(self, code: CodeType, constants: Sequence[Any]) -> CodeType:
        return code.replace(
            co_code=self.assembled.code,
            co_linetable=self.assembled.line_table,
            co_exceptiontable=self.assembled.exception_table,
            co_consts=tuple(constants),
            co_stacksize=code.co_stacksize + self.extra_stack,
        )


SHARED_CONSTANTS = 2  # None, and the list of calls whose results are awaited


def rewrite(code: CodeType, told: Sequence[str] | None) -> Rewritten | str:
    """The verified code, or else why it must run as it was written.

    `told` names the variables to hand to a hook on entry and on return, if the function has a known meaning.
    """
    try:
        result = _Rewriter(code, told).rewritten()
        verify(code, result.applied_to(code, [None] * (len(code.co_consts) + SHARED_CONSTANTS + len(result.hooks))))
    except (UnknownBytecode, Unsafe, LookupError, ValueError) as error:
        return str(error) or type(error).__name__
    return result


def _count_of_arguments(code: CodeType) -> int:
    starred = (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)).bit_count()
    return code.co_argcount + code.co_kwonlyargcount + starred


class _Rewriter:
    def __init__(self, code: CodeType, told: Sequence[str] | None) -> None:
        self._code, self._told = code, told
        self._instructions, self._handlers = disassemble(code)
        self._flow = Flow(code, self._instructions, self._handlers)
        self._names = fast_names(code)
        prologue = self._instructions[: [each.name for each in self._instructions].index("RESUME")]
        self._first_cells = [each.argument for each in prologue if each.name == "MAKE_CELL"]
        self._hooks: list[HookSpec] = []
        self._none = emit("LOAD_CONST", len(code.co_consts))
        self._extra_stack = 4
        self._may_switch, self._has_a_point = True, False
        self._line, self._index = code.co_firstlineno, 0
        self._has_begun = False
        self._keywords: tuple[str, ...] = ()
        self._loads: dict[int, int] = {}  # by stack depth, the hook that read the value which is there
        self._added: int | None = None  # the hook that read what an augmented assignment is about to store

    def rewritten(self) -> Rewritten:
        instructions = self._instructions
        loop_heads = {each.target for index, each in enumerate(instructions) if (each.target or index + 1) <= index}
        switched = {each.target for each in self._handlers} | loop_heads
        for index, (instruction, stack) in enumerate(zip(instructions, self._flow.stacks, strict=True)):
            self._line, self._index = instruction.position[0] or self._line, index
            if index in self._flow.joins:
                self._may_switch = self._may_switch or index in switched
            if stack is not None and self._has_begun:
                self._add_hooks(index, instruction, stack)
            elif instruction.name == "RESUME" and not self._has_begun:
                self._has_begun = True
                instruction.after, instruction.after_position = self._on_entry(), instructions[index + 1].position
            if instruction.name in CALLS or instruction.name == "RESUME":
                self._may_switch = True
            if instruction.name == "RESUME":  # others have run since anything on the stack was read
                self._loads.clear()
            if instruction.target is not None and self._may_switch:
                switched.add(instruction.target)
        assembled = assemble(instructions, self._handlers, self._code.co_firstlineno)
        return Rewritten(assembled, self._hooks, self._extra_stack)

    def _hook(self, kind: str, name: str, operands: Sequence[int | bytes], details: Any = None) -> bytes:
        """An operand is a place on the stack, counted from the top, or an instruction that pushes it."""
        is_a_point = kind not in NEVER_POINTS and details != "called"
        self._hooks.append(HookSpec(kind, name, self._line, self._may_switch and is_a_point, details, self._index))
        self._has_a_point = self._has_a_point or is_a_point
        # The next hook after an import is a point all the same, since stored schedules name it as one.
        self._may_switch = self._may_switch and (kind == "import" or not is_a_point)
        parts = [emit("LOAD_CONST", len(self._code.co_consts) + SHARED_CONSTANTS + len(self._hooks) - 1)]
        for pushed, operand in enumerate(operands, 1):
            parts.append(emit("COPY", operand + pushed) if isinstance(operand, int) else operand)
        if len(operands) != 1:
            parts.append(emit("BUILD_TUPLE", len(operands)) if operands else self._none)
        self._extra_stack = max(self._extra_stack, len(operands) + 3)
        return b"".join(parts) + _FINISH

    def _variable(self, name: str) -> bytes:
        """Only an argument, or a variable of an outer function, has a value from the start."""
        code = self._code
        if name not in code.co_varnames[: _count_of_arguments(code)] and name not in code.co_freevars:
            return self._none
        is_cell = name in code.co_freevars or self._names.index(name) in self._first_cells
        return emit("LOAD_DEREF" if is_cell else _LOAD_LOCAL, self._names.index(name))

    def _on_entry(self) -> bytes:
        code, hooks = self._code, b""
        made = [emit(_LOAD_CELL, cell) for cell in self._first_cells]
        if code.co_flags & inspect.CO_VARKEYWORDS:
            made.append(self._variable(code.co_varnames[_count_of_arguments(code) - 1]))
        for operand in made:
            hooks += self._hook("made", "", [operand])
        if code.co_name == "__init__" and code.co_argcount:
            hooks += self._hook("begin", "", [self._variable(code.co_varnames[0])])
        if self._told is not None:
            hooks += self._hook("entered", "", [self._none, self._none, *map(self._variable, self._told)])
        return hooks

    def _add_hooks(self, index: int, instruction: Instruction, stack: Stack) -> None:
        name = instruction.name
        if name.endswith(("_ATTR", "_METHOD")) or name == "IMPORT_FROM":
            self._attribute(instruction, stack)
        elif name == "IMPORT_NAME":
            module = name_in(self._code, instruction)
            instruction.before = self._hook("import", "import " + module.replace(".", " "), [], module)
        elif name.endswith(("_GLOBAL", "_NAME", "_DEREF")):
            self._variable_access(instruction, stack)
        elif name in CALLS or name == "KW_NAMES":
            self._call(index, instruction, stack)
        elif name.endswith(("_SUBSCR", "_SLICE")) or (name == "BINARY_OP" and instruction.argument == _SUBSCRIPT):
            self._item(instruction, stack)
        elif name in ("BINARY_OP", "COMPARE_OP", "CONTAINS_OP"):
            self._operator(instruction, stack)
        elif name in ("GET_ITER", "FOR_ITER"):
            self._iteration(instruction, stack)
        elif name in _MAKERS or (name == "MAKE_FUNCTION" and self._makes_a_named_function(index)):
            instruction.after = self._hook("made", "", [1])
        elif name == "MAKE_CELL":
            instruction.after = self._hook("made", "", [emit(_LOAD_CELL, instruction.argument)])
        elif name.startswith("RETURN_") and name != "RETURN_GENERATOR" and self._told is not None:
            result = emit("LOAD_CONST", instruction.argument) if name == "RETURN_CONST" else 1
            subject = self._variable(self._told[0]) if self._told and self._is_kept(self._told[0]) else self._none
            instruction.before = self._hook("left", "", [result, subject])
        elif name in ("RETURN_VALUE", "RETURN_CONST") and not self._has_a_point:
            instruction.before = self._hook("gil", "", [])
        else:
            self._other(instruction, stack)
        if instruction.target is not None and instruction.target <= index and "NO_INTERRUPT" not in name:
            self._loop(index, instruction)

    def _other(self, instruction: Instruction, stack: Stack) -> None:
        name, place, kind = instruction.name, 1, _USES_OF_THE_TOP.get(instruction.name)
        if name.endswith(_TRUTH_TESTS):
            kind = "truth"
        elif name in ("FORMAT_VALUE", "FORMAT_WITH_SPEC"):
            kind, place = "show", 2 if name == "FORMAT_WITH_SPEC" or instruction.argument & 4 else 1
        elif name in ("MATCH_CLASS", "MATCH_KEYS"):
            kind, place = "show", 3 if name == "MATCH_CLASS" else 2
        if kind is not None and stack[-place] != CONSTANT:
            instruction.before = self._hook(kind, stack[-place], [place])
        if name == "MATCH_CLASS" and stack[-3] != CONSTANT:
            instruction.before += self._hook("match", stack[-3], [3, 2, 1], instruction.argument)

    def _is_kept(self, name: str) -> bool:
        """Whether a variable is sure to have a value when the function returns."""
        deletes = [each for each in self._instructions if each.name in ("DELETE_FAST", "DELETE_DEREF")]
        return all(self._names[each.argument] != name for each in deletes)

    def _makes_a_named_function(self, index: int) -> bool:
        made = self._code.co_consts[self._instructions[index - 1].argument]
        return not getattr(made, "co_name", "<").startswith("<")

    def _attribute(self, instruction: Instruction, stack: Stack) -> None:
        name = name_in(self._code, instruction)
        if instruction.name == "STORE_ATTR" and stack[-2] not in NO_OBJECT:
            instruction.before = self._hook("set attribute", name, [1, 2], (stack[-1], self._take_added()))
        elif instruction.name in ("STORE_ATTR", "DELETE_ATTR"):
            instruction.before = self._hook("set attribute", name, [1, 1], (stack[-1], None))
        elif instruction.name == "LOAD_SUPER_ATTR":
            instruction.before = self._hook("super attribute", name, [1])
        elif stack[-1] != CONSTANT:
            instruction.before = self._hook("attribute", name, [1], stack[-1])
            self._loads[len(stack)] = len(self._hooks) - 1
        if loads_a_method(instruction):
            # A plain load and a NULL do the same, and then it is known which slot holds the callable.
            if instruction.name == "LOAD_METHOD":
                load = emit("LOAD_ATTR", instruction.argument)
            else:
                load = emit(instruction.name, instruction.argument & ~1)
            instruction.instead = load + emit("PUSH_NULL") + (emit("SWAP", 2) if NULL_GOES_FIRST else b"")

    def _variable_access(self, instruction: Instruction, stack: Stack) -> None:
        action, _, sort = instruction.name.partition("_")
        if sort == "DEREF":
            name, owner, kind = self._names[instruction.argument], emit(_LOAD_CELL, instruction.argument), "cell"
        elif sort == "GLOBAL" or (sort == "NAME" and self._code.co_name == "<module>"):
            name, owner, kind = name_in(self._code, instruction), self._none, "global"
        else:
            if action == "LOAD" and sort == "NAME":
                self._read_in_a_class(instruction)
            return
        if action == "LOAD":
            is_called = instruction.name == "LOAD_GLOBAL" and instruction.argument & 1
            # A builtin's name may be used for a variable, as `id` and `max` are, but that is then not called.
            if name == "__class__" or (kind == "global" and name in _BUILTINS and (is_called or name[0].isupper())):
                return
            instruction.before = self._hook(kind, name, [owner], "called" if is_called else None)
            self._loads[len(stack) + 1] = len(self._hooks) - 1
        elif action == "STORE" and stack[-1] not in NO_OBJECT:
            instruction.before = self._hook("set " + kind, name, [owner, 1], ("", self._take_added()))
        else:
            instruction.before = self._hook("set " + kind, name, [owner, self._none], ("", None))

    def _read_in_a_class(self, instruction: Instruction) -> None:
        """The name may be a global. The next hook stays a switch point, since stored schedules name it as one."""
        name, may_switch = name_in(self._code, instruction), self._may_switch
        if name not in _BUILTINS and not name.startswith("__"):
            instruction.before = self._hook("global", name, [self._none])
            self._may_switch = may_switch

    def _take_added(self) -> int | None:
        added, self._added = self._added, None
        return added

    def _item(self, instruction: Instruction, stack: Stack) -> None:
        name = instruction.name
        if name == "BUILD_SLICE":
            return
        if name.endswith("_SLICE"):
            kind = "look" if name == "BINARY_SLICE" else "change"
            instruction.before = self._hook(kind, stack[-3], [3]) if stack[-3] != CONSTANT else b""
            if name == "STORE_SLICE" and stack[-4] != CONSTANT:
                instruction.before += self._hook("assigned", stack[-4], [4])
        elif name == "STORE_SUBSCR":
            instruction.before = self._hook("set item", stack[-2], [2, 1, 3], ("", self._take_added()))
        elif name == "DELETE_SUBSCR":
            instruction.before = self._hook("delete item", stack[-2], [2, 1])
        elif stack[-2] != CONSTANT:
            instruction.before = self._hook("item", stack[-2], [2, 1])
            self._loads[len(stack) - 1] = len(self._hooks) - 1

    def _operator(self, instruction: Instruction, stack: Stack) -> None:
        left, right = stack[-2:]
        if instruction.name == "CONTAINS_OP":
            instruction.before = self._hook("contains", right, [1, 2]) if right != CONSTANT else b""
        elif instruction.name == "BINARY_OP" and instruction.argument >= _FIRST_IN_PLACE:
            instruction.before = self._hook("add", left, [2, 1], instruction.argument in _ADDS)
            self._added = self._loads.pop(len(stack) - 1, None) if instruction.argument in _ADDS else None
            if self._added is not None and self._hooks[self._added].line != self._line:
                self._added = None
        else:
            kind = "compare" if instruction.name == "COMPARE_OP" else "operand"
            instruction.before = b"".join(
                self._hook(kind, operand, [place]) for place, operand in ((2, left), (1, right)) if operand != CONSTANT
            )
        if instruction.name == "BINARY_OP" and instruction.argument in _MODULOS and right != CONSTANT:
            instruction.before += self._hook("format", right, [2, 1])

    def _iteration(self, instruction: Instruction, stack: Stack) -> None:
        iterator = 2 if VERSION >= (3, 15) else 1  # an index lies on top of it there
        if instruction.name == "FOR_ITER":
            instruction.before = self._hook("next", UNKNOWN, [iterator])
        else:
            instruction.before = self._hook("iterate", stack[-1], [1])
            instruction.after = self._if_awaited(iterator)

    def _call(self, index: int, instruction: Instruction, stack: Stack) -> None:
        if instruction.name == "KW_NAMES":
            self._keywords = self._code.co_consts[instruction.argument]
            return
        keywords, self._keywords, above = self._keywords, (), 0
        if instruction.name == "CALL_KW":
            keywords, above = self._code.co_consts[self._instructions[index - 1].argument], 1
        count = instruction.argument
        if instruction.name == "CALL_FUNCTION_EX":
            count = 2 if VERSION >= (3, 14) else 1 + (instruction.argument & 1)
        places = [place for place in range(count + 2 + above, above, -1) if stack[-place] not in NO_OBJECT]
        kind = "call with stars" if instruction.name == "CALL_FUNCTION_EX" else "call"
        expressions = tuple(stack[-place] for place in places)
        operands: list[int | bytes] = [*places] if len(places) > 1 else [*places, self._none]
        first = index  # nothing may come between a call and the instructions that prepare it
        while self._instructions[first - 1].name in ("PRECALL", "KW_NAMES"):
            first -= 1
        self._instructions[first].before = self._hook(kind, expressions[0], operands, (expressions, keywords))
        instruction.after = self._if_awaited(1)

    def _if_awaited(self, place: int) -> bytes:
        """A hook for the result of the last one's instruction. It is skipped unless a hook has asked for a result."""
        hook = self._hook("returned", "", [place], len(self._hooks) - 1)
        test = emit("LOAD_CONST", len(self._code.co_consts) + 1) + (emit("TO_BOOL") if VERSION >= (3, 13) else b"")
        if VERSION >= (3, 14):
            hook = emit("NOT_TAKEN") + hook
        return test + emit(_SKIP_IF_FALSE, len(hook) // 2) + hook

    def _loop(self, index: int, instruction: Instruction) -> None:
        """A `while` loop may be polling. It cannot be if a local variable carries something from round to round."""
        body = self._instructions[instruction.target : index]
        if not body or body[0].name in ("FOR_ITER", "GET_ANEXT", "END_SEND") or index not in self._flow.back_edges:
            return
        loaded: set[int] = set()
        carries = any(each.name == "RESUME" and each.argument & 3 in (1, 2) for each in body)  # a generator's yield
        stored: set[int] = set()
        for each in body:
            actions = (
                [word for word in each.name.split("_") if word in ("LOAD", "STORE")] if "_FAST" in each.name else []
            )
            variables = divmod(each.argument, 16) if len(actions) == 2 else (each.argument,)
            for action, variable in zip(actions, variables, strict=False):
                if action == "STORE":
                    carries = carries or variable in loaded
                    stored.add(variable)
                elif variable not in stored:
                    loaded.add(variable)
        instruction.before += self._hook("loop", "", [], carries)
