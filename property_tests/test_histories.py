"""The linearizability checker against brute force, and the project's law for programs."""

import itertools
import threading

from hypothesis import given, settings
from hypothesis import strategies as st

import asyncgraph as ag
from asyncgraph.search.histories import BLOCKS, CANCELLED, Operation, linearization


def queue_results(order):
    items, results = [], []
    for name, *values in (each.call for each in order):
        if BLOCKS in results or (name == "get" and not items):
            results.append(BLOCKS)
        else:
            results.append(items.pop(0) if name == "get" else items.extend(values))
    return results


@st.composite
def histories(draw):
    count = draw(st.integers(1, 4))
    times, history = draw(st.permutations(range(2 * count))), []
    for began, ended in map(sorted, zip(times[::2], times[1::2], strict=True)):
        call = draw(st.sampled_from([("put", 1), ("put", 2), ("get",)]))
        result = draw(st.sampled_from([None, None, CANCELLED] if call[0] == "put" else [1, 2, BLOCKS, CANCELLED]))
        history.append(Operation(call, 0, began, float("inf") if result == BLOCKS else ended, result))
    return history


def by_brute_force(history):
    ended = [each for each in history if each.result != BLOCKS]
    for order in (order for size in range(len(ended) + 1) for order in itertools.permutations(ended, size)):
        results = queue_results(order)
        if (
            all(each in order or each.result == CANCELLED for each in ended)
            and not any(later.ended < earlier.began for earlier, later in itertools.combinations(order, 2))
            and BLOCKS not in results
            and all(each.result in (result, CANCELLED) for each, result in zip(order, results, strict=True))
            and all(queue_results([*order, each])[-1] == BLOCKS for each in history if each.result == BLOCKS)
        ):
            return True
    return False


@settings(max_examples=5 * settings().max_examples)
@given(histories())
def test_the_checker_agrees_with_brute_force(history):
    assert (linearization(history, queue_results) is not None) == by_brute_force(history)


@settings(max_examples=settings().max_examples // 4)
@given(st.lists(st.booleans(), min_size=2, max_size=3))
def test_writes_that_joins_order_are_stable_and_the_others_vary(is_joined):
    """Each thread writes its number. One that is joined before the next starts is ordered before all later ones."""

    def main():
        last, threads = {}, []
        for number, joins in enumerate(is_joined):
            threads.append(thread := threading.Thread(target=last.__setitem__, args=("writer", number)))
            thread.start()
            if joins:
                thread.join()
        for thread in threads:
            thread.join()
        return last["writer"]

    result = ag.explore(main)
    unordered = {number for number, joins in enumerate(is_joined) if not joins}
    assert (result.complete, set(result.values_of())) == (True, unordered | {len(is_joined) - 1})
