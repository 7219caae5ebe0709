"""`programs()`: random small graphs with state, as Python source."""

from __future__ import annotations

import dataclasses
import linecache
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from hypothesis import strategies

from ..compat.v1.initial_values import global_variables_initializer
from ..dataflow.graph.graph import Graph
from ..dataflow.session import Session

T = TypeVar("T")
_FILE = "<asyncgraph program>"
_HELPERS = {
    "done(": "def done(op):\n    with tf.control_dependencies([op]):\n        return tf.constant(0)\n",
    "later(": """@tf.op(tf.int32, pure=True)
async def later(value):
    for _ in range(random.SystemRandom().randrange(4)):
        await anyio.sleep(0)
    return value
""",
}
_MAIN = """

if __name__ == "__main__":
    fetches = build()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        print(session.run(fetches, FEEDS))
"""


@dataclasses.dataclass(frozen=True, repr=False)
class Program:
    """It prints as a script that runs."""

    source: str
    feeds: Mapping[str, int] = dataclasses.field(default_factory=dict, hash=False)  # for its run, by tensor name

    def build(self) -> list[Any]:
        """Add its ops to the default graph, and return its fetches."""
        linecache.cache[_FILE] = len(self.source), None, self.source.splitlines(keepends=True), _FILE
        names: dict[str, Any] = {"__name__": "program"}
        exec(compile(self.source, _FILE, "exec"), names)
        return list(names["build"]())

    def start(self, **options: Any) -> tuple[Session, list[Any]]:
        """Build it in a new graph; return a session with the variables initialized, and the fetches."""
        with Graph().as_default():
            fetches = self.build()
            session = Session(**options)
            session.run(global_variables_initializer())
        return session, fetches

    def __repr__(self) -> str:
        return self.source

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f'Program("""\\\n{self.source}"""{f", {self.feeds}" if self.feeds else ""})')


