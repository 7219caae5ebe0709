"""Optimizers, with TensorFlow's update ops, slots, names and edges."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...core import nest
from ...dataflow.graph.arguments import also_takes
from ...dataflow.graph.defaults import get_default_graph, name_scope
from ...dataflow.graph.graph import Graph, GraphKeys
from ...dataflow.graph.ops import Operation, Tensor
from ...dataflow.graph.records import RECORDS, Attrs
from ...dataflow.ops import (
    control,
    descent,  # noqa: F401 - it records the update ops
    filling,
    math,
    updates,
)
from ...dataflow.ops.apply import apply_op, convert_to_tensor
from ...dataflow.ops.backward import IndexedSlices
from ...dataflow.ops.choosing import unique
from ...dataflow.ops.gradients import gradients
from ...dataflow.ops.segments import unsorted_segment_sum
from ...dataflow.ops.variables import Variable
from .initial_values import constant_initializer, zeros_initializer
from .variable_scopes import get_variable, variable_scope

__all__ = [
    "AdadeltaOptimizer", "AdagradOptimizer", "AdamOptimizer", "FtrlOptimizer", "GradientDescentOptimizer",
    "MomentumOptimizer", "Optimizer", "RMSPropOptimizer",
]  # fmt: skip


def make_slot(primary: Any, name: str, initializer: Any) -> Variable:
    """A variable that is kept beside `primary`, under its name. `initializer` may be a tensor."""
    shape = primary.shape if callable(initializer) else None
    is_resource = hasattr(primary, "handle") if isinstance(primary, Variable) else None
    with primary.graph.control_dependencies(None), variable_scope(None, f"{primary.op.name}/{name}", [primary]):
        return get_variable(
            "", shape, primary.dtype.base_dtype, initializer, lambda _: None, False, use_resource=is_resource
        )


class Optimizer:
    """Turns a loss into an op that updates variables. A subclass gives `_apply_dense` and `_create_slots`."""

    GATE_NONE, GATE_OP, GATE_GRAPH = range(3)

    def __init__(self, use_locking: bool, name: str) -> None:
        self._use_locking, self._name = use_locking, name
        self._slots: dict[str, dict[Variable, Variable]] = {}

    def get_name(self) -> str:
        """The name that its ops and slots get."""
        return self._name

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Operation:
        """`compute_gradients`, then `apply_gradients`."""
        pairs = self.compute_gradients(loss, var_list, gate_gradients, grad_loss=grad_loss)
        return self.apply_gradients(pairs, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Variable]]:
        """(gradient, variable) pairs. `gate_gradients` says which wait for each other: one op's, all, or none."""
        if gate_gradients not in range(3):
            raise ValueError(f"gate_gradients must be GATE_NONE, GATE_OP or GATE_GRAPH, not {gate_gradients!r}.")
        loss = convert_to_tensor(loss() if callable(loss) else loss)
        if not loss.dtype.is_floating:
            raise ValueError(f"The loss must be a float, but {loss.name} is {loss.dtype.name}.")
        variables = (
            loss.graph.get_collection(GraphKeys.TRAINABLE_VARIABLES) if var_list is None else nest.flatten(var_list)
        )
        if not variables:
            raise ValueError("No variables to optimize.")
        grads = gradients(loss, variables, grad_loss, gate_gradients=gate_gradients == self.GATE_OP)
        return list(zip(control.tuple(grads) if gate_gradients == self.GATE_GRAPH else grads, variables, strict=True))

    def apply_gradients(
        self, grads_and_vars: Iterable[tuple[Any, Variable]], global_step: Any = None, name: str | None = None
    ) -> Operation:
        """An op that updates each variable, in no fixed order, and then adds 1 to `global_step`."""
        given = list(grads_and_vars)
        pairs = [(grad, variable) for grad, variable in given if grad is not None]
        if not pairs:
            raise ValueError(f"No gradients provided for any variable: {[variable.name for _, variable in given]}.")
        graph = pairs[0][1].graph
        with graph.as_default():
            with graph.control_dependencies(None):
                self._create_slots([variable for _, variable in pairs])
            with name_scope(name, self._name) as scope:
                self._prepare()
                done = self._finish([self._update(*pair) for pair in pairs], scope if global_step is None else "update")
                if global_step is not None:
                    with graph.control_dependencies([done]):
                        done = updates.assign_add(global_step, 1, name=scope).op
        graph.add_to_collection(GraphKeys.TRAIN_OP, done)
        return done

    def _update(self, grad: Any, variable: Variable) -> Any:
        with name_scope("update_" + variable.op.name):
            if isinstance(grad, IndexedSlices):
                done = self._apply_sparse_duplicate_indices(grad, variable)
            else:
                done = self._apply_dense(convert_to_tensor(grad), variable)
            if variable.constraint is None:
                return done
            with variable.graph.control_dependencies([done]):
                return variable.assign(variable.constraint(variable))

    def get_slot(self, var: Variable, name: str) -> Any:
        """The variable of that name that is kept for `var`, or None."""
        return self._slots.get(name, {}).get(var)

    def get_slot_names(self) -> list[str]:
        """The names that `get_slot` takes."""
        return sorted(self._slots)

    def variables(self) -> list[Variable]:
        """Its own variables in the default graph, by name."""
        own = [*self._counters(), *(slot for slots in self._slots.values() for slot in slots.values())]
        return sorted((each for each in own if each.graph is get_default_graph()), key=lambda each: each.name)

    def _counters(self) -> Sequence[Variable]:
        return ()

    def _zeros_slot(self, var: Variable, slot_name: str, op_name: str, start: float = 0) -> Variable:
        slots = self._slots.setdefault(slot_name, {})
        if var not in slots:
            slots[var] = make_slot(var, op_name, constant_initializer(start) if start else zeros_initializer())
        return slots[var]

    def _create_slots(self, var_list: list[Variable]) -> None:
        pass

    def _prepare(self) -> None:
        pass

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        raise NotImplementedError

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        raise NotImplementedError

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        rows, places = unique(grad.indices)
        summed = unsorted_segment_sum(grad.values, places, filling.shape(rows)[0])
        return self._apply_sparse(IndexedSlices(summed, rows, grad.dense_shape), var)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Operation:
        return control.group(*update_ops, name=name_scope)


