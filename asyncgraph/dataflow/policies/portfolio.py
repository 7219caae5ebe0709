"""Orders of a small race that differ in what the run gives or leaves, shared out among seeds.

Candidates come from partial order sampling (Yuan et al., 2018). It needs no values, only the conflicts.
"""

from __future__ import annotations

import math
from collections.abc import Hashable

from ...policies.pct import PRIORITIES
from ...policies.setting import Rng, Setting, mix
from ..analysis.conflicts import Conflicts
from ..analysis.flow import Node
from ..analysis.histories import Histories

_SIZE = 32
_PATIENCE = 100  # candidates in a row that bring nothing new
# A portfolio is drawn again now and then, so that an order it lacks is not lacking for ever.
_SEEDS_SERVED, _RUNS_SERVED = 64, 256

Ranks = dict[Node, int]


def portfolio_order(setting: Setting) -> Ranks:
    """Of n orders, seeds 0 to n-1 get one each, as do n to 2n-1, and so on."""
    conflicts, edition = setting.conflicts, (setting.seed // _SEEDS_SERVED, setting.run // _RUNS_SERVED)
    known = conflicts.memo.get("portfolio")
    if known is None or known[0] != edition:
        known = conflicts.memo["portfolio"] = edition, _draw(conflicts, Rng(mix(*edition)))
    orders: list[Ranks] = known[1]
    lap, place = divmod(setting.seed, len(orders))
    return orders[(place + mix(lap, setting.run)) % len(orders)]


def _draw(conflicts: Conflicts, rng: Rng) -> list[Ranks]:
    nodes, before = list(conflicts.racing), conflicts.predecessors()
    earlier = {node: before.get(node, set()) - {node} for node in nodes}
    conflicting = {node: {other for other in nodes if conflicts.conflict(node, other)} for node in nodes}
    found: dict[Hashable, Ranks] = {}
    histories = Histories(conflicts)
    wanted, failures = min(_SIZE, math.factorial(len(nodes))), 0
    while len(found) < wanted and failures < _PATIENCE:
        priorities = {node: rng.below(PRIORITIES) for node in nodes}
        for start in (priorities, {node: PRIORITIES - priority for node, priority in priorities.items()}):
            ranks = _sample(dict(start), earlier, conflicting, rng)
            signature = histories.outcome_of(ranks)
            failures = failures + 1 if signature in found else 0
            found.setdefault(signature, ranks)
    return list(found.values())


def _sample(priorities: Ranks, earlier: dict[Node, set[Node]], conflicting: dict[Node, set[Node]], rng: Rng) -> Ranks:
    ranks: Ranks = {}
    redraws = rng.below(2)
    while priorities:
        ready = [node for node in priorities if earlier[node] <= ranks.keys()]
        picked = min(ready, key=priorities.__getitem__)
        for node in ready if redraws else ():
            if node in conflicting[picked]:
                priorities[node] = rng.below(PRIORITIES)
        del priorities[picked]
        ranks[picked] = len(ranks)
    return ranks
