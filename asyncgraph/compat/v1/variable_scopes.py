"""`get_variable` and `variable_scope`: variables shared by name."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import enum
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...dataflow.graph import dtypes
from ...dataflow.graph.arguments import ANY_VALUE, also_takes
from ...dataflow.graph.defaults import get_default_graph, graph_of
from ...dataflow.graph.graph import GraphKeys
from ...dataflow.graph.shapes import TensorShape
from ...dataflow.ops.variables import Variable
from .initial_values import glorot_uniform_initializer, zeros_initializer

__all__ = ["AUTO_REUSE", "VariableScope", "get_variable", "get_variable_scope", "variable_scope"]


class _Reuse(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _Reuse.AUTO_REUSE


@dataclasses.dataclass
class VariableScope:
    """The name prefix and the defaults that `get_variable` works under."""

    reuse: Any = False
    name: str = ""
    initializer: Any = None
    regularizer: Any = None
    dtype: Any = dtypes.float32
    use_resource: bool | None = None
    original_name_scope: str = ""
    caching_device: Any = None
    custom_getter: Callable[..., Any] | None = None
    constraint: Callable[[Any], Any] | None = None

    def reuse_variables(self) -> None:
        """From now on `get_variable` returns the variables that exist."""
        self.reuse = True

    def set_use_resource(self, use_resource: bool) -> None:
        """Say which kind of variable is made from now on."""
        self.use_resource = use_resource

    def set_initializer(self, initializer: Any) -> None:
        """Change the default for the variables made from now on."""
        self.initializer = initializer

    def set_regularizer(self, regularizer: Any) -> None:
        """Change the default for the variables made from now on."""
        self.regularizer = regularizer

    def set_caching_device(self, caching_device: Any) -> None:
        """With any device, all uses of a new resource variable share one read."""
        self.caching_device = caching_device

    def get_collection(self, name: str) -> list[Any]:
        """The items of a collection that lie in this scope."""
        return get_default_graph().get_collection(name, self.name + "/")

    def trainable_variables(self) -> list[Variable]:
        """The scope's trainable variables."""
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def global_variables(self) -> list[Variable]:
        """The scope's global variables."""
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def _child(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name


def get_variable_scope() -> VariableScope:
    """The innermost variable scope."""
    blocks = get_default_graph().blocks
    if blocks.variable_scope is None:
        blocks.variable_scope = VariableScope()
    scope: VariableScope = blocks.variable_scope
    return scope


@contextlib.contextmanager
def variable_scope(
    name_or_scope: str | VariableScope | None,
    default_name: str | None = None,
    values: Sequence[Any] | None = None,
    initializer: Any = None,
    regularizer: Any = None,
    caching_device: Any = None,
    partitioner: None = None,
    custom_getter: Callable[..., Any] | None = None,
    reuse: Any = None,
    dtype: Any = None,
    use_resource: bool | None = None,
    constraint: Callable[[Any], Any] | None = None,
    auxiliary_name_scope: bool = True,
) -> Iterator[VariableScope]:
    """A block that sets the name prefix and the defaults of `get_variable`."""
    graph = graph_of(values or ())
    with graph.as_default():
        outer, counts = get_variable_scope(), graph.variable_scope_counts
        if isinstance(name_or_scope, VariableScope):
            scope, last = copy.copy(name_or_scope), name_or_scope.name.rpartition("/")[2]
        else:
            last = _unused(outer, default_name, counts) if name_or_scope is None else name_or_scope
            scope = dataclasses.replace(outer, name=outer._child(last), original_name_scope="")
        given = {"initializer": initializer, "regularizer": regularizer, "dtype": dtype, "use_resource": use_resource}
        given |= {"caching_device": caching_device, "constraint": constraint}
        given["custom_getter"] = _chained(custom_getter, scope.custom_getter)
        _refuse(partitioner)
        vars(scope).update({key: value for key, value in given.items() if value is not None})
        scope.reuse = reuse or scope.reuse
        before = dict(counts) if isinstance(name_or_scope, VariableScope) else None
        counts[scope.name] = counts.get(scope.name, 0) + 1
        with graph.name_scope(last) if last and auxiliary_name_scope else contextlib.nullcontext("") as names:
            scope.original_name_scope = scope.original_name_scope or names
            graph.blocks.variable_scope = scope
            try:
                yield scope
            finally:
                graph.blocks.variable_scope = outer
                # Opening this scope again must give its inner default names again, or reuse would fail.
                for inner in [name for name in counts if before is not None or name.startswith(scope.name + "/")]:
                    del counts[inner]
                counts.update(before or {})


def _refuse(partitioner: Any) -> None:
    if partitioner is not None:
        raise NotImplementedError("Variables are not partitioned here. Pass --tensorflow to run on TensorFlow.")


def _chained(inner: Callable[..., Any] | None, outer: Callable[..., Any] | None) -> Callable[..., Any] | None:
    if inner is None or outer is None:
        return inner or outer
    return lambda getter, *arguments, **options: inner(functools.partial(outer, getter), *arguments, **options)


def _unused(outer: VariableScope, default_name: str | None, counts: dict[str, int]) -> str:
    if default_name is None:
        raise TypeError("variable_scope needs a name or a default_name.")
    name, suffix = default_name, 0
    while outer._child(name) in counts:
        suffix += 1
        name = f"{default_name}_{suffix}"
    return name


@also_takes(synchronization=ANY_VALUE, aggregation=ANY_VALUE)
def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Sequence[str] | None = None,
    caching_device: Any = None,
    partitioner: None = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Callable[..., Any] | None = None,
    constraint: Callable[[Any], Any] | None = None,
) -> Variable:
    """Make the variable of this name in the open scope, or under reuse, return it."""
    _refuse(partitioner)
    scope = get_variable_scope()
    given = {
        "initializer": initializer,
        "regularizer": regularizer,
        "caching_device": caching_device,
        "constraint": constraint,
    }
    options = {key: getattr(scope, key) if value is None else value for key, value in given.items()}
    options |= {
        "shape": shape,
        "dtype": dtype,
        "trainable": trainable,
        "collections": collections,
        "reuse": scope.reuse,
    }
    options |= {"validate_shape": validate_shape, "use_resource": use_resource, "name": scope._child(name)}
    custom = custom_getter or scope.custom_getter
    return _get(**options) if custom is None else custom(getter=_get, **options)


