"""Runs Python programs and TensorFlow-1-style graphs in every order that they allow, and explains the races.

The names are listed in `asyncgraph._api`. They load on first use, so that the pytest plugin and
`asyncgraph --help` do not import NumPy.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .core import unpatched as _unpatched  # noqa: F401 - it must see the builtins before any test patches them

__version__ = "0.2.0"

if TYPE_CHECKING:
    from ._api import *  # noqa: F403
    from .compat.interop.importing import import_graph_def as import_graph_def
    from .core.race import Race as Race
    from .dataflow.check.races import RaceReport as RaceReport
    from .dataflow.check.races import find_races as find_races
    from .dataflow.dask import dask_get as dask_get
    from .dataflow.graph.messages import GraphDef as GraphDef
    from .search.exploration import Exploration as Exploration
    from .search.exploration import Outcome as Outcome
    from .search.functions import explore as explore
    from .search.functions import run as run
else:
    _WITHOUT_NUMPY = {
        "run": ".search.functions",
        "explore": ".search.functions",
        "Exploration": ".search.exploration",
        "Outcome": ".search.exploration",
        "Race": ".core.race",
    }

    def __getattr__(name: str) -> Any:
        # `from . import submodule` asks here first, perhaps while the API is half loaded.
        if name in ("errors", "policies", "testing"):
            return importlib.import_module("." + name, __name__)
        if name in _WITHOUT_NUMPY:
            return getattr(importlib.import_module(_WITHOUT_NUMPY[name], __name__), name)
        if name.startswith("_") and name != "__all__":
            raise AttributeError(name)
        api = importlib.import_module("._api", __name__)
        names = vars(importlib.import_module(__name__))
        if "__all__" not in names:
            names.update({public: getattr(api, public) for public in api._LOADED})
            names["__all__"] = [*api._LOADED, *api._NAMESPACES]
        if name not in names:
            names[name] = getattr(api, name)
        return names[name]

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), *importlib.import_module("._api", __name__)._ON_DEMAND, "testing"]
