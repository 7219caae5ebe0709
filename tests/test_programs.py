"""Whole programs in `programs/`: one for each fault that the product has had, and asyncio ones with hidden races.

The asyncio programs were written after the public reports that `cases.tsv` names, and are model-labelled.
"""

import json
import shlex
import subprocess
import sys
import sysconfig

import pytest
from helpers import PROGRAMS, cli, labelled, with_the_command

pytestmark = pytest.mark.slow
CASES = labelled("awaits")


def fault(script):
    """A script says in its first lines if it needs another Python."""
    text = script.read_text()
    marks = [pytest.mark.servers] if "POSTGRESQL_URL" in text or "REDIS_URL" in text else []
    if "Needs: free-threaded" in text and not sysconfig.get_config_var("Py_GIL_DISABLED"):
        marks.append(pytest.mark.skip(reason="needs free-threaded Python"))
    if "Needs: Python 3.13" in text and sys.version_info < (3, 13):
        marks.append(pytest.mark.skip(reason="needs Python 3.13"))
    return pytest.param(script, id=script.stem, marks=marks)


@pytest.mark.parametrize("script", list(map(fault, sorted((PROGRAMS / "faults").rglob("*.py")))))
def test_a_known_fault_stays_fixed(script, tmp_path):
    command = [sys.executable, script]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=with_the_command())
    assert result.returncode == 0, result.stderr


def failing(case, *options, seeds=50):
    fault = [] if case["needs"] in ("order", "none") else ["--fault", case["needs"]]
    result = cli("sweep", case["script"], "--seeds", seeds, "--json", *fault, *options)
    assert result.returncode in (0, 1), result.stdout
    return [group for group in json.loads(result.stdout)["groups"] if group["status"] != "exit 0"]


@pytest.mark.parametrize("case", [case for case in CASES if case["needs"] != "none"], ids=lambda case: case["case"])
def test_a_hidden_race_is_found_and_replays_and_its_twin_passes(case):
    group = (failing(case, seeds=10) or failing(case))[0]
    again = subprocess.run(shlex.split(group["command"]), capture_output=True, env=with_the_command())
    assert f"exit {again.returncode}" == group["status"]
    assert not failing(case, "--", "--fixed", seeds=10)


@pytest.mark.parametrize("case", [case for case in CASES if case["needs"] == "none"], ids=lambda case: case["case"])
def test_an_ordinary_program_raises_no_alarm(case):
    result = cli("sweep", case["script"], "--seeds", 6, "--json")
    groups = json.loads(result.stdout)["groups"]
    assert (result.returncode, [group["status"] for group in groups]) == (0, ["exit 0"]), result.stdout


# The state that each report must name, and how its last advice starts.
REPORTS = {
    "pool_created_twice": ("Database.pool", "hold one asyncio.Lock from line"),
    "cache_filled_stale": ("Prices.cached", "hold one asyncio.Lock from line"),
    "sqlite_check_then_insert": ("tags[name = urgent]", "hold one asyncio.Lock from line"),
    "saves_out_of_order": ("file state", "hold one asyncio.Lock at line"),
    "dict_changed_in_broadcast": ("clients", "hold one asyncio.Lock from line"),
    "publish_before_subscribe": (
        "Topic.inboxes",
        "before publish_before_subscribe.py:33, wait for task subscribe to end",
    ),
    "timeout_drops_message": ("frames", "the wait at"),
    "timeout_leaks_lock": ("Pool.lock", "the wait at"),
    "cancel_leaks_pool_slot": ("Pool.line", "the wait at"),
}
PROVED = [*REPORTS.keys() - {"timeout_drops_message"}, "exit_before_output", "ok_subprocess", "ok_threadsafe"]


def explore(name, *options):
    (case,) = [case for case in CASES if case["case"] == name]
    fault = [] if case["needs"] in ("order", "none") else ["--fault", case["needs"]]
    return json.loads(cli("explore", case["script"], "--json", "--max-seconds", 90, *fault, *options).stdout)


@pytest.mark.parametrize("name", REPORTS)
def test_a_search_names_the_state_in_the_users_own_lines(name):
    (state, advice), race = REPORTS[name], explore(name)["races"][0]
    assert race["resources"][0] == state
    assert all(access["file"].endswith(f"{name}.py") for access in race["accesses"])
    assert race["fix"]["advice"][-1].startswith(advice)


@pytest.mark.parametrize("name", sorted(PROVED))
def test_a_correct_program_is_proved_stable(name):
    report = explore(name, "--", "--fixed")
    assert (report["verdict"], report["doubts"]) == ("stable", [])
