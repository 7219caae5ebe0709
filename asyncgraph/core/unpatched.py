"""Python's own functions as they were at start-up, for code that runs in the middle of a program.

A test may patch `hasattr`, `open` or `os.lstat`, and counts on being their only caller. A module that imports
`__builtins__` from here gives its functions this copy of the builtins. It takes library functions by name, as in
`from os import fstat`, so that it holds its own references to those too.
"""

from __future__ import annotations

import builtins
import os
import sys
import types
from collections.abc import Callable
from typing import Any, cast

__all__ = ["__builtins__", "getframe", "path_text", "program_frame", "realpath", "split_path"]

_OWN = dict(vars(builtins))
__builtins__ = cast("Any", _OWN)
getframe = sys._getframe

_ENCODING = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()


def path_text(path: str | bytes) -> str:
    """As `os.fsdecode`, which also asks a subclass nothing."""
    return str.__str__(path) if issubclass(type(path), str) else bytes.decode(cast("bytes", path), *_ENCODING)


def program_frame() -> types.FrameType:
    """From a hook, the frame of the watched code that it belongs to. Only our own frames have these builtins."""
    frame = getframe(1)
    while frame.f_builtins is _OWN and frame.f_back is not None:
        frame = frame.f_back
    return frame


def _private_copy(module: types.ModuleType, **replacements: Any) -> types.SimpleNamespace:
    """Its Python functions call one another, and not whatever the real module holds later."""
    names = {**vars(module), **replacements, "__builtins__": __builtins__}
    for name, value in names.items():
        if type(value) is types.FunctionType and value.__globals__ is vars(module):
            copy = names[name] = types.FunctionType(value.__code__, names, name, value.__defaults__, value.__closure__)
            copy.__kwdefaults__ = value.__kwdefaults__
    return types.SimpleNamespace(**names)


_path = _private_copy(os.path, os=_private_copy(os))
realpath: Callable[[str], str] = _path.realpath
split_path: Callable[[str], tuple[str, str]] = _path.split
