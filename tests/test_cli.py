"""run, replay, explore and check, on scripts."""

import json
import os
import shlex
import shutil

import pytest
from helpers import EXAMPLES, TESTS, cli, write_script

RACE = """
x = tf.Variable(42)
fetches = [x, tf.assign(x, 13), tf.assign(x, 14)]
session = tf.Session()
session.run(tf.global_variables_initializer())
for _ in range(100):
    print(*session.run(fetches))
"""


@pytest.fixture
def race(tmp_path):
    return write_script(tmp_path, RACE, "a rácy script.py")


def repeat(command, **options):
    return cli(*shlex.split(command)[1:], **options)


def test_a_script_shows_its_race_and_the_printed_command_repeats_it(race):
    first = cli("run", race)
    assert set(first.stdout.splitlines()) == {"13 13 13", "14 14 14"}
    for hash_seed in ("1", "2"):
        again = repeat(first.stderr.partition("Repeat with: ")[2], env=os.environ | {"PYTHONHASHSEED": hash_seed})
        assert again.stdout == first.stdout


@pytest.mark.slow
def test_a_recording_replays_from_anywhere_but_not_on_a_changed_script(race, tmp_path):
    recorded = cli("run", race.name, "--policy", "pct", "--record", "run.json", cwd=tmp_path)
    assert cli("replay", tmp_path / "run.json").stdout == recorded.stdout
    race.write_text(race.read_text("utf-8") + "# an edit\n", "utf-8")
    refused = cli("replay", tmp_path / "run.json")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert cli("replay", tmp_path / "run.json", "--script", race).stdout == recorded.stdout
    assert cli("run", race, "--record", race).returncode == 2


@pytest.mark.slow
def test_the_frozen_version_1_recording_and_schedules_replay():
    formats = TESTS / "formats"
    expected = (formats / "recording_v1.out").read_text()
    assert cli("replay", formats / "recording_v1.json", "--script", formats / "frozen.py").stdout == expected
    for schedule, line in json.loads((formats / "schedules_v1.json").read_text()).items():
        assert line in cli("run", formats / "frozen.py", "--schedule", schedule).stdout.splitlines()


def test_a_script_runs_as_main_with_its_arguments_status_and_data_seed(tmp_path):
    (tmp_path / "sibling.py").write_text("WORD = 'café'\n", "utf-8")
    source = (
        "import random, sys, numpy, sibling\r\nimport tensorflow.compat.v1 as v1\r\nv1.disable_v2_behavior()\r\n"
        "p = v1.placeholder(v1.int32)\r\nprint(__name__, sys.argv[1:], sibling.WORD, v1.Session().run(p, {p: 3}))\r\n"
        "print(random.random(), numpy.random.rand(), v1.Session().run(v1.random_normal([])))\r\nsys.exit(7)\r\n"
    )
    (tmp_path / "main.py").write_bytes(source.encode("utf-8-sig"))
    results = [cli("run", tmp_path / "main.py", *options, "--", "-x", "y") for options in ([], [], ["--data-seed", 1])]
    assert (results[0].returncode, results[0].stdout.splitlines()[0]) == (7, "__main__ ['-x', 'y'] café 3")
    assert results[0].stdout == results[1].stdout
    assert not set(results[0].stdout.splitlines()[1].split()) & set(results[2].stdout.split())


@pytest.mark.parametrize("line", ["tf.keras.layers", "from tensorflow.python import keras", "tf.data.Dataset"])
def test_a_missing_name_is_explained_at_the_users_line(tmp_path, line):
    result = cli("run", write_script(tmp_path, line))
    assert result.returncode == 1
    assert "--tensorflow" in result.stderr
    assert [text for text in result.stderr.splitlines() if text.startswith("  File")][-1].endswith(
        "line 2, in <module>"
    )


def test_tensorboard_does_not_take_the_stand_in(tmp_path):
    script = write_script(tmp_path, "from tensorboard.compat import tf as theirs\nprint(theirs.__version__)")
    assert cli("run", script).stdout == "stub\n"