@dataclasses.dataclass
class _Writer:
    draw: strategies.DrawFn
    unlocked: bool
    race_free: bool
    lines: list[str] = dataclasses.field(default_factory=list)
    variables: list[str] = dataclasses.field(default_factory=list)
    tensors: list[str] = dataclasses.field(default_factory=list)
    queued: int = 0
    feeds: dict[str, int] = dataclasses.field(default_factory=dict)

    def choose(self, options: Sequence[T]) -> T:
        return options[self.draw(strategies.integers(0, len(options) - 1))]

    def chance(self, one_in: int) -> bool:
        return self.draw(strategies.integers(1, one_in)) == one_in

    def number(self) -> str:
        return str(self.draw(strategies.integers(1, 9)))

    def operand(self) -> str:
        return self.choose(self.variables + self.tensors)

    def value(self) -> str:
        return self.choose([self.number, self.operand])()

    def write(self, value: str | None = None) -> str:
        lock = ", use_locking=True"
        calls = [
            ("assign", ""),
            ("assign_add", lock),
            ("assign_sub", lock),
            *([("assign_add", "")] if self.unlocked else []),
        ]
        name, option = self.choose(calls)
        return f"tf.{name}({self.choose(self.variables)}, {value or self.value()}{option})"

    def arithmetic(self) -> str:
        return f"{self.operand()} {self.choose('+-*')} {self.value()}"

    def alias(self) -> str:
        return self.choose(["tf.identity({})", "tf.reshape({}, [])"]).format(self.operand())

    def fed(self) -> str:
        """A write of a placeholder, or of a constant that is fed another value."""
        name = f"given{len(self.feeds)}"
        made = self.choose(["placeholder(tf.int32, (), ", "constant(1, "])
        self.lines.insert(0, f'{name} = tf.{made}name="{name}")')
        self.feeds[name + ":0"] = int(self.number())
        return self.write(name)

    def awaited(self) -> str:
        return self.choose([lambda value: value, self.write])(f"later({self.operand()})")

    def fallible(self) -> str:
        forms = ["60 // ({} - {})", "tf.gather([5, 6, 7], {} - {})", "tf.size(tf.linspace(0.0, 1.0, {} - {}))"]
        return self.choose(forms).format(self.operand(), self.number())

    def branch(self) -> str:
        forms: list[Callable[[], str]] = [self.arithmetic, lambda: self.write() + " * 1"]
        return self.choose(forms if self.race_free else [*forms, self.write, self.alias])()

    def cond(self) -> str:
        predicate = f"{self.operand()} > {self.number()}"
        if not self.race_free and self.chance(4):
            predicate = "flag"
            if not any(line.startswith("flag") for line in self.lines):
                self.lines.insert(0, f"flag = tf.constant({self.choose([True, False])})")
        return f"tf.cond({predicate}, lambda: {self.branch()}, lambda: {self.branch()})"

    def loop(self) -> str:
        """Two iterations, which carry a value that the body's own write may or may not wait for."""
        bodies: list[Callable[[], str]] = [lambda: self.write("x") + " * 1", lambda: f"x + {self.operand()}"]
        body = self.choose(bodies if self.race_free else [*bodies, lambda: self.write("i + 1") + " * 1"])()
        width = 1 if self.race_free else self.choose([1, 2])
        return (
            f"tf.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, {body}), [0, 1], parallel_iterations={width})[1]"
        )

    def queue_op(self) -> str:
        if not any(line.startswith("queue") for line in self.lines):
            self.lines.insert(
                0, f"queue = tf.FIFOQueue({9 if self.race_free else self.choose([2, 1])}, tf.int32, shapes=[()])"
            )
        moves = (
            ["enqueue", "size"]
            + (["dequeue"] if self.queued > 0 else [])
            + (["dequeue_many"] if self.queued > 1 else [])
        )
        move = self.choose(moves if self.race_free else [*moves, "enqueue", "dequeue", "enqueue_many", "close"])
        self.queued += {"enqueue": 1, "enqueue_many": 2, "dequeue": -1, "dequeue_many": -2}.get(move, 0)
        if move == "enqueue":
            return f"done(queue.enqueue({self.value()}{' * 1' * self.race_free}))"
        if move == "enqueue_many":
            return f"done(queue.enqueue_many([[{self.number()}, {self.number()}]]))"
        return {"dequeue_many": "tf.reduce_sum(queue.dequeue_many(2) * [1, 10])", "close": "done(queue.close())"}.get(
            move, f"queue.{move}()"
        )

    def statement(self, expression: str) -> None:
        name, earlier = f"t{len(self.tensors)}", self.tensors[-1:]
        if self.race_free:  # each waits for the last, and keeps a copy rather than an alias
            expression = f"({expression}) * 1"
        elif self.tensors:
            earlier = [self.choose(self.tensors)] if self.chance(3) else []
        block = [f"with tf.control_dependencies([{earlier[0]}]):"] if earlier else []
        self.lines += [*block, f"{'    ' * len(block)}{name} = {expression}"]
        self.tensors.append(name)

    def source(self, fetches: list[str]) -> str:
        body = textwrap.indent("\n".join([*self.lines, f"return [{', '.join(fetches)}]"]), "    ")
        imports = ("import random\n\nimport anyio\n\n" if "later(" in body else "") + "import asyncgraph as tf\n"
        helpers = [text for call, text in _HELPERS.items() if call in body]
        parts = "\n\n".join([imports, *helpers, f"def build():\n{body}\n"])
        return parts + _MAIN.replace(", FEEDS", (f", {self.feeds}" if self.feeds else ""))


@strategies.composite
def programs(
    draw: strategies.DrawFn,
    *,
    conds: bool = True,
    queues: bool = False,
    loops: bool = False,
    ref_variables: bool = True,
    resource_variables: bool = True,
    unlocked: bool = True,
    race_free: bool = False,
    max_statements: int = 4,
    feeds: bool = False,
    async_ops: bool = False,
    failures: bool = False,
) -> Program:
    """Programs over a few integer variables. With `race_free`, each has one outcome by construction.

    With `feeds`, run one with its `feeds`. `async_ops` take a random number of turns. `failures` adds arithmetic that
    some values make fail.
    """
    kinds = [""] * ref_variables + [", use_resource=True"] * resource_variables
    if not kinds or max_statements < 1:
        raise ValueError("A program needs one kind of variable and one statement at least.")
    writer = _Writer(draw, unlocked, race_free)
    for index in range(draw(strategies.integers(1, 2))):
        writer.variables.append(f"v{index}")
        writer.lines.append(f"v{index} = tf.Variable({writer.number()}{writer.choose(kinds)})")
    forms = [writer.write, writer.arithmetic, writer.write, writer.alias]
    forms += [writer.cond] * conds + [writer.loop] * loops + [writer.queue_op] * 3 * queues
    forms += [writer.fed] * 2 * feeds + [writer.awaited] * async_ops + [writer.fallible] * failures
    for _ in range(draw(strategies.integers(min(2, max_statements), max_statements))):
        writer.statement(writer.choose(forms)())
    fetches = [name for name in writer.tensors[:-1] if not writer.chance(5)] + writer.tensors[-1:]
    fetches += [name for name in writer.variables if not race_free and writer.chance(4)]
    return Program(writer.source(fetches), writer.feeds)
