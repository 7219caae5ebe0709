"""How far a value that varies would be felt: in stored state, in a fetched value, or only in a summary."""

from __future__ import annotations

from ..graph import shapes
from ..kernels import effects
from ..kernels.effects import EFFECTS, PLAIN, Kind, Role, Take
from ..runtime.accesses import Resource
from ..runtime.conflicts import Conflicts
from ..runtime.flow import WRITE_HALF, Node, Route

NOWHERE, SUMMARY, FETCH, STATE = range(4)
SEVERITIES = {SUMMARY: "summary", FETCH: "fetch", STATE: "state"}

# Ops that fail on some values of an integer input, and the first position of such inputs.
_FALLIBLE = {
    **dict.fromkeys("Div FloorDiv FloorMod Mod TruncateDiv TruncateMod Pow Gather GatherV2 GatherNd".split(), 1),
    **dict.fromkeys("ResourceGather StridedSlice Slice Reshape Tile BroadcastTo Pad PadV2 TopKV2 OneHot".split(), 1),
    **dict.fromkeys("Transpose SplitV ExpandDims ReverseV2 Sum Prod Mean Max Min ArgMax ArgMin Cumsum".split(), 1),
    **dict.fromkeys("Fill Range RandomUniform RandomUniformInt RandomStandardNormal TruncatedNormal".split(), 0),
}


class Reach:
    def __init__(self, conflicts: Conflicts) -> None:
        flow, accesses = conflicts.flow, conflicts.accesses
        self._changes = {node for node, found in accesses.by_node.items() if any(a.writes for a in found)}
        self._value = [NOWHERE] * len(flow.nodes)  # if the step's outputs vary
        self._presence = [NOWHERE] * len(flow.nodes)  # if whether it runs varies
        for node, port in filter(None, flow.results):
            if port >= 0:
                self._value[node.index], self._presence[node.index] = FETCH, STATE
        # What goes into a stack or TensorArray comes out of another op.
        containers = {
            node: local
            for node in flow.nodes
            if node.operation.type.startswith(("Stack", "TensorArray"))
            and (local := [c for c in accesses.containers(node) if c.kind is Kind.LOCAL])
        }
        while True:
            before = self._value.copy(), self._presence.copy()
            self._sweep(flow.nodes)
            self._through_containers(containers)
            if not (flow.frames or containers) or before == (self._value, self._presence):
                break

    def _sweep(self, nodes: list[Node]) -> None:
        value, presence = self._value, self._presence
        for node in reversed(nodes):
            own = presence[node.index] = max(presence[node.index], self._effect(node))
            if node.route is Route.MERGE or node.route is Route.EXIT:
                own = max(value[node.index], self._merged_presence(node))
            for position, source in enumerate(node.inputs):
                if value[source.index] < STATE:
                    value[source.index] = max(value[source.index], self.of_input(node, position))
            for source in node.inputs + node.controls if own else ():
                presence[source.index] = max(presence[source.index], own)

    def _merged_presence(self, node: Node) -> int:
        """A cond has a result on either branch, but a bare Merge of one input is there or not."""
        return self._presence[node.index] if node.route is Route.MERGE and len(node.inputs) < 2 else NOWHERE

    def _through_containers(self, containers: dict[Node, list[Resource]]) -> None:
        taken: dict[Resource, int] = {}
        for node, local in containers.items():
            for container in local if EFFECTS.get(node.operation.type, PLAIN).takes is not Take.NOTHING else ():
                taken[container] = max(taken.get(container, NOWHERE), self._value[node.index])
        for node, local in containers.items():
            if EFFECTS.get(node.operation.type, PLAIN).role(0) is Role.WRITE:
                self._value[node.index] = max(self._value[node.index], *(taken.get(c, NOWHERE) for c in local))

    def _effect(self, node: Node) -> int:
        """How far it is felt that the step runs at all."""
        op_type = node.operation.type
        if op_type in effects.PRINT_OPS or op_type in effects.SUMMARY_OPS:
            return SUMMARY
        if node in self._changes or op_type in effects.CHECKING_OPS or op_type in effects.FILE_WRITERS:
            return STATE
        return (
            STATE if op_type in _FALLIBLE and self._may_fail(node, len(node.inputs) - 1, by_running=True) else NOWHERE
        )

    def _may_fail(self, node: Node, position: int, by_running: bool = False) -> bool:
        op = node.operation
        if op.type == "PyFuncStateless" or "_calls" in op.attrs:
            return True
        if position < _FALLIBLE.get(op.type, position + 1) or not op.inputs[position].dtype.is_integer:
            return False
        return not by_running or (op.inputs[position].op.type != "Const" and self._value[node.index] < FETCH)

    def of_output(self, node: Node) -> int:
        return self._value[node.index]

    def of_input(self, node: Node, position: int) -> int:
        op, onward = node.operation, self._value[node.index]
        if not node.is_op or node.part == WRITE_HALF:
            return STATE if node.is_op else onward
        if op.type in effects.SUMMARY_OPS or (op.type == "Print" and position):
            return SUMMARY
        if op.type == "Print":
            return onward
        if op.type == "Assert" and position:
            return NOWHERE
        if node.route is Route.SWITCH and position == 1:
            return self._presence[node.index]
        if node in self._changes or op.type in effects.CHECKING_OPS or op.type in effects.FILE_WRITERS:
            return STATE
        if op.type in EFFECTS and EFFECTS[op.type].role(position) is Role.SHAPE:
            return NOWHERE if _has_fixed_shape(node, position) else onward
        return STATE if onward < FETCH and self._may_fail(node, position) else onward


def _has_fixed_shape(node: Node, position: int) -> bool:
    tensor = node.operation.inputs[position]
    if tensor.op.type == "VarHandleOp":
        return shapes.element_count(shapes.as_shape(tensor.op.attrs.get("shape"))) is not None
    return shapes.element_count(tensor.static_shape) is not None
