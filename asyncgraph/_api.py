"""Every public name of `asyncgraph`. Most come from the `__all__` of the module that defines them."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from . import errors as errors
from .compat.v1.config import *
from .compat.v1.initial_values import *
from .compat.v1.modes import *
from .compat.v1.namespace import missing_name, namespace
from .compat.v1.variable_scopes import *
from .core.display import Displayed
from .core.step import Task as Task
from .dataflow.executor.trace import Trace as Trace
from .dataflow.graph import dtypes as _dtypes
from .dataflow.graph.defaults import *
from .dataflow.graph.dtypes import *
from .dataflow.graph.graph import Graph as Graph
from .dataflow.graph.graph import GraphKeys as GraphKeys
from .dataflow.graph.ops import Operation as Operation
from .dataflow.graph.ops import Tensor as Tensor
from .dataflow.graph.shapes import Dimension as Dimension
from .dataflow.graph.shapes import TensorShape as TensorShape
from .dataflow.ops.apply import *
from .dataflow.ops.arrays import *
from .dataflow.ops.backward import *
from .dataflow.ops.branches import *
from .dataflow.ops.checks import *
from .dataflow.ops.choosing import *
from .dataflow.ops.clipping import *
from .dataflow.ops.control import *
from .dataflow.ops.filling import *
from .dataflow.ops.functions import *
from .dataflow.ops.gradients import *
from .dataflow.ops.joining import *
from .dataflow.ops.linear_algebra import *
from .dataflow.ops.loops import *
from .dataflow.ops.math import *
from .dataflow.ops.matrices import *
from .dataflow.ops.pipelines import *
from .dataflow.ops.queues import *
from .dataflow.ops.randomness import *
from .dataflow.ops.reductions import *
from .dataflow.ops.segments import *
from .dataflow.ops.slicing import *
from .dataflow.ops.tensor_arrays import *
from .dataflow.ops.texts import *
from .dataflow.ops.updates import *
from .dataflow.ops.variables import *
from .dataflow.session import InteractiveSession as InteractiveSession
from .dataflow.session import Session as Session
from .errors import OpError as OpError
from .policies.custom import Policy as Policy

bool, object, double, half, newaxis = _dtypes.bool_, _dtypes.object_, _dtypes.float64, _dtypes.float16, None

# These need modules that most programs never use, so they load on demand.
_ON_DEMAND = {
    "run": ".search.functions",
    "explore": ".search.functions",
    "Exploration": ".search.exploration",
    "Outcome": ".search.exploration",
    "Race": ".core.race",
    "RaceReport": ".dataflow.check.races",
    "find_races": ".dataflow.check.races",
    "import_graph_def": ".compat.interop.importing",
    "dask_get": ".dataflow.dask",
    "GraphDef": ".dataflow.graph.messages",
    **dict.fromkeys(["FixedLengthRecordReader", "TextLineReader", "WholeFileReader"], ".compat.v1.readers"),
}
_NAMESPACES = ("initializers", "layers", "linalg", "losses", "math", "metrics", "nn", "random", "summary", "train")
_NOT_PUBLIC = {"annotations", "importlib", "TYPE_CHECKING", "Any", "Displayed", "missing_name", "namespace"}

if TYPE_CHECKING:
    from .compat.v1 import initializers as initializers
    from .compat.v1 import layers as layers
    from .compat.v1 import linalg as linalg
    from .compat.v1 import losses as losses
    from .compat.v1 import math as math
    from .compat.v1 import metrics as metrics
    from .compat.v1 import nn as nn
    from .compat.v1 import random as random
    from .compat.v1 import summary as summary
    from .compat.v1 import train as train
    from .compat.v1.readers import *
_LOADED = [name for name in vars() if name[0].isalpha() and name not in _NOT_PUBLIC]


def __getattr__(name: str) -> Any:
    if name in _NAMESPACES:
        return namespace(name)
    if name not in _ON_DEMAND:
        raise missing_name("tf", name, [*_LOADED, *_ON_DEMAND, *_NAMESPACES])
    return getattr(importlib.import_module(_ON_DEMAND[name], __package__), name)


Displayed._to_html = lambda shown: importlib.import_module(".reporting.notebook", __package__).to_html(shown)
