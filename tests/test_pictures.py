"""draw, notebook display and TensorBoard files."""

from xml.etree import ElementTree

from drawing import NASTY, NASTY_SCRIPT, drawn, needs_graphviz
from helpers import EXAMPLES, GRAPHS, cli, racing_assigns, started, write_script

import asyncgraph as ag


def svg_text(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_dot_tells_the_kinds_apart(tmp_path):
    race = drawn(EXAMPLES / "which_ops_run.py", tmp_path / "race.dot").read_text()
    assert all(text in race for text in ("Race: nothing orders Assign and Assign_1", "label=fix", "not run", "with 13"))
    assert "Assign/value" not in race
    branch = drawn(EXAMPLES / "cond_always_assigns.py", tmp_path / "cond.dot", "--line", 28).read_text()
    (assign,) = [line for line in branch.splitlines() if 'label="inside/Assign\\n' in line]
    assert "diagonals" in assign
    assert all(text in branch for text in ("No race", "dead branch", "control edge"))
    assert cli("draw", EXAMPLES / "which_ops_run.py", "-o", tmp_path / "race.gif").returncode == 2


@needs_graphviz
def test_a_large_graph_is_cut_down_to_its_race(tmp_path):
    fetches = ["--fetch", "train_critic", "--fetch", "train_maker"]
    text = svg_text(drawn(GRAPHS / "made_gan.meta", tmp_path / "gan.svg", *fetches))
    assert {"race", "fix", "train_critic", "train_maker", "several ops"} <= set(text)
    assert len(text) < 50
    assert drawn(GRAPHS / "made_recurrent.meta", tmp_path / "rnn.png").read_bytes().startswith(b"\x89PNG")


@needs_graphviz
def test_users_text_stays_text_in_a_picture(tmp_path):
    assert NASTY in "".join(svg_text(drawn(write_script(tmp_path, NASTY_SCRIPT), tmp_path / "nasty.svg")))


def test_notebooks_get_pictures_and_tables():
    fetches = [*racing_assigns(), ag.constant("<b>")]
    session = started()
    session.run(fetches)
    shown = [session.graph, session.last_trace, session.explore(fetches), ag.find_races(fetches)]
    for markup in (item._repr_html_() for item in shown):
        assert markup.startswith(("<svg", "<table", "<pre"))
        assert "Assign_1" in markup
        assert "<b>" not in markup


def test_tensorboard_reads_the_graph_and_scalars(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    loss = ag.placeholder(ag.float32, [], name="loss")
    ag.summary.scalar("twice the loss", loss * 2)
    merged, session = ag.summary.merge_all(), ag.Session()
    with ag.summary.FileWriter(tmp_path / "logs", session.graph) as writer:
        for step in range(3):
            writer.add_summary(session.run(merged, {loss: step + 0.5}), step)
    events = EventAccumulator(str(tmp_path / "logs")).Reload()
    assert [(event.step, event.value) for event in events.Scalars("twice_the_loss")] == [(0, 1), (1, 3), (2, 5)]
    assert [node.name for node in events.Graph().node] == [op.name for op in session.graph.get_operations()]
