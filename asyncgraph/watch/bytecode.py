"""Takes a code object apart into instructions, and puts them together again with others in between.

Jumps, the exception table and the line table are all worked out again. An added instruction has the position of the one
that it belongs to, so tracebacks, debuggers and coverage tools see the same lines as before.
"""

from __future__ import annotations

import dis
import functools
import opcode
import sys
from collections.abc import Iterable, Mapping, Sequence
from types import CodeType
from typing import Any, NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

VERSION = sys.version_info[:2]
IS_SUPPORTED = sys.implementation.name == "cpython" and VERSION <= (3, 15)

_sizes: Any = vars(opcode)["_inline_cache_entries"]
_CACHES = [
    _sizes.get(name, 0) if isinstance(_sizes, Mapping) else _sizes[op] for op, name in enumerate(dis.opname[:256])
]
_JUMPS = frozenset(op for op in dis.hasjrel if op < 256)
_BACKWARD = frozenset(op for op in _JUMPS if "BACKWARD" in dis.opname[op] or dis.opname[op] == "END_ASYNC_FOR")
_EXTENDED_ARG = dis.opmap["EXTENDED_ARG"]
_parse_exception_table = vars(dis)["_parse_exception_table"]

Position = tuple[int | None, int | None, int | None, int | None]  # first and last line, first and last column


class UnknownBytecode(Exception):
    """The code is not as the compiler of this Python is known to write it."""


class Instruction:
    __slots__ = ("after", "after_position", "argument", "before", "instead", "name", "op", "position", "target")

    def __init__(self, op: int, argument: int, position: Position) -> None:
        self.op, self.name, self.argument, self.position = op, dis.opname[op], argument, position
        self.target: int | None = None  # the index of the instruction that it jumps to
        self.before = b""  # runs first, also after a jump to this instruction
        self.instead: bytes | None = None
        self.after = b""
        self.after_position = position


class Handler(NamedTuple):
    """A row of the exception table, by indices of instructions."""

    start: int
    end: int
    target: int
    depth: int
    pushes_offset: bool


class Assembled(NamedTuple):
    code: bytes
    line_table: bytes
    exception_table: bytes


def disassemble(code: CodeType) -> tuple[list[Instruction], list[Handler]]:
    raw, positions = code.co_code, list(code.co_positions())
    instructions: list[Instruction] = []
    index_at: dict[int, int] = {}
    unit = start = argument = 0
    while unit < len(positions):
        op, argument = raw[2 * unit], argument | raw[2 * unit + 1]
        if op == _EXTENDED_ARG:
            unit, argument = unit + 1, argument << 8
            continue
        index_at[start] = len(instructions)
        instructions.append(instruction := Instruction(op, argument, positions[unit]))
        unit += 1 + _CACHES[op]
        if op in _JUMPS:
            instruction.target = unit - argument if op in _BACKWARD else unit + argument
        start, argument = unit, 0
    index_at[unit] = len(instructions)
    for instruction in instructions:
        if instruction.target is not None:
            instruction.target = index_at[instruction.target]
    rows = _parse_exception_table(code)
    handlers = [
        Handler(index_at[row.start // 2], index_at[row.end // 2], index_at[row.target // 2], row.depth, row.lasti)
        for row in rows
    ]
    return instructions, handlers


@functools.cache
def emit(name: str, argument: int = 0) -> bytes:
    return _encoded(dis.opmap[name], argument)


def _encoded(op: int, argument: int, prefixes: int = 0) -> bytes:
    prefixes = max(prefixes, (argument.bit_length() - 1) // 8)
    start = b"".join(bytes((_EXTENDED_ARG, argument >> 8 * place & 255)) for place in range(prefixes, 0, -1))
    return start + bytes((op, argument & 255)) + bytes(2 * _CACHES[op])


def assemble(instructions: Sequence[Instruction], handlers: Iterable[Handler], first_line: int) -> Assembled:
    bodies = [emit(each.name, each.argument) if each.instead is None else each.instead for each in instructions]
    jumps = [(index, each) for index, each in enumerate(instructions) if each.target is not None]
    has_grown = True
    while has_grown:  # a jump that needs a longer argument moves everything after it
        starts, offset = [], 0
        for instruction, body in zip(instructions, bodies, strict=True):
            starts.append(offset)
            offset += (len(instruction.before) + len(body) + len(instruction.after)) // 2
        starts.append(offset)
        has_grown = False
        for index, jump in jumps:
            end = starts[index + 1] - len(jump.after) // 2
            prefixes = len(bodies[index]) // 2 - 1 - _CACHES[jump.op]
            body = _encoded(jump.op, abs(starts[jump.target or 0] - end), prefixes)
            has_grown = has_grown or len(body) > len(bodies[index])
            bodies[index] = body
    parts: list[bytes] = []
    spans: list[tuple[Position, int]] = []
    for instruction, body in zip(instructions, bodies, strict=True):
        parts += (instruction.before, body, instruction.after)
        spans.append((instruction.position, (len(instruction.before) + len(body)) // 2))
        if instruction.after:
            spans.append((instruction.after_position, len(instruction.after) // 2))
    table = b"".join(
        _exception_row(starts[start], starts[end] - starts[start], starts[target], depth << 1 | pushes_offset)
        for start, end, target, depth, pushes_offset in handlers
    )
    return Assembled(b"".join(parts), _line_table(spans, first_line), table)


def _exception_row(*numbers: int) -> bytes:
    row = bytearray()
    for number in numbers:
        for shift in range((max(number.bit_length(), 1) - 1) // 6 * 6, -1, -6):
            row.append(number >> shift & 63 | (64 if shift else 0))
    row[0] |= 128
    return bytes(row)


def _line_table(spans: Iterable[tuple[Position, int]], line: int) -> bytes:
    """See Objects/locations.md in CPython's source."""
    parts = []
    for (first, last, start, end), units in spans:
        if first is None:
            parts.append(_locations(None, 0, None, None, units))
        else:
            parts.append(_locations(first - line, (last or first) - first, start, end, units))
            line = first
    return b"".join(parts)


@functools.lru_cache(1 << 15)
def _locations(line_change: int | None, more_lines: int, start: int | None, end: int | None, units: int) -> bytes:
    table = bytearray()
    while units:
        length = min(units, 8)
        units -= length
        table.append(128 | (15 if line_change is None else 14) << 3 | length - 1)
        if line_change is None:
            continue
        signed = -line_change << 1 | 1 if line_change < 0 else line_change << 1
        for number in (signed, more_lines, 0 if start is None else start + 1, 0 if end is None else end + 1):
            while number >= 64:
                table.append(64 | number & 63)
                number >>= 6
            table.append(number)
        line_change = 0
    return bytes(table)