class _Fused(Optimizer):
    """An optimizer whose update is one op. The op's record names its inputs."""

    def __init__(
        self,
        use_locking: bool,
        name: str,
        kind: str,
        starts: Mapping[str, float],
        attrs: Attrs | None = None,
        **rates: Any,
    ) -> None:
        super().__init__(use_locking, name)
        self._kind, self._starts, self._attrs, self._rates = kind, starts, attrs or {}, rates
        self._lr = self._learning_rate = rates["lr"]  # scripts print these

    def _create_slots(self, var_list: list[Variable]) -> None:
        for variable in var_list:
            for slot, start in sorted(self._starts.items(), key=lambda pair: not pair[1]):
                self._zeros_slot(variable, slot, self._name, start)

    def _prepare(self) -> None:
        self._tensors: dict[str, Any] = {
            key: convert_to_tensor(rate() if callable(rate) else rate, name="learning_rate" if key == "lr" else key)
            for key, rate in self._rates.items()
        }
        self._lr_t = self._learning_rate_tensor = self._tensors["lr"]

    def _rate(self, name: str, variable: Variable) -> Tensor:
        return math.cast(self._tensors[name], variable.dtype)

    def _apply(self, prefix: str, variable: Variable, **given: Tensor) -> Operation:
        op_type = "Resource" * hasattr(variable, "handle") + prefix + self._kind
        written = [each._state for each in (variable, *(self.get_slot(variable, slot) for slot in self._starts))]
        names = [argument.name for argument in RECORDS[op_type].inputs[len(written) :]]
        others = [given[name] if name in given else self._rate(name, variable) for name in names]
        return apply_op(op_type, written + others, use_locking=self._use_locking, **self._attrs)

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        return self._apply("Apply", var, grad=grad)

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        return self._apply("SparseApply", var, grad=grad.values, indices=grad.indices)


