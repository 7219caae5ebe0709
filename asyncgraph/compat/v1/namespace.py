"""Makes a namespace that offers a module's public names and explains any that it lacks."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any


def missing_name(namespace: str, name: str, known: Iterable[str]) -> AttributeError:
    import difflib

    nearest = difflib.get_close_matches(name, list(known), 1, 0.85)
    return AttributeError(
        f"asyncgraph has no {namespace}.{name}. "
        + (f"Did you mean {nearest[0]}? " if nearest else "")
        + "It covers part of TensorFlow 1, without Keras, estimators and tf.data. To run a script on real TensorFlow, "
        "pass --tensorflow or --python PATH to the command.",
        name=None,  # given the name, Python would add a looser guess of its own, such as zeros for keras
    )


class Namespace(ModuleType):
    def __init__(self, name: str, members: Mapping[str, Any]) -> None:
        super().__init__(name)
        vars(self).update(members, __all__=list(members), __path__=[])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise missing_name(self.__name__, name, self.__all__)


@functools.cache
def namespace(name: str) -> Namespace:
    """What the module of that name in this package lists in `__all__`."""
    module = importlib.import_module("." + name, __package__)
    made = Namespace(name, {member: getattr(module, member) for member in module.__all__})
    made.__doc__ = module.__doc__
    return made