def test_a_users_policy_and_the_trace(race, tmp_path):
    (tmp_path / "mine.py").write_text("class Last:\n    def pick(self, ready, rng):\n        return ready[-1]\n")
    result = cli("run", race, "--policy", "mine:Last", "--trace", "--max-runs", 2)
    assert result.stdout == "13 13 13\n"
    assert "ready: Assign, Assign_1" in result.stderr.replace(" Variable:fetch0,", "")
    assert "schedule: ag1:Assign_1,Assign" in result.stderr


@pytest.mark.parametrize(
    "options", [["--policy", "fair"], ["--policy", "no:Such"], ["--schedule", "x"], ["--schedule", "ag1:Gone"]]
)
def test_bad_options_get_one_line(race, options):
    result = cli("run", race, *options)
    assert result.returncode == 2
    assert result.stderr.splitlines()[-1].startswith("Error: ")


def test_explore_gives_a_command_that_replays_each_outcome(race):
    result = cli("explore", race, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["version"], [run["calls"] for run in report["runs"]]) == (1, 1, [1, 100])
    assert len(result.stderr.splitlines()) == 100
    assert report["runs"][1]["count"] == 2
    for outcome in report["runs"][1]["outcomes"]:
        assert set(repeat(outcome["command"]).stdout.split()) == {str(outcome["values"][0])}


def test_explore_finds_a_race_that_only_a_later_call_shows(tmp_path):
    source = """
    x, value = tf.Variable(0), tf.placeholder(tf.int32, [])
    fetches = [x * 1, tf.assign(x, value)]
    session = tf.Session()
    session.run(x.initializer)
    for fed in (0, 0, 5):
        print(session.run(fetches, {value: fed})[0])
    """
    run = json.loads(cli("explore", write_script(tmp_path, source), "--json").stdout)["runs"][1]
    assert (run["verdict"], run["examined"]) == ("unstable", 3)
    assert {repeat(outcome["command"]).stdout.split()[-1] for outcome in run["outcomes"]} == {"0", "5"}


STATUSES = {
    "x = tf.Variable(1); s = tf.Session(); s.run(x.initializer); s.run(tf.assign_add(x, 1))": (0, 0),
    "x = tf.Variable(1); s = tf.Session(); s.run(x.initializer); s.run([x.assign(2), x * 2])": (1, 1),
    "tf.Session().run(tf.constant(1)); raise ValueError": (3, 3),
    "raise ValueError": (2, 2),
    "pass": (3, 3),
    "tf.Session().run([tf.py_func(list, [], []), tf.py_func(list, [], [])])": (3, 1),
}


@pytest.mark.parametrize("source", STATUSES)
def test_exit_statuses(tmp_path, source):
    script = write_script(tmp_path, source)
    assert (cli("explore", script).returncode, cli("check", script).returncode) == STATUSES[source]


def test_a_search_cut_short_is_undecided(race):
    race.write_text(
        race.read_text().replace("14)", "13), tf.assign_add(x, 0), tf.assign_add(x, 0)").replace("42", "13")
    )
    result = cli("explore", race, "--max-states", 1, "--max-runs", 2)
    assert result.returncode == 3
    assert "cut short" in result.stdout


def test_check_reports_a_site_once_and_keeps_text_as_text(tmp_path):
    source = """
    x, session = tf.Variable(1.0), tf.Session()
    session.run(x.initializer)
    for _ in range(3):
        session.run([tf.summary.scalar("x", x), tf.assign(x, 2.0)])  # [bold]\x1b[31m
    """
    script = write_script(tmp_path, source)
    result = cli("check", script)
    assert (result.returncode, cli("check", script, "--strict").returncode) == (0, 1)
    assert result.stdout.count("note[summary]") == 1
    assert "(3 calls examined)" in result.stdout
    assert "# [bold]\\x1b[31m" in result.stdout
    assert [race["severity"] for race in json.loads(cli("check", script, "--json").stdout)["races"]] == ["summary"]


def test_check_notes_only_the_updates_that_no_call_runs(tmp_path):
    shutil.copy(EXAMPLES / "which_ops_run.py", tmp_path)
    (note,) = json.loads(cli("check", "which_ops_run.py", "--json", cwd=tmp_path).stdout)["notes"]
    assert [op["op"] for op in note["ops"]] == ["strided_slice/_assign", "Assign_3"]


def test_a_scripts_ending_may_be_upper_case(tmp_path):
    assert cli("check", write_script(tmp_path, RACE, "RACE.PY")).returncode == 1
