"""Says a fix in terms of Python: users edit lines, and wrapping an op that exists does nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from ..graph.ops import Operation
from ..graph.records import Kind
from ..graph.sites import Site
from ..program.flow import Frame, Node
from .edges import Edge
from .hazards import Hazards, Pair
from .reach import STATE

_SHOWN = 4


def advise(
    hazards: Hazards,
    needed_by: Mapping[Node, int],
    pairs: Sequence[Pair],
    edges: Sequence[Edge],
    loops: Sequence[Frame],
    unsolved: Sequence[Pair],
) -> list[str]:
    accesses = [access for pair in pairs for access in pair[:2]]
    optimizers = {a.node.operation.site or needed_by[a.node] for a in accesses if a.node.operation.record.is_optimizer}
    owners = {needed_by[access.node] for access in accesses}
    advice = []
    if optimizers and len(owners) > 1 and any(pair.severity == STATE for pair in pairs):
        advice += _for_optimizers(pairs)
    else:
        advice += _for_edges(edges)
    for loop in loops:
        site = loop.enters[0].operation.site
        advice.append(f"Pass parallel_iterations=1 to the while_loop {f'at {site}' if site else repr(loop.name)}.")
    advice += dict.fromkeys(_for_unsolved(unsolved))
    if optimizers and len(owners) > 1:
        advice.append("Or split the run in two: fetch the train op in a session.run call of its own.")
    advice += _side_effects(hazards, needed_by, edges)
    return advice


def _for_optimizers(pairs: Sequence[Pair]) -> list[str]:
    advice = [
        "The writes are hidden in minimize(). Compute all gradients first, then create the updates under them:\n"
        "    first = optimizer_1.compute_gradients(loss_1, var_list=...)\n"
        "    second = optimizer_2.compute_gradients(loss_2, var_list=...)\n"
        "    with tf.control_dependencies([gradient for gradient, _ in first + second]):\n"
        "        train_1 = optimizer_1.apply_gradients(first)\n"
        "        train_2 = optimizer_2.apply_gradients(second)\n"
        "Any other op that reads these variables belongs in that list too."
    ]
    if any(pair.first.writes and pair.second.writes for pair in pairs):
        advice.append(
            "Both sides also write the same variables. Give each train op an optimizer of its own, "
            "or create the second under `with tf.control_dependencies([train_1]):`."
        )
    elif any(not access.node.operation.record.is_optimizer for pair in pairs for access in pair[:2] if access.writes):
        advice.append("Create the other write under `with tf.control_dependencies([train_1]):`.")
    return advice


def _is_shared_read(op: Operation) -> bool:
    """The read that a variable makes when it is built; no later block can contain it."""
    variable = op.inputs[0].op.name if op.inputs else None
    return op.name in (f"{variable}/read", f"{variable}/Read/ReadVariableOp")


def _for_edges(edges: Sequence[Edge]) -> list[str]:
    advice = []
    by_line: dict[Site | Operation, tuple[Operation, dict[str, Operation]]] = {}
    for source, target in ((source.operation, target.operation) for source, target in edges):
        if _is_shared_read(target):
            advice.append(_read_value_advice(target.inputs[0].op, source))
        elif _is_shared_read(source):
            variable = _python_name(source.inputs[0].op)
            advice.append(
                f"Take `before = {variable}.read_value()` and use that in place of `{variable}`; "
                f"then create {_where(target)} under `with tf.control_dependencies([before]):`."
            )
        elif source.site is not None and source.site == target.site:
            advice.append(
                f"{source.site} makes both ops, or runs more than once. Give the earlier one a name, "
                f"and create the later one, with its operands, under it:\n"
                f"    earlier = ...  # up to op {source.name!r}\n"
                f"    with tf.control_dependencies([earlier]):\n"
                f"        later = ...  # from op {target.name!r} on"
            )
        else:
            by_line.setdefault(target.site or target, (target, {}))[1][_python_name(source)] = source
    for target, sources in by_line.values():
        names = ", ".join([*sources][:_SHOWN] + ["..."] * (len(sources) > _SHOWN))
        made = target.site.source if target.site else f"...  # op {target.name!r}"
        advice.append(
            f"Create {_where(target)} inside the block:\n    with tf.control_dependencies([{names}]):\n        {made}"
        )
    advice = list({re.sub(r"op '[^']*'", "", text): text for text in reversed(advice)}.values())[::-1]
    if len(advice) > _SHOWN:
        advice[_SHOWN:] = [f"Likewise in {len(advice) - _SHOWN} more places."]
    return advice


def _for_unsolved(pairs: Sequence[Pair]) -> Iterator[str]:
    for pair in pairs[:_SHOWN]:
        first, second = pair.first.node, pair.second.node
        if pair.first.resource.kind is Kind.BUFFER and not (first.is_op and second.is_op):
            writer = (first if first.is_op else second).operation
            yield _read_value_advice(writer.inputs[0].op, writer)
        else:
            yield (
                f"No control edge can order {_where(first.operation)} and {_where(second.operation)}. "
                "Split the run in two, or use a copy taken before the write, such as `variable.read_value() * 1`."
            )


def _read_value_advice(variable: Operation, writer: Operation) -> str:
    name = _python_name(variable)
    return (
        f"The variable's own read was made with it, so no block can order it. Use a new read in place of `{name}`:\n"
        f"    with tf.control_dependencies([{_python_name(writer)}]):\n"
        f"        value = {name}.read_value()"
    )


def _python_name(op: Operation) -> str:
    if op.inputs and op.name == op.inputs[0].op.name + "/Assign":
        return _python_name(op.inputs[0].op) + ".initializer"
    assigned = re.match(r"([\w.]+(?:\[[^\]=]*\])?)\s*=(?!=)", op.site.source) if op.site else None
    return assigned[1] if assigned else f"<op {op.name!r}{f' of {op.site}' if op.site else ''}>"


def _where(op: Operation) -> str:
    return f"the op{'s' * bool(op.site)} of {op.site}" if op.site else f"op {op.name!r}"


def _side_effects(hazards: Hazards, needed_by: Mapping[Node, int], edges: Sequence[Edge]) -> list[str]:
    """Warn when a fetch, run alone, would now drag in a write that it did not need."""
    by_node = hazards.conflicts.accesses.by_node
    seen: set[Node] = set()
    for source, target in edges:
        newly = needed_by[target] & ~needed_by[source]
        stack = [source] if newly else []
        while stack:
            node = stack.pop()
            if node in seen or not newly & ~needed_by[node]:
                continue
            seen.add(node)
            if any(access.writes for access in by_node.get(node, ())):
                fetch = hazards.flow.fetches[(newly & ~needed_by[node]).bit_length() - 1]
                return [
                    f"With these edges, fetching {fetch.name!r} alone will also run the write {node.operation.name!r}."
                ]
            stack += node.inputs + node.controls
    return []
