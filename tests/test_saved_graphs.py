"""Saved graphs, with no TensorFlow: checking, fixing, importing, and bad files."""

import json
import random

import pytest
from click.testing import CliRunner
from google.protobuf import text_format
from helpers import GRAPHS, TESTS, build_case, conformance_cases, plain, racing_assigns, run_case, started

import asyncgraph as ag
from asyncgraph.cli.main import main
from asyncgraph.compat.interop.files import MAX_BINARY_BYTES, graph_file_bytes, read_graph_file
from asyncgraph.core import nest
from asyncgraph.scripts import recording
from asyncgraph.scripts.status import BadInput

ROWS = json.loads((GRAPHS / "expected.json").read_text())


def check(path, fetches=(), *options):
    arguments = ["check", str(path), *(word for name in fetches for word in ("--fetch", name)), *map(str, options)]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def findings(path, fetches=(), *options):
    return json.loads(check(path, fetches, "--json", *options).stdout)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['file']} {' '.join(row['fetch'])}")
def test_verdicts_and_fixes(row, tmp_path):
    path, fixed = GRAPHS / row["file"], tmp_path / row["file"]
    before = path.read_bytes()
    report = findings(path, row["fetch"], "--fix", fixed)
    assert [race["severity"] for race in report["races"]] == [row["worst"]] * bool(row["worst"])
    assert findings(fixed, report["fixed"][0]["fetches"])["races"] == []
    original, written = (read_graph_file(file).meta.graph_def.node for file in (path, fixed))
    assert list(written[: len(original)]) == list(original)
    assert path.read_bytes() == before


def test_without_fetches_it_chooses_or_suggests():
    report = findings(GRAPHS / "made_weight_decay.meta")
    assert [run["fetches"] for run in report["runs"]] == [["train"], ["train", "loss:0", "weights:0"]]
    assert "moving" not in check(GRAPHS / "made_gan.meta").stdout
    assert "AssignMovingAvg" in check(GRAPHS / "made_batch_norm.meta").stdout
    assert "Likely fetches: train, copy" in check(GRAPHS / "made_target_copy.pb").stderr
    assert "Nearest names: 'train_critic'" in check(GRAPHS / "made_gan.meta", ["train_critik"]).stderr


