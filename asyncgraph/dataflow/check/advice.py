"""Says a fix in terms of the user's source: people edit lines, and wrapping an op that exists does nothing."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from ...core.race import Edit
from ...core.sites import chain_of
from ...core.source import Statement
from ...core.text import listing
from ..analysis.flow import Frame, Node
from ..graph.ops import Operation, Transient
from ..graph.records import Kind
from .edges import Edge, written_first
from .hazards import Hazards, Pair, is_initializer
from .sequence import sequence
from .source import Source, module_name, statements_of

_SHOWN, _MOST_NAMES = 4, 12
_WHEN_APPLIED = ("global_step", "name")  # the arguments of minimize that go to apply_gradients


class Advice(NamedTuple):
    text: str
    edits: tuple[Edit, ...] = ()  # that carry it out, where they can be worked out
    is_alternative: bool = False  # it gives the other order


def optimizer_of(op: Operation) -> Hashable:
    """Tells apart the calls that made a graph's optimizer ops."""
    return chain_of(op.site) if op.site else op.name.partition("/")[0]


class Adviser:
    def __init__(self, hazards: Hazards, needed_by: Mapping[Node, int]) -> None:
        self._hazards = hazards
        self._needed_by = needed_by
        self._source = Source(hazards.flow.graph)

    def advise(
        self, pairs: Sequence[Pair], edges: Sequence[Edge], loops: Sequence[Frame], unsolved: Sequence[Pair]
    ) -> list[Advice]:
        ops = [(source.operation, target.operation) for source, target in edges]
        if len(steps := self._optimizers_in(pairs)) > 1:
            advice = _for_optimizers(steps, any(pair.first.writes and pair.second.writes for pair in pairs))
        elif ops and all(type(op) is Transient for op in ops[0]):
            advice = self._for_calls(ops)
        else:
            advice = self._for_edges(ops)
            if len(advice) == 1 and advice[0].edits:
                advice = [
                    advice[0]._replace(text=f"{advice[0].text}\n{_meaning(pairs[0])}"),
                    *self._other_way(pairs, ops),
                ]
        for loop in loops:
            site = loop.enters[0].operation.site
            advice.append(
                Advice(f"Pass parallel_iterations=1 to the while_loop {f'at {site}' if site else repr(loop.name)}.")
            )
        advice += map(Advice, dict.fromkeys(self._for_unsolved(unsolved)))
        accesses = [access for pair in pairs for access in pair[:2]]
        if (
            any(a.step.operation.record.is_optimizer for a in accesses)
            and len({self._needed_by[a.step] for a in accesses}) > 1
        ):
            advice.append(
                Advice(
                    "Or split the run in two, with the train op in a call of its own: the second call sees "
                    "what the first wrote."
                )
            )
        return advice + list(map(Advice, _side_effects(self._hazards, self._needed_by, edges)))

    def _optimizers_in(self, pairs: Sequence[Pair]) -> list[Operation]:
        """One update of each optimizer that writes in the race, or works from what is read in it."""
        nodes = {access.step for pair in pairs for access in pair[:2]}
        if not any(node.operation.record.is_optimizer for node in nodes):
            return []
        following = sorted(self._hazards.flow.downstream(nodes), key=lambda node: node.index)
        return list(
            {optimizer_of(n.operation): n.operation for n in following if n.operation.record.is_optimizer}.values()
        )

    def _name(self, op: Operation, at: Statement | None) -> str:
        """An expression for the op that works at that statement, whatever has been rebound."""
        held = at and self._source.holder(op, at)
        return held[1] if held else f"{module_name(op)}get_default_graph().get_operation_by_name({op.name!r})"

    def _for_edges(self, edges: Sequence[tuple[Operation, Operation]]) -> list[Advice]:
        texts = []
        by_statement: dict[Statement, dict[Operation, None]] = {}
        for source, target in edges:
            module = module_name(target)
            if is_initializer(source):
                texts.append(
                    f"The run also initializes {_variable(source.inputs[0].op)}. In an initial value, use its "
                    "initialized_value(); "
                    "otherwise run its initializer in an earlier call."
                )
            elif _is_shared_read(target):
                texts.append(self._read_again(target.inputs[0].op, source))
            elif _is_shared_read(source):
                texts.append(
                    f"Take `before = variable.read_value()` from {_variable(source.inputs[0].op)} and use "
                    "that in its place; "
                    f"then create {_where(target)} under `with {module}control_dependencies([before]):`."
                )
            elif (statement := self._source.wrappable(target, source)) is not None:
                by_statement.setdefault(statement, {})[source] = None
            elif target.site is None:
                texts.append(
                    f"Create op {target.name!r} under `with {module}control_dependencies([...]):`, with op "
                    f"{source.name!r} in the list."
                )
            elif (
                source.site == target.site
                and "/" in source.name
                and source.name.split("/")[0] == target.name.split("/")[0]
            ):
                texts.append(
                    f"One call, at {target.site}, makes both ops, so no block can go between them. Fetch what needs "
                    f"{source.name!r} and what needs {target.name!r} in separate run calls, or use only one of its "
                    "results: a metric's update op gives the new value too."
                )
            else:
                texts.append(
                    f"{target.site} makes both ops, or runs more than once. Give the earlier one a statement "
                    "and a name, "
                    f"and create the later one, with its operands, under it:\n"
                    f"    earlier = ...  # up to op {source.name!r}\n"
                    f"    with {module}control_dependencies([earlier]):\n"
                    f"        later = ...  # from op {target.name!r} on"
                )
        advice = [self._wrapping(statement, list(sources)) for statement, sources in by_statement.items()]
        texts = list({re.sub(r"op '[^']*'", "", text): text for text in reversed(texts)}.values())[::-1]
        advice += map(Advice, texts)
        if len(advice) > _SHOWN + 1:
            rest = advice[_SHOWN:]
            advice[_SHOWN:] = [
                Advice(f"Likewise in {len(rest)} more places.", tuple(edit for each in rest for edit in each.edits))
            ]
        return advice

    def _wrapping(self, statement: Statement, sources: list[Operation]) -> Advice:
        names = list(dict.fromkeys(self._name(source, statement) for source in sources))
        block = _under(module_name(sources[0]), names, statement.text)
        shown = (
            block
            if len(names) <= _MOST_NAMES
            else _under(module_name(sources[0]), [f"...  # {len(names)} ops, listed by --json\n"], statement.text)
        )
        return Advice(
            f"Replace the statement at {statement.site} with:\n{textwrap.indent(shown, '    ')}",
            (statement.replaced_by(block),),
        )

    def _other_way(self, pairs: Sequence[Pair], edges: Sequence[tuple[Operation, Operation]]) -> list[Advice]:
        """Move the earlier statement below the later one, if nothing between them needs it and that ends the race."""
        (source, target), flow = edges[0], self._hazards.flow
        earlier, later = self._source.holder(source), self._source.holder(target)
        if earlier is None or later is None:
            return []
        (moved, _), (anchor, name) = earlier, later
        between = range(moved.lines.stop, anchor.lines.stop)
        used = {node.id for node in ast.walk(moved.node) if isinstance(node, ast.Name)}
        if (
            moved.parent is not anchor.parent
            or not between
            or not moved.stands_alone
            or moved.uses(moved.target or "", between, ast.Load)
        ):
            return []
        if any(moved.uses(each, between, ast.Store) for each in used):
            return []
        made = [flow.last_of[op] for op in self._source.ops_of(anchor) if op in flow.last_of]
        first = [
            node
            for node in (made if name.startswith("*") else made[-1:])
            if node.frame is flow.root and not self._hazards.conflicts.conditions.of(node)
        ]
        extra = {
            flow.first_of(op): first
            for op in self._source.ops_of(moved)
            if op in flow.last_of and flow.last_of[op].frame is flow.root
        }
        order, resources = (
            sequence(self._hazards.conflicts.accesses, written_first, extra),
            {pair.first.resource.name for pair in pairs},
        )
        if order is None or any(
            pair.first.resource.name in resources for pair in self._hazards.pairs(order.order, extra)
        ):
            return []
        block = _under(module_name(source), [name], moved.text)
        edits = moved.replaced_by(""), anchor.replaced_by(f"{anchor.text}\n{block}")
        text = (
            f"For the other order, move the statement at {moved.site} below the one at line {anchor.site.line}, "
            f"as:\n{textwrap.indent(block, '    ')}"
        )
        return [Advice(f"{text}\n{_meaning(pairs[0], is_reversed=True)}", edits, is_alternative=True)]

    def _for_calls(self, edges: Sequence[tuple[Operation, Operation]]) -> list[Advice]:
        advice = []
        for source, target in edges[:_SHOWN]:
            later = self._source.holder(target)
            earlier = later and self._source.holder(source, later[0])
            if later is None or earlier is None or "*" in later[1] or not later[0].stands_alone:
                advice.append(
                    Advice(
                        f"Say which call goes first, as in `second.after(first)`, for {source.name!r} and "
                        f"{target.name!r} ({target.site})."
                    )
                )
                continue
            for first, then, is_other in [(earlier[1], later[1], False)] + (
                [(later[1], earlier[1], True)] if len(edges) == 1 and "*" not in earlier[1] else []
            ):
                line = f"{then}.after({first})"
                text = (
                    f"{'For the other order, add' if is_other else 'Add'} this below the statement at "
                    f"{later[0].site}:\n    {line}"
                )
                advice.append(Advice(text, (later[0].replaced_by(f"{later[0].text}\n{line}"),), is_other))
        return [
            *advice,
            Advice(
                "If their order does not matter, declare commutes=True; if they use different keys, name "
                "those in writes=."
            ),
        ]

    def _for_unsolved(self, pairs: Sequence[Pair]) -> Iterator[str]:
        for pair in pairs[:_SHOWN]:
            first, second = pair.first.step, pair.second.step
            if pair.first.resource.kind is Kind.BUFFER and not (first.is_op and second.is_op):
                writer = (first if first.is_op else second).operation
                yield self._read_again(writer.inputs[0].op, writer)
            else:
                yield (
                    f"No control edge can order {_where(first.operation)} and {_where(second.operation)}. "
                    "Split the run in two, or use a copy taken before the write, such as `variable.read_value() * 1`."
                )

    def _read_again(self, variable: Operation, writer: Operation) -> str:
        held, name = self._source.holder(writer), self._source.variable_name(variable)
        source = (
            f"{name}.initializer" if name and is_initializer(writer) else held[1] if held else self._name(writer, None)
        )
        block = _under(module_name(writer), [source], f"value = {name or '<the variable>'}.read_value()")
        return (
            f"The own read of {_variable(variable)} was made with it, so no block can order it. "
            f"Use a new read in its place:\n{textwrap.indent(block, '    ')}"
        )


