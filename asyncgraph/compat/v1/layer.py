"""What layers and RNN cells share: variables that are made at the first call, in a scope that is kept."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ...core import nest
from ...dataflow.graph.defaults import graph_of, name_scope
from ...dataflow.graph.graph import GraphKeys
from ...dataflow.graph.shapes import TensorShape
from ...dataflow.ops import filling
from ...dataflow.ops.apply import convert_to_tensor, first_operand
from ...dataflow.ops.math import cast
from ...dataflow.ops.variables import Variable
from .variable_scopes import get_variable, variable_scope


class Layer:
    """A function with variables. A subclass makes them in `build` and uses them in `call`."""

    def __init__(
        self,
        trainable: bool = True,
        name: str | None = None,
        dtype: Any = None,
        activity_regularizer: Any = None,
        _scope: Any = None,
        _reuse: Any = None,
    ) -> None:
        self.name = name or re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", type(self).__name__).lower()
        self.trainable, self.dtype, self.built = trainable, dtype, False
        self.variables: list[Variable] = []
        self.updates: list[Any] = []
        self._activity_regularizer, self._scope, self._reuse = activity_regularizer, _scope, _reuse

    @property
    def trainable_variables(self) -> list[Variable]:
        """Those of its variables that optimizers train."""
        return [variable for variable in self.variables if variable.trainable]

    @property
    def weights(self) -> list[Variable]:
        """The same as `variables`."""
        return self.variables

    trainable_weights = trainable_variables

    def add_weight(
        self,
        name: str,
        shape: Any,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        trainable: bool = True,
        constraint: Any = None,
    ) -> Variable:
        """`get_variable`, in the layer's scope."""
        return get_variable(
            name,
            shape,
            dtype or self.dtype,
            initializer,
            regularizer,
            trainable and self.trainable,
            constraint=constraint,
        )

    add_variable = add_weight

    def build(self, input_shape: Any) -> None:
        """Make the variables for inputs of this shape."""

    def call(self, *inputs: Any, **options: Any) -> Any:
        """Add the layer's ops."""
        raise NotImplementedError

    def __call__(self, inputs: Any, *arguments: Any, scope: Any = None, **options: Any) -> Any:
        graph = graph_of(nest.flatten(inputs))
        with graph.as_default():
            if not self.built:
                chosen = self._scope or scope or (self.name if self._reuse else None)
                with variable_scope(chosen, self.name) as self._scope:
                    self.scope_name = self._scope.name

            def noting(getter: Callable[..., Variable], *arguments: Any, **options: Any) -> Variable:
                if (variable := getter(*arguments, **options)) not in self.variables:
                    self.variables.append(variable)
                return variable

            reuse = self.built or self._reuse
            with (
                variable_scope(self._scope, custom_getter=noting, reuse=reuse, auxiliary_name_scope=False),
                name_scope(self._scope.original_name_scope),
            ):
                inputs = (
                    inputs
                    if isinstance(inputs, list | tuple) and first_operand(inputs) is not None
                    else convert_to_tensor(inputs)
                )
                if not self.built:
                    self.dtype = self.dtype or first_operand(inputs).dtype.base_dtype
                    self.build(nest.map_leaves(lambda tensor: tensor.shape, inputs))
                outputs, self.built = self.call(inputs, *arguments, **options), True
                if self._activity_regularizer is not None:
                    share = self._activity_regularizer(outputs) / cast(filling.shape(outputs)[0], outputs.dtype)
                    graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, share)
                return outputs

    apply = __call__


def depth_of(shape: TensorShape, axis: int = -1) -> int:
    if shape[axis].value is None:
        raise ValueError(f"The size of the inputs' last dimension must be known, but their shape is {shape}.")
    return int(shape[axis])
