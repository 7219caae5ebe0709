"""`find_races`: what it reports, what it leaves alone, and what it advises."""

import numpy as np
import pytest
from helpers import started

import asyncgraph as ag


def after(ops, build):
    with ag.control_dependencies(ops):
        return build()


def fed_bool():
    return ag.placeholder_with_default(True, [])


def loop(body, width=10):
    return ag.while_loop(lambda i, _: i < 3, lambda i, carried: (i + 1, body(i, carried)), [0, 0], None, width)


def opposite_branches(x, r):
    taken = fed_bool()
    return [ag.cond(taken, lambda: ag.assign(x, 1) * 1, lambda: 0), ag.cond(~taken, lambda: x * 2, lambda: 0)]


def write_on_one_branch_then_read(x, r):
    return after([ag.cond(fed_bool(), lambda: ag.assign(x, 1), lambda: 0)], lambda: x * 2)


def outside_write_behind_one_branch(x, r):
    write = ag.assign(x, 1)
    return after([ag.cond(fed_bool(), lambda: after([write], lambda: ag.constant(1)), lambda: 0)], lambda: x * 2)


def producer_and_consumer(x, r):
    queue = ag.FIFOQueue(1, ag.int32)
    return [queue.dequeue(), after([queue.enqueue(1)], queue.close)]


def alias_through_a_queue(x, r):
    queue = ag.FIFOQueue(1, ag.int32)
    taken = after([queue.enqueue(x)], queue.dequeue)
    return [taken + 1, after([taken], lambda: ag.assign(x, 1))]


def row_slice_used_after_a_write(x, r):
    matrix = ag.Variable(np.ones((4, 16), np.float32))
    row = matrix[1]
    return [row * 2, after([row], lambda: ag.assign(matrix, np.zeros((4, 16))))]


def predicate_set_before_the_cond(x, r):
    flag = ag.Variable(False)
    return after([ag.assign(flag, True)], lambda: ag.cond(flag, lambda: ag.assign(x, 1) * 1, lambda: x * 2))


