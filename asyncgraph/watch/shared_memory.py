"""Memory that several processes have mapped. The kernel says which it is, whatever object leads to it."""

from __future__ import annotations

import ctypes
import re
from io import FileIO
from mmap import mmap
from typing import Any
from weakref import ref

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import is_a
from ..runtime.current import local
from ..runtime.frames import calling_frame, site_of
from .log import READ, READ_ALL, WRITE, WRITE_ALL, Hook, hook_outside_code, note_named, state

SHARED_MEMORY = "shared memory"
_C_DATA: Any = ctypes.Array.__base__
_MAKES_IT = ("multiprocessing.heap", "multiprocessing.shared_memory")
_OF_THE_HEAP = b"/pym-"  # begins the name of multiprocessing's own memory, which it cuts into separate objects
_get_buffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release_buffer = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyBuffer_Release", ctypes.pythonapi))
_Buffer = ctypes.c_void_p * 12  # room for a `Py_buffer`, whose first field is the address
_known: dict[int, tuple[ref[Any], tuple[Any, ...] | None]] = {}


def forget() -> None:
    _known.clear()


def _address_of(thing: Any) -> int:
    if is_a(thing, _C_DATA):
        return ctypes.addressof(thing)
    try:
        _get_buffer(thing, view := _Buffer(), 0)
    except ValueError:  # it is closed
        return 0
    address = view[0] or 0
    _release_buffer(view)
    return int(address)


def _mapping_at(address: int) -> tuple[Any, ...] | None:
    """Its inode, and for one of multiprocessing's objects its offset too. None unless it is shared."""
    with FileIO("/proc/self/maps") as file:
        lines = file.readall().splitlines()
    for line in lines:
        span, rights, offset, device, inode = line.split()[:5]
        start, end = (int(each, 16) for each in span.split(b"-"))
        if start <= address < end and rights.endswith(b"s"):
            return device, inode, int(offset, 16) + address - start if _OF_THE_HEAP in line else None
    return None


def _name_of(thing: Any) -> tuple[Any, ...] | None:
    if (known := _known.get(id(thing))) is None or known[0]() is not thing:
        known = _known[id(thing)] = ref(thing), _mapping_at(_address_of(thing))
    return known[1]


def use(thing: Any, writes: bool, hook: Hook, index: Any = None) -> bool:
    """Returns whether the object is such memory. Another process can then go before the access."""
    if not state.has_processes or not is_a(thing, mmap | _C_DATA) or (place := local.place) is None:
        return False
    while is_a(thing, _C_DATA) and (whole := _C_DATA._b_base_.__get__(thing)) is not None:
        thing, index = whole, None
    if (is_a(thing, _C_DATA) and _C_DATA._b_needsfree_.__get__(thing)) or (name := _name_of(thing)) is None:
        return False
    if hook.function.module not in _MAKES_IT:
        noted = state.noted
        place[0].switch_point(place[1], f"{hook.function.name}.shared_{'write' if writes else 'read'}", is_outside=True)
        state.noted = noted
        is_an_item = type(index) is int and index >= 0 and name[2] is not None
        action = (WRITE if writes else READ) if is_an_item else WRITE_ALL if writes else READ_ALL
        note_named((SHARED_MEMORY, name), index if is_an_item else None, action, _hook_of_the_program())
        state.changes += writes
    return True


def _hook_of_the_program() -> Hook:
    """A `Value` has accessors of its own, and the line that uses those says more."""
    if (frame := calling_frame()) is None:
        return hook_outside_code(SHARED_MEMORY, "", None)
    site = site_of(frame)
    found = re.search(r"[\w.]+\.(value|buf)\b|[\w.]+(?=\[)", site.source) if state.is_detailed else None
    hook = hook_outside_code(SHARED_MEMORY, found[0] if found else "", site)
    hook.function.qualname = frame.f_code.co_qualname
    return hook
