"""Moving averages of variables and tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ...dataflow.graph.defaults import name_scope
from ...dataflow.graph.graph import GraphKeys
from ...dataflow.graph.ops import Operation
from ...dataflow.ops import math, updates
from ...dataflow.ops.apply import convert_to_tensor
from ...dataflow.ops.control import group
from ...dataflow.ops.variables import Variable
from .initial_values import global_variables, moving_average_variables, trainable_variables, zeros_initializer
from .optimizers import make_slot
from .variable_scopes import get_variable, variable_scope

__all__ = ["ExponentialMovingAverage"]


def assign_moving_average(
    variable: Variable, value: Any, decay: Any, zero_debias: bool = True, name: str | None = None
) -> Any:
    """An op that moves `variable` towards `value`. With `zero_debias`, its start at zero is corrected for."""
    with name_scope(name, "AssignMovingAvg", [variable, value, decay]) as scope:
        share = math.cast(convert_to_tensor(1.0 - decay, name="decay"), variable.dtype)
        if not zero_debias:
            return updates.assign_sub(variable, (variable - value) * share, name=scope)
        with variable_scope(variable.op.name):
            biased, count = (
                get_variable(part, shape, variable.dtype, zeros_initializer, trainable=False)
                for part, shape in (("biased", variable.shape), ("local_step", []))
            )
        moved = assign_moving_average(biased, value, decay, zero_debias=False)
        return updates.assign(variable, moved / (1 - (1 - share) ** count.assign_add(1)), name=scope)


class ExponentialMovingAverage:
    """Keeps a shadow of each variable or tensor, which follows it with this `decay`."""

    def __init__(
        self, decay: Any, num_updates: Any = None, zero_debias: bool = False, name: str = "ExponentialMovingAverage"
    ) -> None:
        self._decay, self._num_updates, self._zero_debias, self.name = decay, num_updates, zero_debias, name
        self._averages: dict[Any, Variable] = {}

    def apply(self, var_list: Iterable[Any] | None = None) -> Operation:
        """An op that updates the shadows. Nothing orders it against other updates of the variables."""
        followed = trainable_variables() if var_list is None else list(var_list)
        for each in followed:
            if not each.dtype.is_floating:
                raise TypeError(f"Only floats can be averaged, and {each.name} is {each.dtype.base_dtype.name}.")
            if each not in self._averages and isinstance(each, Variable):
                self._averages[each] = make_slot(each, self.name, each.initialized_value())
                each.graph.add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, each)
            elif each not in self._averages:
                self._averages[each] = make_slot(each, self.name, zeros_initializer())
        with name_scope(self.name, values=followed) as scope:
            decay = convert_to_tensor(self._decay, name="decay")
            if self._num_updates is not None:
                count = math.to_float(self._num_updates)
                decay = math.minimum(decay, (1 + count) / (10 + count))
            moves = [
                assign_moving_average(
                    self._averages[each], each, decay, self._zero_debias and not isinstance(each, Variable)
                )
                for each in followed
            ]
            return group(*moves, name=scope)

    def average(self, var: Any) -> Any:
        """The shadow of `var`, or None."""
        return self._averages.get(var)

    def average_name(self, var: Any) -> str:
        """The name under which the shadow of `var` is saved."""
        return self._averages[var].op.name if var in self._averages else f"{var.op.name}/{self.name}"

    def variables_to_restore(self, moving_avg_variables: Iterable[Variable] | None = None) -> dict[str, Variable]:
        """For a Saver that restores each variable from its shadow."""
        chosen = (
            trainable_variables() + moving_average_variables() if moving_avg_variables is None else moving_avg_variables
        )
        found = {self.average_name(variable): variable for variable in chosen}
        shadowed = set(found.values())
        return {each.op.name: each for each in global_variables() if each not in shadowed} | found
