"""Every public name of `asyncgraph`. Most come from the `__all__` of the module that defines them."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from . import errors as errors
from .engine.trace import Trace as Trace
from .errors import OpError as OpError
from .graph import dtypes as _dtypes
from .graph.defaults import *
from .graph.display import Displayed
from .graph.dtypes import *
from .graph.graph import Graph as Graph
from .graph.graph import GraphKeys as GraphKeys
from .graph.ops import Operation as Operation
from .graph.ops import Tensor as Tensor
from .graph.shapes import Dimension as Dimension
from .graph.shapes import TensorShape as TensorShape
from .ops.apply import *
from .ops.arrays import *
from .ops.backward import *
from .ops.branches import *
from .ops.checks import *
from .ops.choosing import *
from .ops.clipping import *
from .ops.control import *
from .ops.filling import *
from .ops.functions import *
from .ops.gradients import *
from .ops.joining import *
from .ops.linear_algebra import *
from .ops.loops import *
from .ops.math import *
from .ops.matrices import *
from .ops.pipelines import *
from .ops.queues import *
from .ops.randomness import *
from .ops.reductions import *
from .ops.segments import *
from .ops.slicing import *
from .ops.tensor_arrays import *
from .ops.texts import *
from .ops.updates import *
from .ops.variables import *
from .policies.custom import Policy as Policy
from .program.flow import Task as Task
from .session import InteractiveSession as InteractiveSession
from .session import Session as Session
from .v1.config import *
from .v1.initial_values import *
from .v1.modes import *
from .v1.namespace import missing_name, namespace
from .v1.variable_scopes import *

bool, object, double, half, newaxis = _dtypes.bool_, _dtypes.object_, _dtypes.float64, _dtypes.float16, None

# These need modules that most programs never use, so they load on demand.
_ON_DEMAND = {
    "run": ".search.functions",
    "explore": ".search.functions",
    "Exploration": ".search.exploration",
    "Outcome": ".search.exploration",
    "Race": ".check.races",
    "RaceReport": ".check.races",
    "find_races": ".check.races",
    "import_graph_def": ".interop.importing",
    "dask_get": ".interop.dask",
    "GraphDef": ".graph.messages",
    **dict.fromkeys(["FixedLengthRecordReader", "TextLineReader", "WholeFileReader"], ".v1.readers"),
}
_NAMESPACES = ("initializers", "layers", "linalg", "losses", "math", "metrics", "nn", "random", "summary", "train")
_NOT_PUBLIC = {"annotations", "importlib", "TYPE_CHECKING", "Any", "Displayed", "missing_name", "namespace"}

if TYPE_CHECKING:
    from .v1 import initializers as initializers
    from .v1 import layers as layers
    from .v1 import linalg as linalg
    from .v1 import losses as losses
    from .v1 import math as math
    from .v1 import metrics as metrics
    from .v1 import nn as nn
    from .v1 import random as random
    from .v1 import summary as summary
    from .v1 import train as train
    from .v1.readers import *
_LOADED = [name for name in vars() if name[0].isalpha() and name not in _NOT_PUBLIC]


def __getattr__(name: str) -> Any:
    if name in _NAMESPACES:
        return namespace(name)
    if name not in _ON_DEMAND:
        raise missing_name("tf", name, [*_LOADED, *_ON_DEMAND, *_NAMESPACES])
    return getattr(importlib.import_module(_ON_DEMAND[name], __package__), name)


Displayed._to_html = lambda shown: importlib.import_module(".reporting.notebook", __package__).to_html(shown)