def _get(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = None,
    **options: Any,
) -> Variable:
    graph = get_default_graph()
    if name in graph.shared_variables:
        return _reused(graph.shared_variables[name], reuse, shape, dtype)
    if reuse is True:
        raise ValueError(
            f"Variable {name} does not exist, or was not created with get_variable(). "
            "Did you mean to set reuse=AUTO_REUSE?"
        )
    if initializer is None or callable(initializer):
        dtype = dtypes.as_dtype(dtype or get_variable_scope().dtype).base_dtype
        initializer = initializer or (glorot_uniform_initializer if dtype.is_floating else zeros_initializer)
        initializer = initializer() if isinstance(initializer, type) else initializer
        if TensorShape(shape).is_fully_defined():
            initializer = functools.partial(initializer, TensorShape(shape).as_list(), dtype=dtype)
        elif shape is not None or inspect.signature(initializer).parameters:
            raise ValueError(f"The shape of a new variable ({name}) must be fully defined, not {shape}.")
    elif shape is not None:
        raise ValueError("If the initializer is a constant, do not specify shape.")
    with graph.name_scope(None):
        variable = graph.shared_variables[name] = Variable(initializer, name=name, dtype=dtype, **options)
    if regularizer is not None:
        with graph.control_dependencies(None):
            if (loss := regularizer(variable)) is not None:
                graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return variable


def _reused(variable: Variable, reuse: Any, shape: Any, dtype: Any) -> Variable:
    name = variable.op.name
    if not reuse:
        raise ValueError(
            f"Variable {name} already exists, made at {variable.op.site}. "
            "Did you mean to set reuse=True or reuse=AUTO_REUSE?"
        )
    if not variable.shape.is_compatible_with(shape):
        raise ValueError(f"Trying to share variable {name} with shape {shape}, but it has {variable.shape}.")
    if dtype is not None and dtypes.as_dtype(dtype).base_dtype is not variable.dtype.base_dtype:
        raise ValueError(f"Trying to share variable {name} with dtype {dtype!r}, but it has {variable.dtype!r}.")
    return variable