def _under(module: str, names: Sequence[str], body: str) -> str:
    listed = names[0][1:] if len(names) == 1 and names[0].startswith("*") else f"[{', '.join(names)}]"
    return f"with {module}control_dependencies({listed}):\n{textwrap.indent(body, '    ')}"


def _meaning(pair: Pair, is_reversed: bool = False) -> str:
    first, second = sorted(pair[:2], key=lambda access: access.step.index, reverse=is_reversed)
    name, later = repr(first.resource.name), second.step.operation.name
    if not first.writes:
        return f"Then {first.step.operation.name!r} sees {name} from before the write."
    return f"Then {later!r} {'writes last to' if second.writes else 'sees the new'} {name}."


def _for_optimizers(updates: Sequence[Operation], share_variables: bool) -> list[Advice]:
    """Wrapping one minimize() would leave its forward pass on the old weights, and its gradients on the new."""
    module, statements = module_name(updates[0]), [next(iter(statements_of(op)), None) for op in updates]
    calls = [_minimize(each) for each in statements if each is not None]
    lead = (
        "The writes are hidden in minimize(). Compute all gradients first, so that each optimizer sees the old weights"
    )
    known = [each for each in dict.fromkeys(statements) if each is not None]
    is_plain = len(known) == len(updates) and all(calls) and all(each.parent is known[0].parent for each in known)
    if not is_plain or any(
        each.uses(each.target or "", range(each.lines.stop, known[-1].lines.stop), ast.Load) for each in known
    ):
        return [
            Advice(
                f"{lead}: call compute_gradients() for each, and then every apply_gradients() under "
                f"`with {module}control_dependencies(all_the_gradients):`."
                + " They also write the same variables, so create each apply under a dependency on the one before."
                * share_variables
            )
        ]
    computed, applied, lists = [], [], []
    for place, (statement, call) in enumerate(zip(known, filter(None, calls), strict=True)):
        stem = (statement.target or "").rpartition(".")[2]
        given = dict(zip(("loss", "global_step", "var_list"), call.args, strict=False)) | {
            each.arg or "": each.value for each in call.keywords
        }
        owner, arguments = (
            ast.unparse(cast("ast.Attribute", call.func).value),
            {name: ast.unparse(value) for name, value in given.items()},
        )
        optimizer, loss = f"{stem}_optimizer" if "(" in owner else owner, arguments.pop("loss")
        late, early = (
            "".join(f", {n}={v}" for n, v in arguments.items() if (n in _WHEN_APPLIED) is wanted)
            for wanted in (True, False)
        )
        computed.append(
            (f"{optimizer} = {owner}\n" if optimizer != owner else "")
            + f"{stem}_gradients = {optimizer}.compute_gradients({loss}{early})"
        )
        applied.append(f"{statement.target} = {optimizer}.apply_gradients({stem}_gradients{late})")
        if share_variables and place:
            applied[-1] = _under(module, [known[place - 1].target or ""], applied[-1])
        lists.append(f"{stem}_gradients")
    losses = [call.args[0].id for call in filter(None, calls) if call.args and isinstance(call.args[0], ast.Name)]
    waits = f"[g for g, _ in {' + '.join(lists)} if g is not None]" + (f" + [{', '.join(losses)}]" if losses else "")
    computed[-1] += "\n" + _under(module, ["*" + waits], "\n".join(applied))
    lines = listing([str(each.site.line) for each in known], 9)
    text = (
        f"{lead}. Replace the statements at lines {lines} of {str(known[0].site).rpartition(':')[0]} with:\n"
        + textwrap.indent("\n".join(computed), "    ")
    )
    return [Advice(text, tuple(each.replaced_by(new) for each, new in zip(known, computed, strict=True)))]


def _minimize(statement: Statement) -> ast.Call | None:
    call = getattr(statement.node, "value", None)
    if not (
        isinstance(call, ast.Call)
        and getattr(call.func, "attr", "") == "minimize"
        and statement.target
        and statement.stands_alone
    ):
        return None
    is_spelled_out = all(each.arg for each in call.keywords) and not any(
        isinstance(each, ast.Starred) for each in call.args
    )
    return (
        call
        if is_spelled_out and len(call.args) <= 3 and (call.args or "loss" in [each.arg for each in call.keywords])
        else None
    )


def _is_shared_read(op: Operation) -> bool:
    """The read that a variable makes when it is built; no later block can contain it."""
    variable = op.inputs[0].op.name if op.inputs else None
    return op.name in (f"{variable}/read", f"{variable}/Read/ReadVariableOp")


def _variable(op: Operation) -> str:
    return f"the variable {op.name!r}" + (f" (made at {op.site})" if op.site else "")


def _where(op: Operation) -> str:
    return f"the op{('s' if op.site else '')} of {op.site}" if op.site else f"op {op.name!r}"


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
