"""Replaces functions and methods for the length of a scope, including those that are written in C.

A program may hold `time.monotonic` in a default argument, or a lock that it made at import. Setting a module's
attribute would miss those, and a look-alike class would fail `isinstance` and pickling. So a builtin function is
changed in place and a builtin type gets other methods, while the objects themselves stay the real ones.
"""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import gc
import importlib.util
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

_ABSENT = object()
_METH_VARARGS_AND_KEYWORDS = 3
_POINTER = ctypes.c_void_p
_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, _POINTER, _POINTER, _POINTER)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_type_modified = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyType_Modified", ctypes.pythonapi))
_keep_alive = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("function", _POINTER), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


class _BuiltinFields(ctypes.Structure):
    """CPython's PyCFunctionObject, after the object's header."""

    _fields_ = tuple((name, _POINTER) for name in ("definition", "self", "module", "weak_references", "vectorcall"))


def _fields_of(builtin: Any) -> _BuiltinFields:
    return _BuiltinFields.from_address(id(builtin) + object.__basicsize__)


def copy_of_builtin(builtin: Any, is_private: bool = False) -> Any:
    """Another function object for the same C function, which a `Redirect` of the first leaves alone.

    time-machine changes the definition that the two share. A private copy has a definition of its own.
    """
    fields = _fields_of(builtin)
    definition = fields.definition
    if is_private:
        _keep_alive(own := _MethodDef.from_buffer_copy(_MethodDef.from_address(definition)))
        definition = ctypes.addressof(own)
    return _new_builtin(definition, fields.self, fields.module)


class Redirect:
    """While it is on, calls of a builtin function go to `replacement`, whoever holds the builtin."""

    def __init__(self, builtin: Any, replacement: Callable[..., Any]) -> None:
        self.builtin = builtin
        self._fields = _fields_of(builtin)
        self._original = self._fields.definition, self._fields.self, self._fields.vectorcall
        # A builtin calls its C function with (self, args, kwargs), which is just what PyObject_Call takes. `self` is a
        # module, so that the builtin still prints and pickles as a plain function.
        target = type("module", (types.ModuleType,), {"__call__": staticmethod(replacement)})(builtin.__name__)
        call = ctypes.cast(ctypes.pythonapi.PyObject_Call, _POINTER)
        doc = (builtin.__doc__ or "").encode()
        definition = _MethodDef(builtin.__name__.encode(), call, _METH_VARARGS_AND_KEYWORDS, doc)
        self._redirected = ctypes.addressof(definition), id(target), None
        for each in (target, definition, builtin.__self__):  # the fields will point to these without owning them
            _keep_alive(each)

    def __enter__(self) -> None:
        self._set(self._redirected)

    def __exit__(self, *details: object) -> None:
        self._set(self._original)

    def _set(self, values: tuple[Any, Any, Any]) -> None:
        fields = self._fields
        fields.definition, fields.self, fields.vectorcall = values  # with no call in between, no thread sees half


class replaced:
    """A context in which an attribute of a module, an object or a class has another value."""

    def __init__(self, owner: Any, name: str, value: Any) -> None:
        self._owner, self._name, self._value = owner, name, value

    def __enter__(self) -> None:
        self._original = vars(self._owner).get(self._name, _ABSENT)
        self._store(self._value)

    def __exit__(self, *details: object) -> None:
        self._store(self._original)

    def _store(self, value: Any) -> None:
        owner, name = self._owner, self._name
        if isinstance(owner, type) and owner.__flags__ & (1 << 8):  # an immutable type, written in C
            (names,) = gc.get_referents(vars(owner))
            previous = names.pop(name) if value is _ABSENT else names.get(name)
            if value is not _ABSENT:
                names[name] = value
            _type_modified(owner)
            del previous  # the type's cache borrowed it until now
        elif value is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, value)


Patch = contextlib.AbstractContextManager[Any]


class SharedPatches:
    """Patches that scopes in several threads share. The first in makes them, and the last out undoes them."""

    def __init__(self, install: Callable[[contextlib.ExitStack], None]) -> None:
        self._install = install
        self._users = 0
        self._stack = contextlib.ExitStack()
        lock = _thread.allocate_lock()
        self._acquire, self._release = lock.acquire, lock.release

    def __enter__(self) -> None:
        self._acquire()
        try:
            if not self._users:
                with contextlib.ExitStack() as stack:
                    self._install(stack)
                    self._stack = stack.pop_all()
            self._users += 1
        finally:
            self._release()

    def __exit__(self, *details: object) -> None:
        self._acquire()
        try:
            self._users -= 1
            if not self._users:
                self._stack.close()
        finally:
            self._release()

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        """A block without the patches, whoever holds them."""
        users, self._users = self._users, 0
        self._stack.close()
        try:
            yield
        finally:
            if users:
                self.__enter__()
                self._users += users - 1


class _ImportListener:
    """A finder that lets the others find a module, and then arranges for a call when that module has run."""

    def __init__(self) -> None:
        self.callbacks: dict[str, list[Callable[[Any], None]]] = {}
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if not self.callbacks.get(name) or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec is not None and spec.loader is not None:
            spec.loader = _NotifyingLoader(spec.loader, self.callbacks[name])
        return spec


class _NotifyingLoader:
    def __init__(self, loader: Any, callbacks: list[Callable[[Any], None]]) -> None:
        self._loader, self._callbacks = loader, callbacks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for callback in list(self._callbacks):
            callback(module)


_listener = _ImportListener()


class when_imported:
    """Patch a module now if it is loaded, or else as soon as the program imports it. It is never imported for this.

    Each test enters dozens of these, most for modules that it never loads, so those cost next to nothing.
    """

    def __init__(self, name: str, patches_for: Callable[[Any], Sequence[Patch]]) -> None:
        self._name, self._patches_for = name, patches_for
        self._stack: contextlib.ExitStack | None = None
        self._listens = False

    def __enter__(self) -> None:
        if self._name in sys.modules:
            self._patch(sys.modules[self._name])
            return
        if _listener not in sys.meta_path:
            sys.meta_path.insert(0, _listener)
        _listener.callbacks.setdefault(self._name, []).append(self._patch)
        self._listens = True

    def _patch(self, module: Any) -> None:
        with contextlib.ExitStack() as stack:
            if self._stack is not None:  # the module has been loaded anew
                stack.push(self._stack)
            for each in self._patches_for(module):
                stack.enter_context(each)
            self._stack = stack.pop_all()

    def __exit__(self, *details: object) -> None:
        if self._listens:
            _listener.callbacks[self._name].remove(self._patch)
            if not any(_listener.callbacks.values()) and _listener in sys.meta_path:
                sys.meta_path.remove(_listener)
        if self._stack is not None:
            self._stack.close()
        self._stack, self._listens = None, False
