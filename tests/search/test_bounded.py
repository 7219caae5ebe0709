"""A search that is cut short says to how many preemptions it is complete."""

import re
import types

from helpers import in_threads, reruns_of

import asyncgraph as ag
from asyncgraph.search.budget import Budget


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
    monkeypatch.setattr(Budget, "is_hopeless", lambda *_: True)
    result = ag.explore(counting_switches(99), max_states=100)
    bound = int(re.search(r"every order with up to (\d+) preemptions?, with at least \d+ more", result.reason)[1])
    assert result.verdict == "undecided" and bound == 1
    # With no preemption the log has two stretches, and one preemption can make that three.
    assert len(reruns_of(counting_switches(2), most=100).found) == 2
    assert len(reruns_of(counting_switches(5), most=100).found) == 1


def test_it_names_none_if_it_has_not_run_every_order_with_no_preemption():
    def main():
        log = []
        in_threads(*(lambda number=number: log.append(number) for number in range(8)))
        return sorted(log[::1])

    result = ag.explore(main, max_states=30)
    assert result.verdict == "undecided" and "preemption" not in result.reason
