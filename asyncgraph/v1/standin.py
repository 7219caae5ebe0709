"""Makes `import tensorflow` and `import tensorflow.compat.v1` give asyncgraph."""

from __future__ import annotations

import importlib
import importlib.machinery
import logging
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NoReturn

from ..session import InteractiveSession, Session
from .namespace import Namespace, missing_name


class _Session(Session):
    _fetches_fed = True


class _InteractiveSession(InteractiveSession):
    _fetches_fed = True


def _run_main(main: Callable[[list[str]], Any] | None = None, argv: list[str] | None = None) -> NoReturn:
    sys.exit((main or sys.modules["__main__"].main)(argv or sys.argv))


def _logging() -> Namespace:
    logger = logging.getLogger("tensorflow")
    levels = {name: getattr(logging, name) for name in ("DEBUG", "INFO", "WARN", "ERROR", "FATAL")}
    calls = {name: getattr(logger, name) for name in ("debug", "info", "warning", "error", "fatal")}
    return Namespace("logging", {**levels, **calls, "warn": logger.warning, "set_verbosity": logger.setLevel})


class _Missing:
    """Explains the submodules that the stand-in lacks."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        if name.startswith("tensorflow."):
            raise ModuleNotFoundError(str(missing_name("tensorflow", name.partition(".")[2], ())), name=name)


def install() -> None:
    """For the rest of the process."""
    if any(isinstance(finder, _Missing) for finder in sys.meta_path):
        return
    api = importlib.import_module(".._api", __package__)

    class StandIn(Namespace):
        def __getattr__(self, name: str) -> Any:
            return super().__getattr__(name) if name.startswith("__") else getattr(api, name)

    members = {name: getattr(api, name) for name in (*api._LOADED, *api._NAMESPACES)}
    members |= {"Session": _Session, "InteractiveSession": _InteractiveSession, "VERSION": "1.15.5"}
    members |= {"logging": _logging(), "app": Namespace("app", {"run": _run_main})}
    tensorflow = StandIn("tensorflow", members)
    compat = Namespace("compat", {"v1": tensorflow})
    vars(tensorflow).update(compat=compat, __version__=members["VERSION"])
    tensorflow.__spec__ = importlib.machinery.ModuleSpec("tensorflow", None, is_package=True)
    for root in ("tensorflow", "tensorflow.compat.v1"):
        sys.modules[root] = tensorflow
        sys.modules.update(
            {f"{root}.{name}": value for name, value in members.items() if isinstance(value, ModuleType)}
        )
    sys.modules["tensorflow.compat"] = compat
    sys.meta_path.insert(0, _Missing())
