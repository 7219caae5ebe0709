"""`pytest --asyncgraph`, as a team would use it."""

import json
import re
import shlex
import subprocess
import textwrap

import pytest
from helpers import with_the_command

SHOP = """
import asyncio, threading, unittest
import pytest

class Stock:
    def __init__(self):
        self.left = 1

    async def buy(self, delay):
        await asyncio.sleep(delay)
        if self.left:
            await asyncio.sleep(0.0005)
            self.left -= 1

async def two_buyers():
    stock = Stock()
    await asyncio.gather(stock.buy(0.001), stock.buy(0.003))
    return stock.left
"""
SUITE = """
def test_plain():
    assert 1 + 1 == 2

@pytest.mark.parametrize("name", ["a b", "c"])
def test_sold_once(name):
    assert asyncio.run(two_buyers()) == 0

@pytest.mark.schedules(False)
def test_left_alone():
    assert asyncio.run(two_buyers()) <= 0

class Threads(unittest.TestCase):
    def test_counted(self):
        lock, count = threading.Lock(), [0]
        def add():
            with lock:
                count[0] = abs(count[0]) + 1
        threads = [threading.Thread(target=add) for _ in range(2)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        self.assertEqual(count, [2])
"""


@pytest.fixture
def run(tmp_path):
    def run_pytest(source, *options):
        (tmp_path / "test_shop.py").write_text(SHOP + textwrap.dedent(source))
        command = ["pytest", "-q", "-p", "no:hypothesispytest", *options]
        return subprocess.run(command, cwd=tmp_path, env=with_the_command(), capture_output=True, text=True)

    return run_pytest


def test_a_printed_command_repeats_where_a_librarys_cache_is_cold(run, tmp_path):
    (library := tmp_path / "site-packages").mkdir()
    (library / "lazy.py").write_text(
        "ready = []\ndef prepare(hook):\n    if not ready:\n        ready.append(hook([0]))\n"
    )
    suite = """
    import lazy

    def add(box):
        seen = box[0]
        box[0] = abs(seen) + 1

    def test_counted():
        count = [0]
        threads = [threading.Thread(target=lambda: (lazy.prepare(add), add(count))) for _ in range(2)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        assert count == [2]
    """
    found = run(suite, "--asyncgraph", "-o", "pythonpath=site-packages")
    options = shlex.split(re.search(r"Repeat with: pytest (.*)", found.stdout)[1])
    again = run(suite, *options, "-o", "pythonpath=site-packages")
    assert (again.returncode, "assert [1] == [2]" in again.stdout) == (1, True)


@pytest.mark.slow
def test_one_cause_is_reported_once_with_its_tests_and_repeats(run, tmp_path):
    reports = [f"--asyncgraph-report=report.{kind}" for kind in ("json", "sarif", "html")]
    result = run(SUITE, "--asyncgraph", *reports)
    assert result.returncode == 1
    assert "asyncgraph: 1 stable, 0 undecided, 2 unstable, 1 with nothing to order" in result.stdout
    assert result.stdout.count("help: hold one asyncio.Lock") == 1
    (race,) = json.loads((tmp_path / "report.json").read_text())["races"]
    assert (race["resources"], len(race["tests"]), race["fix"]["verified"]) == (["Stock.left"], 2, True)
    assert json.loads((tmp_path / "report.sarif").read_text())["runs"][0]["results"][0]["ruleId"] == "result"
    assert "test_sold_once[a b]" in (tmp_path / "report.html").read_text()
    again = run(SUITE, *shlex.split(re.search(r"Repeat with: pytest (.*)", result.stdout)[1]))
    assert (again.returncode, "race[result]: Stock.left" in again.stdout) == (1, True)


@pytest.mark.slow
def test_a_baseline_accepts_old_races_only_and_settings_can_stand_in_pyproject(run, tmp_path):
    settings = (
        "[tool.pytest.ini_options]\nasyncgraph = true\nasyncgraph_budget = 20\nasyncgraph_baseline = 'known.json'"
    )
    (tmp_path / "pyproject.toml").write_text(settings)
    pytest.importorskip("xdist")
    assert run(SUITE, "-n", "2").returncode == 0
    newer = """
    def test_new():
        log = []
        async def note(name):
            await asyncio.sleep(0.01)
            log.append(name)
        async def both():
            await asyncio.gather(note("a"), note("b"))
        asyncio.run(both())
        assert log == ["a", "b"]
    """
    result = run("\n\n" + SUITE + textwrap.dedent(newer))
    assert (re.findall(r"FAILED \S+::(\w+)", result.stdout), "(accepted)" in result.stdout) == (["test_new"], True)


@pytest.mark.slow
def test_a_pinned_schedule_fails_until_the_fix_and_then_says_if_it_no_longer_fits(run):
    test = "def test_sold_once():\n    assert asyncio.run(two_buyers()) == 0\n"
    marker = re.search(r"Pin it with: (.*)", run(test, "--asyncgraph").stdout)[1]
    assert "1 failed" in run(f"{marker}\n{test}").stdout
    result = run(f"{marker}\ndef test_sold_once():\n    asyncio.run(asyncio.sleep(0))\n")
    assert (result.returncode, "no longer fits" in result.stdout) == (0, True)


def test_sorts_of_failure_are_told_apart(run):
    source = """
    runs = []
    async def note(log, name):
        await asyncio.sleep(0.01)
        log.append(name)

    async def two_notes():
        log = []
        await asyncio.gather(note(log, "a"), note(log, "b"))
        return "".join(log)

    def test_always():
        assert asyncio.run(two_notes()) == ""

    def test_second_time():
        runs.append(asyncio.run(two_notes()))
        assert len(runs) == 1

    @pytest.mark.anyio
    @pytest.mark.parametrize("anyio_backend", ["asyncio"])
    async def test_sleeps_and_checks():
        log = []
        task = asyncio.create_task(note(log, "a"))
        await asyncio.sleep(0.011)
        assert log
    """
    output = run(source, "--asyncgraph").stdout
    assert "it fails in every order that was tried" in output
    assert re.search(r"undecided: \S+test_second_time: one order gave two results", output)
    assert "a test that leans on timing" in output


def test_without_the_flag_nothing_more_is_loaded(run):
    test = "import sys\ndef test_it():\n    assert not {'asyncgraph.runtime', 'numpy'} & set(sys.modules)"
    assert run(test).returncode == 0