def test_a_saved_model_is_read_by_file_or_directory(tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(
        graph_file_bytes(read_graph_file(GRAPHS / "made_gan.meta"), tmp_path / "saved_model.pb")
    )
    for path in (tmp_path, tmp_path / "saved_model.pb"):
        assert check(path, ["train_critic", "train_maker"]).exit_code == 1
    assert check(tmp_path, ["train_critic"], "--fix", tmp_path / "saved_model.pb").exit_code == 2


def test_a_fixed_loop_runs_one_way(tmp_path):
    x = ag.Variable(0)
    loop = ag.while_loop(lambda i, _: i < 3, lambda i, _: (i + 1, ag.assign(x, i) * 1), [0, 0])
    names = [loop[1].name, ag.assign(x, 9).name]
    (tmp_path / "in.pb").write_bytes(ag.get_default_graph().as_graph_def().SerializeToString())
    (fixed,) = findings(tmp_path / "in.pb", names, "--fix", tmp_path / "out.pbtxt")["fixed"]
    ag.reset_default_graph()
    ag.import_graph_def(read_graph_file(tmp_path / "out.pbtxt").whole, name="")
    session = ag.Session()
    session.run("Variable/Assign")
    assert session.explore(names).count > 1
    assert [outcome.values for outcome in session.explore(fixed["fetches"]).outcomes] == [[2, 9]]


OLD_AND_UNKNOWN = """
node { name: "w" op: "Variable" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape {} } } }
node { name: "h" op: "VarHandleOp" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "café" op: "Conv2D" input: "w" }
node { name: "step" op: "ApplyGradientDescent" input: "w" }
node { name: "custom" op: "MyOptimizer" input: "h" }
node { name: "read" op: "ReadVariableOp" input: "h" attr { key: "dtype" value { type: DT_FLOAT } } }
"""


def test_old_and_unknown_ops_in_a_file_saved_on_windows(tmp_path):
    path = tmp_path / "my graph.pbtxt"
    path.write_bytes(OLD_AND_UNKNOWN.replace("\n", "\r\n").encode("utf-8-sig"))
    assert findings(path, ["café:0", "step"])["races"][0]["resources"] == ["w"]
    assert findings(path, ["café:0", "step"], "--feed", "café:0")["races"] == []
    assert "this is assumed" in check(path, ["custom", "read:0"]).stdout


BAD_FILES = {
    "empty.pb": (b"", "holds no ops"),
    "cut.meta": ((GRAPHS / "made_gan.meta").read_bytes()[:9000], "cut short"),
    "meta.pb": ((GRAPHS / "made_gan.meta").read_bytes(), "not a"),
    "picture.pbtxt": (b"\x89PNG\r\n", "not a GraphDef"),
    "notes.txt": (b"hello", "not a graph file"),
    "dangling.pbtxt": (b'node { name: "a" op: "Foo" input: "b" }', "'b':0, which does not exist"),
    "cycle.pbtxt": (b'node { name: "a" op: "Foo" input: "b" } node { name: "b" op: "Foo" input: "^a" }', "cycle"),
    "twice.pbtxt": (b'node { name: "a" op: "Foo" } node { name: "a" op: "Foo" }', "Two ops are named 'a'"),
    "huge.pb": (None, "larger than the limit"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_gets_one_clear_line(tmp_path, name):
    content, words = BAD_FILES[name]
    with (tmp_path / name).open("wb") as file:
        file.truncate(MAX_BINARY_BYTES + 1) if content is None else file.write(content)
    result = check(tmp_path / name, ["a"])
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
    assert words in result.stderr


def mutate_graph(graph_def, chance):
    nodes = [*graph_def.node, *(node for function in graph_def.library.function for node in function.node_def)]
    for _ in range(chance.randint(1, 3)):
        node, other = chance.choice(nodes), chance.choice(nodes)
        move = chance.randrange(7)
        if move == 0:
            node.op = chance.choice(
                [other.op, "Merge", "Enter", "Exit", "Switch", "NextIteration", "ApplyAdam", "Stage"]
            )
        elif move == 1:
            node.input.append(chance.choice(["{}", "^{}", "{}:1"]).format(other.name))
        elif move == 2 and node.input:
            del node.input[chance.randrange(len(node.input))]
        elif move == 3 and node.input:
            node.input[chance.randrange(len(node.input))] = other.name
        elif move == 4 and node.attr:
            del node.attr[chance.choice(sorted(node.attr))]
        elif move == 5 and node.attr and other.attr:
            node.attr[chance.choice(sorted(node.attr))].CopyFrom(other.attr[chance.choice(sorted(other.attr))])
        else:
            node.op = "Unknown"


def mutate_bytes(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        place = chance.randrange(len(data))
        data[place : place + chance.randrange(3)] = chance.choice(
            [data[chance.randrange(len(data)) :][:4], b"\xff", b"9", b""]
        )
    return bytes(data)


@pytest.mark.slow
@pytest.mark.parametrize("row", [row for row in ROWS if len(row["fetch"]) == 2], ids=lambda row: row["file"])
def test_mutated_graphs_never_crash(row, tmp_path, fuzz_seeds):
    original, path = read_graph_file(GRAPHS / row["file"]).meta.graph_def, tmp_path / "mutant.pb"
    for seed in fuzz_seeds:
        chance, graph_def = random.Random(seed), ag.GraphDef()
        graph_def.CopyFrom(original)
        mutate_graph(graph_def, chance)
        data = graph_def.SerializeToString(deterministic=True)
        path.write_bytes(mutate_bytes(data, chance) if seed % 4 == 0 else data)
        assert check(path, row["fetch"], "--fix", tmp_path / "fixed.pb").exit_code in (0, 1, 2)


def test_mutated_schedules_and_recordings_are_followed_or_refused(tmp_path):
    fetches, sample, refused = racing_assigns(), (TESTS / "formats" / "recording_v1.json").read_bytes(), 0
    for seed in range(500):
        chance = random.Random(seed)
        schedule = mutate_bytes(b"ag1:Assign_1,Assign,x:fetch0", chance).decode("latin-1")
        (tmp_path / "run.json").write_bytes(mutate_bytes(sample, chance))
        try:
            assert started().run(fetches, schedule=schedule)[0] in (13, 14)
        except ag.errors.ScheduleError:
            refused += 1
        try:
            assert recording.load(tmp_path / "run.json").runs
        except BadInput:
            refused += 1
    assert 500 < refused < 1000


@pytest.mark.parametrize("case", [pytest.param(c, id=n) for n, c, _ in conformance_cases("core", "reported")])
def test_a_graph_survives_export_as_text_and_import(case):
    fetches, feeds = build_case(case)
    graph = ag.get_default_graph()
    names = nest.map_leaves(lambda fetch: graph.as_graph_element(fetch).name, fetches)
    feeds = {graph.as_graph_element(key).name: value for key, value in feeds.items()}
    initializer = ag.global_variables_initializer().name
    expected = json.loads(run_case(names, feeds, policy="fifo"))
    graph_def = text_format.Parse(str(graph.as_graph_def()), ag.GraphDef())
    ag.reset_default_graph()
    ag.import_graph_def(graph_def, name="")
    session = ag.Session(policy="fifo")
    session.run(initializer)
    try:
        assert plain(session.run(names, feeds)) == expected["values"]
    except ag.errors.OpError as error:
        assert type(error).__name__ == expected["error"]


def test_import_maps_inputs_and_lists_everything_that_is_missing():
    ag.add(ag.placeholder(ag.int32, name="in"), 1, name="out")
    (out,) = ag.import_graph_def(ag.get_default_graph().as_graph_def(), {"in:0": ag.constant(4)}, ["out:0"])
    assert (out.name, ag.Session().run(out)) == ("import/out:0", 5)
    size = ag.get_default_graph().version
    with pytest.raises(ag.errors.NotFoundError, match=r"StackPopV2, StackPushV2, .*TensorArrayV3"):
        ag.import_graph_def(read_graph_file(GRAPHS / "made_recurrent.meta").meta.graph_def)
    assert ag.get_default_graph().version == size
