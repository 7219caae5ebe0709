"""Makes a namespace that offers a module's public names and explains any that it lacks."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any


def missing_name(namespace: str, name: str, known: Iterable[str]) -> AttributeError:
    nearest = difflib.get_close_matches(name, list(known), 1, 0.85)
    return AttributeError(
        f"asyncgraph has no {namespace}.{name}. "
        + (f"Did you mean {nearest[0]}? " if nearest else "")
        + "It covers part of TensorFlow 1; to run a script on real TensorFlow, "
        "pass --tensorflow to asyncgraph run, check or sweep."
    )


class Namespace(ModuleType):
    def __init__(self, name: str, members: Mapping[str, Any]) -> None:
        super().__init__(name)
        vars(self).update(members, __all__=list(members), __path__=[])

    @classmethod
    def of(cls, name: str, module: ModuleType) -> Namespace:
        return cls(name, {member: getattr(module, member) for member in module.__all__})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise missing_name(self.__name__, name, self.__all__)