class GradientDescentOptimizer(_Fused):
    """Steps against the gradient."""

    def __init__(self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent") -> None:
        super().__init__(use_locking, name, "GradientDescent", {}, lr=learning_rate)

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        return updates.scatter_sub(var, grad.indices, grad.values * self._rate("lr", var), self._use_locking)


class MomentumOptimizer(_Fused):
    """Steps against a decaying sum of the gradients."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        attrs = {"use_nesterov": use_nesterov}
        super().__init__(use_locking, name, "Momentum", {"momentum": 0}, attrs, lr=learning_rate, momentum=momentum)


class AdagradOptimizer(_Fused):
    """Divides each step by the root of all squared gradients so far."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        super().__init__(use_locking, name, "Adagrad", {"accumulator": initial_accumulator_value}, lr=learning_rate)


class AdadeltaOptimizer(_Fused):
    """Scales each step by the ratio of recent steps to recent gradients."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        starts = {"accum": 0, "accum_update": 0}
        super().__init__(use_locking, name, "Adadelta", starts, lr=learning_rate, rho=rho, epsilon=epsilon)


class RMSPropOptimizer(_Fused):
    """Divides each step by the root of the recent mean squared gradient."""

    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        kind, starts = "Centered" * centered + "RMSProp", ({"mg": 0} if centered else {}) | {"rms": 1, "momentum": 0}
        super().__init__(
            use_locking, name, kind, starts, lr=learning_rate, rho=decay, momentum=momentum, epsilon=epsilon
        )


class FtrlOptimizer(_Fused):
    """Follows the regularized leader."""

    @also_takes(accum_name=None, linear_name=None, l2_shrinkage_regularization_strength=0.0)
    def __init__(
        self,
        learning_rate: Any,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        use_locking: bool = False,
        name: str = "Ftrl",
    ) -> None:
        rates: dict[str, Any] = {
            "l1": l1_regularization_strength,
            "l2": l2_regularization_strength,
            "lr_power": learning_rate_power,
        }
        super().__init__(
            use_locking, name, "Ftrl", {"accum": initial_accumulator_value, "linear": 0}, lr=learning_rate, **rates
        )


class AdamOptimizer(_Fused):
    """Steps by the recent mean of the gradient over its recent root mean square."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(
            use_locking, name, "Adam", {"m": 0, "v": 0}, lr=learning_rate, beta1=beta1, beta2=beta2, epsilon=epsilon
        )
        self._powers: dict[Graph, list[Variable]] = {}

    def _counters(self) -> Sequence[Variable]:
        return self._powers.get(get_default_graph(), ())

    def _create_slots(self, var_list: list[Variable]) -> None:
        if not self._counters():
            is_resource = hasattr(min(var_list, key=lambda each: each.name), "handle")
            self._powers[get_default_graph()] = [
                Variable(self._rates[beta], False, name=f"{beta}_power", use_resource=is_resource)
                for beta in ("beta1", "beta2")
            ]
        super()._create_slots(var_list)

    def _prepare(self) -> None:
        super()._prepare()
        self._tensors.update(zip(("beta1_power", "beta2_power"), self._counters(), strict=True))

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        """Every row decays, so this is several ops and no cheaper than a whole update."""
        moments = []
        for slot, beta, values in (("m", "beta1", grad.values), ("v", "beta2", grad.values * grad.values)):
            moment, decay = self.get_slot(var, slot), self._rate(beta, var)
            with var.graph.control_dependencies(
                [updates.assign(moment, moment * decay, use_locking=self._use_locking)]
            ):
                moments.append(updates.scatter_add(moment, grad.indices, values * (1 - decay), self._use_locking))
        size = (
            self._rate("lr", var) * math.sqrt(1 - self._rate("beta2_power", var)) / (1 - self._rate("beta1_power", var))
        )
        step = size * moments[0] / (math.sqrt(moments[1]) + self._rate("epsilon", var))
        return control.group(updates.assign_sub(var, step, self._use_locking), *moments)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Operation:
        with get_default_graph().control_dependencies(update_ops):
            pairs = zip(self._counters(), ("beta1", "beta2"), strict=True)
            decayed = [power.assign(power * self._tensors[beta], self._use_locking) for power, beta in pairs]
        return control.group(*update_ops, *decayed, name=name_scope)
