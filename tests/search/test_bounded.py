"""A search that is cut short says to how many preemptions it is complete."""

import re
import types

from helpers import in_threads

import asyncgraph as ag
from asyncgraph.search import rerun


def counting_switches(most):
    """Its outcome changes once the threads have taken turns more than `most` times."""

    def main():
        shared = types.SimpleNamespace(log=())

        def note(name):
            shared.log += (name,)

        in_threads(*(lambda name=name: [note(name) for _ in range(5)] for name in "ab"))
        return len(re.findall("a+|b+", "".join(shared.log))) > most

    return main


def test_the_bound_that_it_names_holds(monkeypatch):
    monkeypatch.setattr(rerun, "_SHARE_FOR_A_BOUND", 0.99)
    result = ag.explore(counting_switches(99), max_states=200)
    bound = int(re.search(r"every order with up to (\d+) preemptions?, with at least \d+ more", result.reason)[1])
    assert result.verdict == "undecided" and bound >= 1
    # Each preemption adds one stretch to the two that there always are.
    assert len(ag.explore(counting_switches(bound + 1), max_states=120).outcomes) == 2


def test_it_names_none_if_it_has_not_run_every_order_with_no_preemption():
    def main():
        log = []
        in_threads(*(lambda number=number: log.append(number) for number in range(8)))
        return sorted(log[::1])

    result = ag.explore(main, max_states=30)
    assert result.verdict == "undecided" and "preemption" not in result.reason
