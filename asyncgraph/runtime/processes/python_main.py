"""Runs what a `subprocess` child was asked to, as Python would, once the child has joined its root."""

from __future__ import annotations

import importlib.machinery
import os
import runpy
import sys
from types import CodeType
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...agent.places import PACKAGE_DIRECTORY, is_library
from ..current import current_scope
from ..replacing import replaced
from .child import join


def run(address: str, flags: int) -> None:
    """The process was started with so many words before `-c`, and with the program's own command after our code."""
    names = vars(sys.modules["__main__"])
    for name in [name for name in names if not name.startswith("__")]:
        del names[name]
    first, *rest = sys.argv[1:]
    sys.orig_argv[flags : flags + 2] = []
    sys.argv[:] = [first, *rest[1:]] if first in ("-c", "-m") else [first, *rest]
    join(address)
    try:
        _run(first, rest, names)
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException as error:
        traceback = error.__traceback__
        while traceback is not None and traceback.tb_frame.f_code.co_filename.startswith(PACKAGE_DIRECTORY):
            traceback = traceback.tb_next
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        raise SystemExit(1) from None


def _run(first: str, rest: list[str], names: dict[str, Any]) -> None:
    if first == "-c":
        _put_first_on_the_path("")
        exec(_watched(compile(rest[0], "<string>", "exec", dont_inherit=True), names), names)
    elif first == "-m":
        _put_first_on_the_path(os.getcwd())
        _run_module(rest[0], True)
    elif importlib.import_module("pkgutil").get_importer(first) is not None:  # a folder or an archive
        sys.path.insert(0, os.path.abspath(first))
        _run_module("__main__", False)
    else:
        path = names["__file__"] = os.path.abspath(first)
        loader = names["__loader__"] = importlib.machinery.SourceFileLoader("__main__", path)
        names["__cached__"] = None
        _put_first_on_the_path(os.path.dirname(os.path.realpath(path)))
        try:
            source = loader.get_data(path)
        except OSError as error:
            print(
                f"{sys.orig_argv[0]}: can't open file {path!r}: [Errno {error.errno}] {error.strerror}", file=sys.stderr
            )
            raise SystemExit(2) from None
        exec(_watched(compile(source, path, "exec", dont_inherit=True), names), names)


def _put_first_on_the_path(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path.insert(0, folder)


def _run_module(name: str, sets_argv: bool) -> None:
    run_code = vars(runpy)["_run_code"]

    def run_watched(code: CodeType, names: dict[str, Any], *arguments: Any, **options: Any) -> Any:
        return run_code(_watched(code, names), names, *arguments, **options)

    with replaced(runpy, "_run_code", run_watched):
        vars(runpy)["_run_module_as_main"](name, sets_argv)


def _watched(code: CodeType, names: dict[str, Any]) -> CodeType:
    """A tool such as pip would be slow with hooks, and its files and pipes are seen without them."""
    scope = current_scope()
    for observer in scope.observers if scope is not None and not is_library(code.co_filename) else ():
        code = observer.will_run(code, names) or code
    return code
