"""Ops and their endpoints."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from ...core.sites import Site
from . import shapes
from .dtypes import DType
from .records import RECORDS, UNKNOWN
from .shapes import Shape, TensorShape

if TYPE_CHECKING:
    from .contexts import FlowContext
    from .graph import Graph


class Operand:
    """What tensors and variables share. `builders.operators` supplies the operators."""

    __slots__ = ()
    __array_ufunc__ = None  # so that `array + tensor` reaches __radd__

    if TYPE_CHECKING:
        dtype: DType

        def __add__(self, other: Any) -> Tensor: ...
        def __neg__(self) -> Tensor: ...

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __add__
        __matmul__ = __rmatmul__ = __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __add__
        __lt__ = __le__ = __gt__ = __ge__ = __getitem__ = __add__
        __abs__ = __invert__ = __neg__

    def as_tensor(self) -> Tensor:
        """The tensor that an op made now should take as its input."""
        raise NotImplementedError

    def as_element(self) -> Tensor:
        """The tensor that stands for this in fetches, feeds and control dependencies."""
        raise NotImplementedError

    @property
    def shape(self) -> TensorShape:
        """What is known of its shape before the run."""
        return TensorShape(self.as_element().static_shape)

    def get_shape(self) -> TensorShape:
        """The same as `shape`."""
        return self.shape

    @property
    def graph(self) -> Graph:
        """The graph that it belongs to."""
        return self.as_element().op.graph

    def __iter__(self) -> Iterator[Tensor]:
        raise TypeError("A tensor has no elements until it runs. Use unstack(), or fetch it first.")


class Tensor(Operand):
    """An endpoint of an op. It holds no value; a session computes one."""

    __slots__ = ("dtype", "op", "static_shape", "value_index")
    device = ""

    def __init__(self, op: Operation, value_index: int, dtype: DType, shape: Shape) -> None:
        self.op = op
        self.value_index = value_index
        self.dtype = dtype
        self.static_shape = shape

    @property
    def name(self) -> str:
        """The op's name and the endpoint's index, such as `add:0`."""
        return f"{self.op.name}:{self.value_index}"

    def as_tensor(self) -> Tensor:
        return self

    def as_element(self) -> Tensor:
        return self

    def set_shape(self, shape: Any) -> None:
        """Add to what is known of its shape."""
        self.static_shape = shapes.merge(self.static_shape, shapes.as_shape(shape))

    def consumers(self) -> list[Operation]:
        """The ops that take it as an input."""
        return [op for op in self.graph.get_operations() if self in op.inputs]

    def eval(self, feed_dict: Mapping[Any, Any] | None = None, session: Any = None) -> Any:
        """Its value, from the default session."""
        return _session_for(self.graph, session).run(self, feed_dict)

    def assign(self, value: Any, name: str | None = None) -> Tensor:
        raise ValueError(f"{self.name} is neither a variable nor a slice of one, so it cannot be assigned.")

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{self.name} has no value until it runs, so it cannot be a Python bool. "
            "Use cond() to branch on it, or `is not None` to test whether it exists."
        )

    def __repr__(self) -> str:
        return f"<tf.Tensor '{self.name}' shape={shapes.show(self.static_shape)} dtype={self.dtype.name}>"

    def __str__(self) -> str:
        shape = "" if self.static_shape is None else f", shape={shapes.show(self.static_shape)}"
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name})'


class Wrapped:
    """Stands for a tensor in fetches, inputs and control dependencies, but has none of its members."""

    __slots__ = ("_tensor",)

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor


def unwrapped(value: Any) -> Any:
    return value._tensor if isinstance(value, Wrapped) else value


class Operation:
    """A node of a graph. It runs whole and makes all its endpoints."""

    __slots__ = ("attrs", "context", "controls", "graph", "id", "inputs", "name", "outputs", "record", "site", "type")
    device = ""

    def __init__(
        self,
        graph: Graph,
        name: str,
        op_type: str,
        inputs: tuple[Tensor, ...],
        controls: tuple[Operation, ...],
        attrs: Mapping[str, Any],
        site: Site | None,
    ) -> None:
        self.graph = graph
        self.name = name
        self.type = op_type
        self.record = RECORDS.get(op_type, UNKNOWN)
        self.inputs = inputs
        self.controls = controls
        self.attrs = attrs
        self.site = site
        self.id = 0  # its place in the order of creation
        self.outputs: list[Tensor] = []
        self.context: FlowContext | None = None  # the cond branch or loop that it was made in

    @property
    def control_inputs(self) -> list[Operation]:
        """The ops that it has control edges from."""
        return list(self.controls)

    @property
    def node_def(self) -> Any:
        """The op as a NodeDef message."""
        from .export import to_node_def

        return to_node_def(self)

    def values(self) -> tuple[Tensor, ...]:
        """Its endpoints."""
        return tuple(self.outputs)

    def all_attrs(self) -> dict[str, Any]:
        """With the defaults, and those that the inputs imply."""
        record = self.record
        implied = record.implied_attrs(self.inputs) if record.kernel else {}
        shared = {"container": "", "shared_name": ""} if record.kernel and record.creates else {}
        return {**record.attrs, **implied, **shared, **self.attrs}

    def colocation_groups(self) -> list[bytes]:
        """The variable that TensorFlow would place it with, as `loc:@name`; or else the op itself."""
        return [f"loc:@{(self._placed_with() or self).name}".encode()]

    def _placed_with(self) -> Operation | None:
        op = self
        while op.inputs and op.record.inputs and op.record.inputs[0].is_ref:
            op = op.inputs[0].op
        return self.graph.colocated.get(op, None if op is self else op)

    def get_attr(self, name: str) -> Any:
        """The value of one attr."""
        attrs = self.all_attrs()
        if name not in attrs:
            raise ValueError(f"Operation '{self.name}' has no attr named '{name}'.")
        return attrs[name]

    def run(self, feed_dict: Mapping[Any, Any] | None = None, session: Any = None) -> None:
        """Run it in the default session."""
        _session_for(self.graph, session).run(self, feed_dict)

    def describe(self) -> str:
        """Its name and type, and the line that made it."""
        text = f"op {self.name!r} ({self.type})"
        if self.site is None:
            return text
        return f"{text}, made at {self.site}" + (f": {self.site.source}" if self.site.source else "")

    def _add_control_input(self, op: Operation) -> None:
        if op not in self.controls:
            self.controls += (op,)
            self.graph.mark_rewired()

    def __repr__(self) -> str:
        return f"<tf.Operation '{self.name}' type={self.type}>"

    def __str__(self) -> str:
        return str(self.node_def)


class Transient(Operation):
    """An op that its graph does not keep alive, so that a server can make some for each request."""

    __slots__ = ("__weakref__",)


def _session_for(graph: Graph, session: Any) -> Any:
    from .defaults import get_default_session

    session = session or get_default_session()
    if session is None:
        raise ValueError("No default session. Use `with Session():`, or pass session=.")
    if session.graph is not graph:
        raise ValueError("The session's graph is not the one that holds this tensor or op.")
    return session
