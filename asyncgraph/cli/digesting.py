"""Reduces what one seed of a sweep computed to a digest, by which seeds are grouped."""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..check.races import RaceReport
from ..engine.request import Request
from ..engine.trace import Trace
from ..graph.equality import stable_digest
from ..graph.records import Kind
from ..graph.sites import Site, caller_site
from ..ops.cells import state_name
from ..program.accesses import Accesses
from ..program.flow import Flow
from ..search.exploration import state_facts
from ..session import Session
from ..text import show_value
from .run import Runner
from .script import Script

if TYPE_CHECKING:
    from ..interop.real_tensorflow import LiveRun

DETAILED_CALLS = 20_000


class Digester(Runner):
    """Digests what each run call fetched and left in the variables."""

    def __init__(self, script: Script, keeps_details: bool) -> None:
        super().__init__(script)
        self.digest = hashlib.blake2b(digest_size=16)
        self.details: list[Any] = []
        self.warnings: dict[str, None] = {}
        self._keeps_details = keeps_details
        self._written: dict[Flow, dict[str, Any]] = {}

    def warn(self, text: str) -> None:
        self.warnings[text] = None

    def after_run(self, session: Session, request: Request, trace: Trace, result: list[Any] | Exception) -> None:
        store = session._environment.store
        is_pinned = session.seed != self.seed or (session.policy != self.policy and trace.policy in ("fifo", "lifo"))
        if (is_pinned or trace.policy == "schedule") and _can_race(request.plan.flow):
            self.warn(f"the run call at {caller_site().brief} can race, but the script fixes its order")
        used = {
            state_name(op)
            for op in request.plan.flow.last_of
            if op.record.creates in (Kind.REF_VARIABLE, Kind.RESOURCE_VARIABLE)
        }
        self._add(caller_site(), request.plan.flow, result, state_facts(store, sorted(used)))

    def finished(self, run: LiveRun, site: Site, result: list[Any] | Exception, read: Callable[[Any], Any]) -> None:
        if run.flow not in self._written:
            found = [access for each in Accesses(run.flow, ()).by_node.values() for access in each if access.writes]
            names = {a.resource.name for a in found if a.resource.kind in (Kind.REF_VARIABLE, Kind.RESOURCE_VARIABLE)}
            listed = {v.op.name: v for key in ("variables", "local_variables") for v in run.graph.get_collection(key)}
            self._written[run.flow] = {name: listed[name] for name in sorted(names) if name in listed}
        state = {}
        if self._written[run.flow] and not isinstance(result, Exception):
            with contextlib.suppress(self.tensorflow.errors.FailedPreconditionError):
                state = read(self._written[run.flow])
        self._add(site, run.flow, result, state)

    def _add(self, site: Site, flow: Flow, result: list[Any] | Exception, state: dict[Any, Any]) -> None:
        if isinstance(result, Exception):
            facts: list[tuple[str, Any]] = [("the run's error", type(result).__name__)]
        else:
            names = [fetch.name for fetch in flow.fetches] if not self.script.tensorflow else []
            names = names or [f"fetch {place}" for place in range(len(result))]
            facts = [*zip(names, result, strict=True), *((f"variable {name}", value) for name, value in state.items())]
        digests = [stable_digest(value) for _, value in facts]
        self.digest.update("".join(digests).encode())
        if self._keeps_details and len(self.details) < DETAILED_CALLS:
            values = [
                [name, digest, show_value(value, 60)] for (name, value), digest in zip(facts, digests, strict=True)
            ]
            self.details.append([site.brief, values])


@functools.lru_cache
def _can_race(flow: Flow) -> bool:
    return not RaceReport(flow).clean
