"""Names, scopes, dtypes, shapes and build-time errors."""

import numpy as np
import pytest
from helpers import evaluate, started

import asyncgraph as ag


def names():
    return [op.name for op in ag.get_default_graph().get_operations()]


def test_names_are_tensorflows():
    x = ag.Variable(1)
    ag.assign(x, 2), ag.assign(x, 3), x + 1
    assert names() == [
        "Variable/initial_value", "Variable", "Variable/Assign", "Variable/read",
        "Assign/value", "Assign", "Assign_1/value", "Assign_1", "add/y", "add",
    ]  # fmt: skip


def test_scopes_nest_and_names_ignore_case():
    with ag.name_scope("a") as scope, ag.name_scope("b"):
        ag.constant(1, name="c")
    with ag.name_scope("a"):
        ag.constant(1, name="c")
    with ag.name_scope(scope):
        ag.constant(1, name="C"), ag.constant(1, name="c")
    assert names() == ["a/b/c", "a_1/c", "a/C", "a/c_1"]
    with pytest.raises(ValueError, match="not a valid name"):
        ag.constant(1, name="two words")


def test_an_op_remembers_the_users_line():
    op = (ag.constant(1) + 2).op
    assert (op.site.file, op.site.source) == (__file__, "op = (ag.constant(1) + 2).op")


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(1, "int32"), (2**40, "int64"), (1.0, "float32"), (True, "bool"), ("é", "string"), ([1, 2.5], "float32"),
     ([], "float32"), (np.ones(2), "float64"), (np.int8(1), "int8")],
)  # fmt: skip
def test_literals_get_tensorflows_dtypes(value, dtype):
    assert ag.constant(value).dtype.name == dtype


@pytest.mark.parametrize(
    "build",
    [
        lambda: ag.constant(1) + ag.constant(1.0),
        lambda: ag.constant(1) + 1.5,
        lambda: ag.constant(1, ag.int64) * ag.constant(1),
        lambda: ag.sqrt(ag.constant(4)),
        lambda: ag.assign(ag.Variable(1), 0.5),
        lambda: ag.assign(ag.constant(1), 2),
        lambda: ag.gather([1, 2], 0.0),
        lambda: bool(ag.constant(True)),
        lambda: list(ag.constant([1])),
        lambda: ag.no_op() + ag.constant(1),
        lambda: ag.cond(True, lambda: 1, lambda: 2),
    ],
)
def test_type_mistakes_fail_at_build_time(build):
    with pytest.raises(TypeError):
        build()


@pytest.mark.parametrize(
    "build",
    [
        lambda: ag.zeros([2]) + ag.zeros([3]),
        lambda: ag.matmul(ag.zeros([2, 3]), ag.zeros([2, 3])),
        lambda: ag.reshape(ag.zeros([5]), [2, -1]),
        lambda: ag.assign(ag.Variable([1, 2]), [1]),
        lambda: ag.assign(ag.Variable([1, 2], use_resource=True), [1]),
        lambda: ag.zeros([2])[2],
        lambda: ag.split(ag.zeros([5]), 2),
        lambda: ag.cond(ag.constant(True), lambda: 1, lambda: 2.0),
        lambda: ag.cond(ag.constant(True), lambda: (1, 2), lambda: 1),
        lambda: ag.while_loop(lambda x: True, lambda x: ag.concat([x, x], 0), [ag.zeros([1])]),
    ],
)
def test_shape_and_structure_mistakes_fail_at_build_time(build):
    with pytest.raises(ValueError):
        build()


def test_static_shapes_keep_what_is_known():
    batch = ag.placeholder(ag.float32, [None, 4])
    assert ag.matmul(batch, ag.zeros([4, 2])).shape.as_list() == [None, 2]
    assert ag.reshape(batch, [ag.shape(batch)[0], 2, 2]).shape.as_list() == [None, 2, 2]
    assert ag.zeros([batch.shape[1] * 2, batch.get_shape()[1].value]).shape == [8, 4]
    assert str(batch[:, None, 1:].shape) == "(?, 1, 3)"


def test_control_dependencies_nest_and_none_clears_them():
    first, second = ag.no_op(), ag.no_op()
    with ag.control_dependencies([first]), ag.control_dependencies([second]):
        both = ag.constant(1)
        implied = both + both
        with ag.control_dependencies(None):
            free = ag.constant(2)
        after_free = ag.identity(free)
    assert both.op.control_inputs == after_free.op.control_inputs == [first, second]
    assert implied.op.control_inputs == free.op.control_inputs == []


def test_graphs_are_kept_apart():
    with ag.Graph().as_default():
        other = ag.constant(1)
    assert (other + 1).graph is other.graph
    assert names() == []
    with pytest.raises(ValueError, match="another graph"):
        ag.constant(1) + other


def test_variable_scopes_share_by_name():
    with ag.variable_scope("net", initializer=ag.ones_initializer()):
        weights = ag.get_variable("w", [2])
        with pytest.raises(ValueError, match="already exists"):
            ag.get_variable("w", [2])
    with ag.variable_scope("net", reuse=True):
        assert ag.get_variable("w") is weights
        with pytest.raises(ValueError, match="does not exist"):
            ag.get_variable("b", [1])
    with ag.variable_scope("net", reuse=ag.AUTO_REUSE, use_resource=True):
        bias = ag.get_variable("b", initializer=3)
    assert (weights.name, bias.op.type) == ("net/w:0", "VarHandleOp")
    assert ag.trainable_variables("net/b") == [bias]
    assert evaluate([weights, bias]) == [[1, 1], 3]


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_variable_can_start_from_another(use_resource, policy):
    first = ag.Variable(ag.random_normal([2]), use_resource=use_resource)
    derived = [ag.Variable(first.initialized_value() * 2), ag.Variable(first * 2)]
    for seed in range(5):
        value, (doubled, also_doubled) = started(policy=policy, seed=seed).run([first, derived])
        assert list(value * 2) == list(doubled) == list(also_doubled)
    assert ag.find_races(ag.global_variables_initializer()).races == []


def test_case_takes_the_first_true_predicate():
    x = ag.placeholder(ag.int32, [])
    pairs = [(x < 0, lambda: ag.constant(-1)), (x < 10, lambda: ag.constant(1))]
    assert [evaluate(ag.case(pairs, lambda: ag.constant(2)), {x: value}) for value in (-5, 5, 50)] == [-1, 1, 2]
    for case, value in ((ag.case(pairs, exclusive=True), -5), (ag.case(pairs), 50)):
        with pytest.raises(ag.errors.InvalidArgumentError):
            evaluate(case, {x: value})


def test_a_missing_name_points_to_real_tensorflow():
    for lookup in (lambda: ag.keras, lambda: ag.train.Supervisor, lambda: ag.nn.ctc_loss):
        with pytest.raises(AttributeError, match="--tensorflow"):
            lookup()


def test_a_case_with_hundreds_of_branches_takes_the_first_true_one_alone():
    step, taken = ag.placeholder(ag.int32, []), ag.Variable(0)
    pairs = [(step <= n, lambda n=n: ag.assign_add(taken, 1) * 0 + n) for n in range(400)]
    chosen, session = ag.case(pairs, default=lambda: ag.constant(-1)), started()
    steps = [0, 12, 13, 199, 200, 398, 399]
    assert [session.run(chosen, {step: n}) for n in [*steps, 400]] == [*steps, -1]
    assert session.run(taken) == len(steps)
    assert ag.find_races(chosen).clean
