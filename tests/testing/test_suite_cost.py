"""A test that will not be searched runs with no hooks, and xdist's workers share one budget."""

import json
import re

import pytest

from asyncgraph.testing.ledger import Ledger

# Each run of the test adds a line to a file: whether its own code had hooks.
TELLS = """
import os, sqlite3, subprocess, sys, threading

def tell():
    has_hooks = any(type(each).__module__.startswith("asyncgraph") for each in sys._getframe(1).f_code.co_consts)
    descriptor = os.open(os.environ["TOLD"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, b"hooks\\n" if has_hooks else b"none\\n")
    os.close(descriptor)

def test_earlier():
    pass

def test_it():
    tell()
    {more}
    thread = threading.Thread(target=int)
    thread.start(), thread.join()
"""


@pytest.fixture
def runs_of(project, tmp_path_factory):
    told = tmp_path_factory.mktemp("told") / "runs"

    def run(*options, **files):
        told.unlink(missing_ok=True)
        output = project("--asyncgraph", *options, env={"TOLD": str(told)}, **files).stdout
        return output, told.read_text().split()

    return run


@pytest.mark.slow
def test_a_test_has_hooks_only_if_it_may_be_searched(runs_of):
    output, runs = runs_of("--asyncgraph-budget=0", test_it=TELLS.format(more=""))
    assert "0 stable, 1 undecided" in output and runs == ["none"]
    output, runs = runs_of()
    assert "1 stable" in output and set(runs) == {"hooks"}
    output, runs = runs_of()
    assert "1 stable" in output and runs == ["none"]
    output, runs = runs_of("-k", "not earlier")  # it may have been the first to set something up
    assert "1 stable" in output and runs == ["hooks"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "use", ["sqlite3.connect(':memory:').execute('select 1')", "subprocess.run(['true'])", "os.system('true')"]
)
def test_a_proof_that_used_the_outside_is_watched_again(runs_of, use):
    runs_of(test_it=TELLS.format(more=use))
    output, runs = runs_of()
    assert "1 stable" in output and runs == ["hooks"]


@pytest.mark.slow
def test_a_cached_failure_is_replayed_with_no_budget(project):
    test = """
    import threading
    def test_it():
        last = []
        threads = [threading.Thread(target=last.append, args=[number]) for number in range(2)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        assert last == [0, 1]
    """
    assert "1 unstable" in project("--asyncgraph", test_it=test).stdout
    assert "1 unstable" in project("--asyncgraph", "--asyncgraph-budget=0").stdout


@pytest.mark.slow
def test_workers_share_one_budget(project, tmp_path):
    """No search can end, so each says how long it was given."""
    pytest.importorskip("xdist")
    test = """
    import threading, pytest
    @pytest.mark.parametrize("number", range(4))
    def test_it(number):
        seen = []
        def add():
            for _ in range(10):
                seen.append(len(seen))
        threads = [threading.Thread(target=add) for _ in range(4)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        assert len(seen) == 40
    """
    project("--asyncgraph", "--asyncgraph-budget=4", "-n2", "--asyncgraph-report=report.json", test_it=test)
    doubts = [doubt for each in json.loads((tmp_path / "report.json").read_text())["tests"] for doubt in each["doubts"]]
    given = [float(seconds) for seconds in re.findall(r"the limit of ([\d.]+) s", " ".join(doubts))]
    assert 2 < sum(given) <= 4.02


def test_a_ledger_sums_what_each_worker_adds(tmp_path):
    one, other = (Ledger(str(tmp_path / "ledger")) for _ in range(2))
    one.add("a lead\nwith é", 1)
    other.add("a lead\nwith é", 2)
    assert one["a lead\nwith é"] == other["a lead\nwith é"] == 3 and one["another"] == 0
    one.close(), other.close()
