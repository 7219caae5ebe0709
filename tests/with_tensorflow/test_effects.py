"""The effects table against TensorFlow's op registry, and its own files against TensorFlow's loader."""

import json
import re

import numpy as np
import pytest
from helpers import GRAPHS, cli

from asyncgraph.dataflow.graph.records import Role
from asyncgraph.dataflow.ops.define import RECORDS

pytestmark = pytest.mark.tensorflow
FOR_TENSORFLOWS_OWN_TESTS = re.compile(r"Ref(In|Out)|TwoRefsIn|_")
FAMILIES = re.compile(
    r"(Resource|Sparse)*(Assign|Apply|Scatter|Queue|LookupTable|InitializeTable|TensorArray|Stack|IteratorGetNext)"
)


@pytest.fixture(scope="module")
def registry(tf):
    from tensorflow.core.framework import op_def_pb2
    from tensorflow.python.client import pywrap_tf_session as native

    ops = op_def_pb2.OpList.FromString(native.TF_GetBuffer(native.TF_GetAllOpList())).op
    return {op.name: op for op in ops if not FOR_TENSORFLOWS_OWN_TESTS.match(op.name)}


def takes_state(tf, argument):
    return argument.is_ref or argument.type == tf.resource.as_datatype_enum


def test_every_op_that_takes_a_ref_and_every_listed_family_is_in_the_table(tf, registry):
    needed = {
        name
        for name, op in registry.items()
        if any(a.is_ref for a in op.input_arg)
        or (FAMILIES.match(name) and any(takes_state(tf, a) for a in op.input_arg))
    }
    assert len(needed) > 150
    assert needed - RECORDS.keys() == set()
    assert {name for name, record in RECORDS.items() if record.named_container} == {
        name for name in registry if re.search("Stage|Unstage|^(Ordered)?Map[CPSI]", name)
    }


def test_updates_write_exactly_the_inputs_that_are_refs_or_handles(tf, registry):
    updates = [op for op in registry.values() if op.name in RECORDS and re.search("Assign|Apply|Scatter", op.name)]
    assert len(updates) > 90
    assert not registry["ApplyAdam"].is_stateful
    for op in updates:
        effect = RECORDS[op.name]
        written = [effect.roles[place : place + 1] == (Role.WRITE,) for place in range(len(op.input_arg))]
        if op.name != "TensorArrayScatterV2":  # its handle is a plain string
            assert written == [takes_state(tf, argument) for argument in op.input_arg], op.name
        assert effect.returns_ref == any(argument.is_ref for argument in op.output_arg), op.name


def test_every_op_that_makes_a_ref_is_known_to_make_state(registry):
    for op in registry.values():
        if any(a.is_ref for a in op.output_arg) and not any(a.is_ref for a in op.input_arg):
            assert op.name == "FakeQueue" or op.name in RECORDS


@pytest.mark.parametrize(
    ("file", "fetches"),
    [("made_gan.meta", ["train_critic", "train_maker"]), ("made_weight_decay.meta", ["train", "loss:0"])],
)
def test_tensorflow_runs_a_fixed_file_on_the_same_variables(tf, plain_config, tmp_path, file, fetches):
    options = [word for name in fetches for word in ("--fetch", name)]
    report = json.loads(cli("check", GRAPHS / file, *options, "--fix", tmp_path / file, "--json").stdout)
    with tf.Graph().as_default(), tf.Session(config=plain_config) as session:
        tf.train.import_meta_graph(str(tmp_path / file))
        session.run("init")
        start, results = session.run(tf.global_variables()), set()
        for _ in range(30):
            for variable, value in zip(tf.global_variables(), start, strict=True):
                variable.load(value)
            fetched = session.run(report["fixed"][0]["fetches"], {"x:0": np.ones((3, 4)), "y:0": np.ones((3, 1))})
            results.add(repr([fetched, session.run(tf.global_variables())]))
        assert len(results) == 1
        assert repr(session.run(tf.global_variables())) != repr(start)


def test_library_functions_and_a_real_saved_model(tf, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.enable_control_flow_v2()
        level, taken = tf.Variable(1.0, use_resource=True), tf.placeholder(tf.bool, [])
        tf.identity(tf.cond(taken, lambda: level.assign(2.0), lambda: 0.0), name="writes_if_taken")
        tf.identity(tf.cond(taken, lambda: 0.0, lambda: level * 2), name="reads_otherwise")
        tf.identity(tf.while_loop(lambda x: x < 9, lambda x: x + level, [0.0]), name="loop")
        tf.identity(
            tf.function(tf.function(lambda: level.assign_add(1.0), autograph=False), autograph=False)(), name="call"
        )
        tf.disable_control_flow_v2()
        with tf.Session(graph=graph) as session:
            session.run(level.initializer)
            builder = tf.saved_model.Builder(str(tmp_path / "model"))
            builder.add_meta_graph_and_variables(session, ["train"])
            builder.save()
    for first, second, status in [
        ("writes_if_taken", "reads_otherwise", 0),
        ("reads_otherwise", "loop", 0),
        ("writes_if_taken", "loop", 1),
        ("reads_otherwise", "call", 1),
    ]:
        assert cli("check", tmp_path / "model", "--fetch", first + ":0", "--fetch", second + ":0").returncode == status
