"""The helpers that scripts take from TensorFlow though they have nothing to do with graphs."""

from __future__ import annotations

import functools
import glob
import logging
import os
import shutil
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NoReturn

from ...core import nest as _nest


def flags() -> dict[str, Any]:
    """Abseil's flags, which here are parsed when the first is read."""
    from absl import flags as absl

    class ParsedOnUse:
        def __getattr__(self, name: str) -> Any:
            if not absl.FLAGS.is_parsed():
                absl.FLAGS(sys.argv, known_only=True)
            return getattr(absl.FLAGS, name)

        def __setattr__(self, name: str, value: Any) -> None:
            setattr(absl.FLAGS, name, value)

    for method in ("call", "getitem", "contains", "iter", "len", "delattr", "dir", "str"):
        setattr(ParsedOnUse, f"__{method}__", staticmethod(getattr(absl.FLAGS, f"__{method}__")))

    def with_old_names(define: Callable[..., Any]) -> Callable[..., Any]:
        renamed = {"flag_name": "name", "default_value": "default", "docstring": "help"}
        return lambda *arguments, **options: define(*arguments, **{renamed.get(k, k): v for k, v in options.items()})

    members = {name: value for name, value in vars(absl).items() if name[0] != "_"}
    return (
        members
        | {name: with_old_names(members[name]) for name in members if name[:7] == "DEFINE_"}
        | {"FLAGS": ParsedOnUse()}
    )


def app() -> dict[str, Any]:
    def run(main: Callable[[list[str]], Any] | None = None, argv: list[str] | None = None) -> NoReturn:
        from absl.flags import FLAGS

        sys.exit((main or sys.modules["__main__"].main)(FLAGS(argv or sys.argv, known_only=True)))

    return {"run": run}


def logs() -> dict[str, Any]:
    logger = logging.getLogger("tensorflow")
    levels = {name: getattr(logging, name) for name in ("DEBUG", "INFO", "WARN", "ERROR", "FATAL")}
    calls = {name: getattr(logger, name) for name in ("debug", "info", "warning", "error", "fatal", "log")}
    return {
        **levels,
        **calls,
        "warn": logger.warning,
        "set_verbosity": logger.setLevel,
        "get_verbosity": logger.getEffectiveLevel,
    }


def files() -> dict[str, Any]:
    def opened(name: str, mode: str = "r") -> IO[Any]:
        return open(name, mode, encoding=None if "b" in mode else "utf-8")

    calls = {"Exists": os.path.exists, "IsDirectory": os.path.isdir, "ListDirectory": os.listdir, "Glob": glob.glob}
    changes = {
        "MakeDirs": functools.partial(os.makedirs, exist_ok=True),
        "MkDir": lambda path: Path(path).mkdir(exist_ok=True),
    }
    return {
        **calls,
        **changes,
        "Remove": os.remove,
        "DeleteRecursively": shutil.rmtree,
        **dict.fromkeys(["GFile", "FastGFile", "Open"], opened),
    }


def texts() -> dict[str, Any]:
    def as_text(value: str | bytes, encoding: str = "utf-8") -> str:
        return value.decode(encoding) if isinstance(value, bytes) else value

    def as_bytes(value: str | bytes, encoding: str = "utf-8") -> bytes:
        return value.encode(encoding) if isinstance(value, str) else value

    return {"as_text": as_text, "as_str": as_text, "as_bytes": as_bytes}


def nests() -> dict[str, Any]:
    def map_structure(function: Callable[..., Any], *structures: Any) -> Any:
        return _nest.pack(
            structures[0], map(function, *(_nest.flatten_like(structures[0], each) for each in structures))
        )

    def is_nested(value: Any) -> bool:
        return isinstance(value, list | tuple | dict)

    return {
        "flatten": _nest.flatten,
        "pack_sequence_as": _nest.pack,
        "map_structure": map_structure,
        "is_nested": is_nested,
        "is_sequence": is_nested,
    }


def devices() -> dict[str, Any]:
    cpu = types.SimpleNamespace(name="/device:CPU:0", device_type="CPU")
    absent = {"is_gpu_available": lambda *_, **__: False, "is_built_with_cuda": lambda: False, "gpu_device_name": str}
    return {"list_local_devices": lambda: [cpu], **absent}