SEVERITIES = {
    "two writes": (lambda x, r: [ag.assign(x, 1), ag.assign(x, 2)], "state"),
    "a fetched read": (lambda x, r: [x * 2, ag.assign(x, 1)], "fetch"),
    "a stored read": (lambda x, r: [ag.assign(r, x * 2), ag.assign(x, 1)], "state"),
    "an asserted read": (lambda x, r: [ag.Assert(x > 0, [1]), ag.assign(x, 1)], "state"),
    "an unused read that can fail": (lambda x, r: [ag.group(1 // x), ag.assign(x, 1)], "state"),
    "a summarized read": (lambda x, r: [ag.summary.scalar("x", x), ag.assign(x, 1)], "summary"),
    "two prints": (lambda x, r: [ag.Print(1, [1]), ag.Print(2, [2])], "summary"),
    "two py_funcs": (lambda x, r: [ag.py_func(print, [], []), ag.Print(1, []), ag.py_func(print, [], [])], "state"),
    "a predicate that guards a write": (
        lambda x, r: [ag.cond(x > 0, lambda: r.assign(1), lambda: 0).op, x.assign(1)],
        "state",
    ),
    "a fetched resource variable": (lambda x, r: [r, ag.assign_add(r, 1).op], "fetch"),
    "an add that observes": (lambda x, r: [ag.assign_add(x, x, True), ag.assign_add(x, 1, True)], "state"),
    "unlocked adds": (lambda x, r: [ag.assign_add(x, 1), ag.assign_add(x, 1)], "state"),
    "an alias made beside the initializer": (lambda x, r: [ag.identity(x), x.initializer], "state"),
    "an alias made beside a reshaping assign": (lambda x, r: [x, ag.assign(x, [1, 2], validate_shape=False)], "fetch"),
    "iterations that write": (lambda x, r: loop(lambda i, _: ag.assign(x, i) * 1), "state"),
    "an outside write behind one branch": (outside_write_behind_one_branch, "fetch"),
    "an alias through a queue": (alias_through_a_queue, "fetch"),
    "a row slice": (row_slice_used_after_a_write, "fetch"),
    "a ref variable fetched beside its update": (lambda x, r: [x, ag.identity(x), ag.assign_add(x, 1)], None),
    "locked integer adds": (lambda x, r: [ag.assign_add(v, n, True).op for v in (x, r) for n in (1, 2)], None),
    "equal constants": (lambda x, r: [ag.assign(x, 1), ag.assign(x, 1)], None),
    "a read that nothing uses": (lambda x, r: [ag.group(x * 2, r * 2), ag.assign(x, 1), r.assign(1).op], None),
    "a fixed shape": (lambda x, r: [ag.shape(x * 2), ag.zeros_like(r), ag.assign(x, 1), r.assign(1).op], None),
    "iterations chained by a back edge": (lambda x, r: loop(lambda i, carried: ag.assign(x, carried + i) * 1), None),
    "one iteration at a time": (lambda x, r: after(loop(lambda i, _: ag.assign(x, i) * 1, 1), lambda: x * 2), None),
    "a loop's reads before the update": (lambda x, r: ag.assign(x, loop(lambda i, carried: carried + x)[1]), None),
    "opposite branches": (opposite_branches, None),
    "a write on one branch, then a read": (write_on_one_branch_then_read, None),
    "a producer and a consumer": (producer_and_consumer, None),
    "a predicate set before the cond": (predicate_set_before_the_cond, None),
}


@pytest.mark.parametrize("name", SEVERITIES)
def test_severity(name):
    build, worst = SEVERITIES[name]
    report = ag.find_races(build(ag.Variable(5), ag.Variable(5, use_resource=True)))
    assert (report.races[0].severity if report.races else None) == worst
    assert report.clean == (worst in (None, "summary"))


def test_a_feed_cuts_a_race_away():
    x = ag.Variable(1)
    read = x * 2
    assert ag.find_races([read + 1, ag.assign(x, 2)], feeds=[read]).races == []


def test_findings_are_grouped_by_cause():
    weights = [ag.Variable(1.0) for _ in range(50)]
    loss = ag.add_n([ag.square(weight) for weight in weights])
    train = ag.group([ag.assign_sub(weight, 0.1) for weight in weights])
    other = ag.Variable(0)
    first = ag.assign(other, 1)
    races = ag.find_races([loss, train, first, ag.assign(other, 2)]).races
    assert [(race.severity, len(race.resources)) for race in races] == [("state", 1), ("fetch", 50)]


def test_a_finding_shows_lines_alias_path_and_what_to_create_where():
    x = ag.Variable([1, 2], name="x")
    total = ag.reduce_sum(ag.reshape(x, [2, 1]))
    update = ag.assign(x, [3, 4])
    report = ag.find_races([total, update])
    assert report.races[0].fix.edges == ((total.op, update.op),)
    assert "reads it, through x -> x/read -> Reshape" in str(report)
    assert "| total = ag.reduce_sum" in str(report)
    assert "with ag.control_dependencies([total]):\n        update = ag.assign(x, [3, 4])" in str(report.races[0].fix)
    assert "alone will also run" not in str(report)


def test_a_fix_says_when_it_drags_in_a_side_effect():
    x = ag.Variable(1)
    write = ag.assign(x, 2)
    assert "fetching 'mul:0' alone will also run the write 'Assign'" in str(ag.find_races([write, x * 2]))


def test_a_fix_puts_a_producer_before_the_op_that_waits_for_it():
    x, queue = ag.Variable(0), ag.FIFOQueue(1, ag.int32, shapes=[()])
    consume = ag.assign(x, queue.dequeue())
    produce = queue.enqueue(x + 1)
    (race,) = ag.find_races([consume, produce]).races
    assert race.fix.edges == ((produce.inputs[1].op, consume.op),)
    race.fix.apply()
    assert [outcome.values for outcome in started().explore([consume, produce]).outcomes] == [[1, None]]


def test_where_no_edge_serves():
    x = ag.Variable(0)
    (race,) = ag.find_races(loop(lambda i, _: ag.assign(x, i) * 1)).races
    assert (race.fix.edges, race.fix.verified) == ((), True)
    assert "parallel_iterations=1" in str(race.fix)
    (race,) = ag.find_races([x, x.initializer]).races
    assert not race.fix.verified
    assert "value = x.read_value()" in str(race.fix)


def test_notes():
    x = ag.Variable(0)
    outside, idle = ag.assign(x, 1), ag.assign(x, 2)
    one_branch = ag.cond(fed_bool(), lambda: outside * 1, lambda: 0)
    both_branches = ag.cond(fed_bool(), lambda: outside * 1, lambda: outside * 2)
    assert [(note.kind, note.ops) for note in ag.find_races(one_branch).notes] == [
        ("always-runs", (outside.op,)),
        ("never-runs", (idle.op,)),
    ]
    for fetches in (both_branches, [one_branch, outside], loop(lambda i, carried: carried + outside)):
        assert [note.kind for note in ag.find_races(fetches).notes] == ["never-runs"]
