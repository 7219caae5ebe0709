"""Every public name of `asyncgraph`."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .builders.apply import constant, convert_to_tensor
from .builders.arrays import (
    broadcast_to, check_numerics, concat, ensure_shape, expand_dims, eye, fill, gather, identity, one_hot,
    ones, ones_like, pad, placeholder, placeholder_with_default, rank, reshape, reverse, shape, size, slice,
    split, squeeze, stack, stop_gradient, strided_slice, tile, transpose, unstack, where, where_v2, zeros,
    zeros_like,
)  # fmt: skip
from .builders.branches import case, cond
from .builders.checks import (
    assert_equal, assert_greater, assert_greater_equal, assert_less, assert_less_equal, assert_none_equal,
)  # fmt: skip
from .builders.functions import Assert, Print, op, py_func
from .builders.initializers import (
    all_variables, constant_initializer, global_variables, global_variables_initializer,
    glorot_normal_initializer, glorot_uniform_initializer, initialize_all_variables, initialize_variables,
    local_variables, local_variables_initializer, ones_initializer, random_normal_initializer,
    random_uniform_initializer, trainable_variables, truncated_normal_initializer, variables_initializer,
    variance_scaling_initializer, zeros_initializer,
)  # fmt: skip
from .builders.loops import while_loop
from .builders.math import (
    abs, acos, add, add_n, argmax, argmin, asin, atan, atan2, cast, ceil, clip_by_value, cos, cosh, cumsum,
    div, divide, equal, exp, expm1, floor, floordiv, floormod, greater, greater_equal, is_finite, is_inf,
    is_nan, less, less_equal, linspace, log, log1p, logical_and, logical_not, logical_or, logical_xor,
    matmul, maximum, minimum, mod, multiply, negative, norm, not_equal, pow, range, realdiv, reciprocal,
    reduce_all, reduce_any, reduce_max, reduce_mean, reduce_min, reduce_prod, reduce_sum, round, rsqrt,
    sigmoid, sign, sin, sinh, sqrt, square, squared_difference, subtract, tan, tanh, to_double, to_float,
    to_int32, to_int64, truediv,
)  # fmt: skip
from .builders.ordering import group, no_op, tuple
from .builders.queues import FIFOQueue, QueueBase, RandomShuffleQueue
from .builders.randomness import random_normal, random_shuffle, random_uniform, set_random_seed, truncated_normal
from .builders.variable_scopes import AUTO_REUSE, VariableScope, get_variable, get_variable_scope, variable_scope
from .builders.variables import (
    Variable, assign, assign_add, assign_sub, is_variable_initialized, scatter_add, scatter_sub,
    scatter_update,
)  # fmt: skip
from .config import (
    ConfigProto, GPUOptions, GraphOptions, OptimizerOptions, RunMetadata, RunOptions,
)  # fmt: skip
from .errors import OpError
from .graph.defaults import (
    add_to_collection, add_to_collections, control_dependencies, device, get_collection, get_collection_ref,
    get_default_graph, get_default_session, name_scope, reset_default_graph,
)  # fmt: skip
from .graph.dtypes import (
    DType, as_dtype, complex64, complex128, float16, float32, float64, int8, int16, int32, int64, resource,
    string, uint8, uint16, uint32, uint64,
)  # fmt: skip
from .graph.graph import Graph, GraphKeys
from .graph.ops import Operation, Tensor
from .graph.shapes import Dimension, TensorShape
from .policies.custom import Policy
from .runtime.flow import Task
from .runtime.trace import Trace
from .session import InteractiveSession, Session
from . import errors
from .builders import math as _math
from .builders import nn as _nn
from .builders import operators as _operators
from .graph import dtypes as _dtypes
from .namespaces import initializers as _initializers
from .namespaces import random as _random
from .namespaces import summary as _summary
from .namespaces import train as _train
from .namespaces.modes import (
    disable_control_flow_v2, disable_eager_execution, disable_resource_variables, disable_v2_behavior,
    enable_resource_variables, executing_eagerly,
)  # fmt: skip
from .namespaces.public import Namespace, missing_name

_operators.install()
bool, object, double, half, newaxis = _dtypes.bool_, _dtypes.object_, float64, float16, None

if TYPE_CHECKING:
    initializers, math, nn, random, summary, train = _initializers, _math, _nn, _random, _summary, _train
else:
    initializers, math, nn, random, summary, train = (
        Namespace.of(module.__name__.rpartition(".")[2], module)
        for module in (_initializers, _math, _nn, _random, _summary, _train)
    )

# These need modules that most programs never use, so they load on demand.
_ON_DEMAND = {
    "Exploration": ".analysis.exploration",
    "Outcome": ".analysis.exploration",
    "Race": ".analysis.races",
    "RaceReport": ".analysis.races",
    "find_races": ".analysis.races",
    "import_graph_def": ".interop.importing",
    "GraphDef": ".interop.messages",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise missing_name("tf", name, [*__all__, *_ON_DEMAND])
    return getattr(importlib.import_module(_ON_DEMAND[name], __package__), name)


__all__ = [
    "AUTO_REUSE",
    "Assert",
    "ConfigProto",
    "DType",
    "Dimension",
    "FIFOQueue",
    "GPUOptions",
    "Graph",
    "GraphKeys",
    "GraphOptions",
    "InteractiveSession",
    "OpError",
    "Operation",
    "OptimizerOptions",
    "Policy",
    "Print",
    "QueueBase",
    "RandomShuffleQueue",
    "RunMetadata",
    "RunOptions",
    "Session",
    "Task",
    "Tensor",
    "TensorShape",
    "Trace",
    "Variable",
    "VariableScope",
    "abs",
    "acos",
    "add",
    "add_n",
    "add_to_collection",
    "add_to_collections",
    "all_variables",
    "argmax",
    "argmin",
    "as_dtype",
    "asin",
    "assert_equal",
    "assert_greater",
    "assert_greater_equal",
    "assert_less",
    "assert_less_equal",
    "assert_none_equal",
    "assign",
    "assign_add",
    "assign_sub",
    "atan",
    "atan2",
    "bool",
    "broadcast_to",
    "case",
    "cast",
    "ceil",
    "check_numerics",
    "clip_by_value",
    "complex64",
    "complex128",
    "concat",
    "cond",
    "constant",
    "constant_initializer",
    "control_dependencies",
    "convert_to_tensor",
    "cos",
    "cosh",
    "cumsum",
    "device",
    "disable_control_flow_v2",
    "disable_eager_execution",
    "disable_resource_variables",
    "disable_v2_behavior",
    "div",
    "divide",
    "double",
    "enable_resource_variables",
    "ensure_shape",
    "equal",
    "errors",
    "executing_eagerly",
    "exp",
    "expand_dims",
    "expm1",
    "eye",
    "fill",
    "float16",
    "float32",
    "float64",
    "floor",
    "floordiv",
    "floormod",
    "gather",
    "get_collection",
    "get_collection_ref",
    "get_default_graph",
    "get_default_session",
    "get_variable",
    "get_variable_scope",
    "global_variables",
    "global_variables_initializer",
    "glorot_normal_initializer",
    "glorot_uniform_initializer",
    "greater",
    "greater_equal",
    "group",
    "half",
    "identity",
    "initialize_all_variables",
    "initialize_variables",
    "initializers",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_finite",
    "is_inf",
    "is_nan",
    "is_variable_initialized",
    "less",
    "less_equal",
    "linspace",
    "local_variables",
    "local_variables_initializer",
    "log",
    "log1p",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "math",
    "matmul",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "name_scope",
    "negative",
    "newaxis",
    "nn",
    "no_op",
    "norm",
    "not_equal",
    "object",
    "one_hot",
    "ones",
    "ones_initializer",
    "ones_like",
    "op",
    "pad",
    "placeholder",
    "placeholder_with_default",
    "pow",
    "py_func",
    "random",
    "random_normal",
    "random_normal_initializer",
    "random_shuffle",
    "random_uniform",
    "random_uniform_initializer",
    "range",
    "rank",
    "realdiv",
    "reciprocal",
    "reduce_all",
    "reduce_any",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_sum",
    "reset_default_graph",
    "reshape",
    "resource",
    "reverse",
    "round",
    "rsqrt",
    "scatter_add",
    "scatter_sub",
    "scatter_update",
    "set_random_seed",
    "shape",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "size",
    "slice",
    "split",
    "sqrt",
    "square",
    "squared_difference",
    "squeeze",
    "stack",
    "stop_gradient",
    "strided_slice",
    "string",
    "subtract",
    "summary",
    "tan",
    "tanh",
    "tile",
    "to_double",
    "to_float",
    "to_int32",
    "to_int64",
    "train",
    "trainable_variables",
    "transpose",
    "truediv",
    "truncated_normal",
    "truncated_normal_initializer",
    "tuple",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unstack",
    "variable_scope",
    "variables_initializer",
    "variance_scaling_initializer",
    "where",
    "where_v2",
    "while_loop",
    "zeros",
    "zeros_initializer",
    "zeros_like",
]  # fmt: skip
