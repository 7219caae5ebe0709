"""Reduces what one run of a script computed to a digest, by which runs are grouped."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING, Any

from ..core.equality import stable_digest
from ..core.sites import Site, user_site
from ..core.text import show_value
from .calls import NO_LINE
from .runner import Runner
from .script import Script

if TYPE_CHECKING:
    from ..compat.interop.live import LiveCall
    from ..dataflow.executor.request import Request
    from ..dataflow.executor.trace import Trace
    from ..dataflow.session import Session

DETAILED_CALLS = 20_000


def _is_variable(kind: Any) -> bool:
    from ..dataflow.graph.records import Kind

    return kind in (Kind.REF_VARIABLE, Kind.RESOURCE_VARIABLE)


class Digester(Runner):
    """Digests what each run call fetched and left in the variables."""

    def __init__(self, script: Script, keeps_details: bool) -> None:
        super().__init__(script)
        self.details: list[Any] = []
        self._keeps_details = keeps_details
        self._digest = hashlib.blake2b(digest_size=16)
        self._shared: dict[Session, None] = {}  # those that had runs under way together

    def warn(self, text: str) -> None:
        self.warnings[text] = None

    def after_run(self, session: Session, request: Request, trace: Trace, result: list[Any] | Exception) -> None:
        from ..dataflow.check.races import report_on
        from ..dataflow.ops.cells import state_name
        from ..dataflow.search.outcomes import state_facts

        flow, site = request.plan.flow, user_site() or NO_LINE
        is_pinned = session.seed != self.scope.seed or (
            session.policy != self.scope.policy and trace.policy in ("fifo", "lifo")
        )
        is_pinned &= self.scope.order is self.scope.policy or not trace.setting.name
        if (is_pinned or (trace.policy == "schedule" and self.scope.order is self.scope.policy)) and not report_on(
            flow
        ).clean:
            self.warn(f"the run call at {site.brief} can race, but the script fixes its order")
        if isinstance(result, Exception):
            facts: list[tuple[str, Any]] = [("the run's error", type(result).__name__)]
        else:
            # With other runs under way, what the variables hold at this moment is no result of the script's.
            used = (
                []
                if trace.setting.is_gated
                else sorted({state_name(op) for op in flow.last_of if _is_variable(op.record.creates)})
            )
            state = state_facts(session._environment.store, used)
            facts = [
                *zip([fetch.name for fetch in flow.fetches], result, strict=True),
                *((f"variable {name}", value) for name, value in state.items()),
            ]
        if trace.setting.is_gated:
            self._shared[session] = None
        shown = [
            [name, stable_digest(value), show_value(value, 60) if self._keeps_details else ""] for name, value in facts
        ]
        if not trace.setting.is_gated or isinstance(result, Exception):
            self._add(site, shown)

    def live_call(self, call: LiveCall) -> None:
        from ..dataflow.check.races import report_on

        super().live_call(call)
        accesses = report_on(call.flow, call.known)._hazards.conflicts.accesses
        written = {access.resource for found in accesses.by_node.values() for access in found if access.writes}
        makers = [op for resource, op in accesses.makers.items() if resource in written and _is_variable(resource.kind)]
        reads = [(op.name, read) for op in makers if (read := call.live.read_of(op)) is not None]
        call.reported = sorted(reads) if call.is_on_main_thread and not call.is_rewired else None

    def live_result(self, call: LiveCall, facts: list[list[str]]) -> None:
        self._add(call.site or NO_LINE, facts)

    def _add(self, site: Site, facts: list[list[str]]) -> None:
        self._digest.update("".join(digest for _, digest, _ in facts).encode())
        if self._keeps_details and len(self.details) < DETAILED_CALLS:
            self.details.append([site.brief, facts])

    def digest(self) -> str:
        """At the script's end. Which of simultaneous runs got which value is no result, but what they leave is."""
        for session in self._shared:
            from ..dataflow.search.outcomes import state_facts

            store = session._environment.store
            state = state_facts(store, sorted(store.cells))
            self._add(
                Site("the script's end", 0),
                [[f"variable {name}", stable_digest(value), show_value(value, 60)] for name, value in state.items()],
            )
        return self._digest.hexdigest()
