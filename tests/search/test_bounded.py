"""A search that is cut short says to how many preemptions it is complete."""

import itertools
import re
import types

import pytest
from helpers import in_threads

import asyncgraph as ag
from asyncgraph.search.budget import Budget
from asyncgraph.search.dpor.bounded import BoundedTree
from asyncgraph.search.functions import FunctionSearch


def counting_switches(most):
    """Its outcome changes once the threads have taken turns more than `most` times."""

    def main():
        shared = types.SimpleNamespace(log=())

        def note(name):
            shared.log += (name,)

        in_threads(*(lambda name=name: [note(name) for _ in range(5)] for name in "ab"))
        return len(re.findall("a+|b+", "".join(shared.log))) > most

    return main


def test_a_search_that_cannot_end_names_its_bound(monkeypatch):
    monkeypatch.setattr(Budget, "is_hopeless", lambda *_: True)
    result = ag.explore(counting_switches(99), max_states=100)
    bound = int(re.search(r"every order with up to (\d+) preemptions?, with at least \d+ more", result.reason)[1])
    assert result.verdict == "undecided" and bound >= 1


def test_it_names_none_if_it_has_not_run_every_order_with_no_preemption():
    def main():
        log = []
        in_threads(*(lambda number=number: log.append(number) for number in range(8)))
        return sorted(log[::1])

    result = ag.explore(main, max_states=30)
    assert result.verdict == "undecided" and "preemption" not in result.reason


@pytest.mark.parametrize("preemptions", [0, 1, 2])
def test_each_bound_gives_the_orders_that_so_many_preemptions_allow(preemptions):
    def main():
        log = []
        in_threads(*(lambda name=name: [log.append(name) for _ in range(3)] for name in "ab"))
        return "".join(log)

    search, tree, found = FunctionSearch(main, (), None, None, ()), BoundedTree(), set()
    base = search.base._replace(is_bounded=True)

    def orders():
        branch = None
        while True:
            (trial,) = yield [branch.order(base) if branch else base]
            found.add(trial.outcome.facts[0])
            tree.grow(branch, trial.analysis)
            if tree.bound() is not None and tree.bound() >= preemptions:
                return
            (branch,) = tree.take(1)

    search.play(orders())
    logs = set(map("".join, itertools.permutations("aaabbb")))
    assert found == {log for log in logs if len(re.findall("a+|b+", log)) <= preemptions + 2}
