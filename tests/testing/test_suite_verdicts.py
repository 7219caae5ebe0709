"""Under `pytest --asyncgraph`, "stable" needs evidence, and a test keeps its own result unless a race is shown."""

import json
import os

import pytest
from helpers import EXAMPLES

pytestmark = pytest.mark.slow

COUNTER = """
import contextlib, threading

def count(is_locked):
    lock, counts = threading.Lock() if is_locked else contextlib.nullcontext(), {}
    def add():
        with lock:
            counts["n"] = counts.get("n", 0) + 1
    threads = [threading.Thread(target=add) for _ in range(2)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    return counts["n"]
"""
CACHED = "earlier runs of this unchanged code"


def test_a_test_with_no_lead_is_stable_only_after_its_spot_check(project):
    test = """
    import threading
    def test_it():
        thread = threading.Thread(target=int)
        thread.start(), thread.join()
    """
    assert "0 stable, 1 undecided" in project("--asyncgraph", "--asyncgraph-budget=0", test_it=test).stdout
    assert "1 stable, 0 undecided" in project("--asyncgraph").stdout


@pytest.mark.parametrize("source", ["a module", "a file that is read on import", "a variable", "a missing file"])
def test_a_cached_proof_lasts_only_while_its_inputs_do(project, tmp_path, source):
    """The input decides nothing in the first run, so only the list of inputs can show that it has changed."""
    settings = """
    import os, pathlib, constants
    LIMIT = constants.LIMIT, pathlib.Path("limit.txt").read_text(), os.environ.get("LIMIT")
    try:
        open("override.txt")
    except FileNotFoundError:
        pass
    """
    (tmp_path / "limit.txt").write_text("1")
    test = "import counter, settings\ndef test_it():\n    assert counter.count(True) == 2"
    project("--asyncgraph", counter=COUNTER, settings=settings, constants="LIMIT = 1", test_it=test)
    os.utime(tmp_path / "limit.txt", (0, 0))  # as a new checkout would
    assert CACHED in project("--asyncgraph").stdout
    files = {"a module": "constants.py", "a file that is read on import": "limit.txt", "a missing file": "override.txt"}
    if source in files:
        (tmp_path / files[source]).write_text("LIMIT = 20")
    output = project("--asyncgraph", env={} if source in files else {"LIMIT": "2"}).stdout
    assert "1 stable" in output and CACHED not in output


def test_a_race_in_code_that_the_test_does_not_mention_is_found_and_so_is_a_first_use(project):
    lazy = """
    from concurrent.futures import ThreadPoolExecutor
    made = {}
    def client():
        if "client" not in made:
            made["client"] = object()
        return made["client"]
    def twice():
        with ThreadPoolExecutor(2) as pool:
            return {id(job.result()) for job in [pool.submit(client), pool.submit(client)]}
    """
    output = project(
        "--asyncgraph",
        counter=COUNTER,
        lazy=lazy,
        test_a="import counter\ndef test_it():\n    assert counter.count(False) == 2",
        test_b="import lazy\ndef test_it():\n    assert len(lazy.twice()) == 1",
    ).stdout
    assert "race[result]: counts['n']" in output
    assert "test_b.py::test_it: the first run set up made['client']" in output


def test_a_test_that_fails_only_when_watched_keeps_its_own_result(project):
    tests = """
    import threading
    runs = []
    def size(items):
        return len(items)
    CODE = size.__code__.co_code
    def test_only_when_watched():
        assert size([]) == 0 and size.__code__.co_code == CODE
    def test_only_the_first_time():
        runs.append(1)
        assert len(runs) > 1
    """
    output = project("--asyncgraph", test_it=tests).stdout
    assert "test_only_when_watched: it fails only while it is watched" in output
    assert "FAILED test_it.py::test_only_the_first_time" in output and "1 failed, 1 passed" in output


def test_an_error_of_ours_leaves_each_test_its_own_result(project):
    tests = """
    import threading, asyncgraph.watch.containers as ours
    ours.write_item = None
    table = {}
    def test_passes():
        table[()] = 1
    def test_fails():
        table[()] = 1
        assert not table
    """
    result = project("--asyncgraph", "-vv", test_it=tests)
    assert "0 stable, 2 undecided" in result.stdout and "1 failed, 1 passed" in result.stdout
    assert "asyncgraph itself failed, with TypeError" in result.stdout and "hooks.py" in result.stdout


def test_a_baseline_does_not_hide_a_new_race_that_fails_the_same_assertion(project, tmp_path):
    test = """
    import asyncio
    async def name(box, delay, value):
        await asyncio.sleep(delay)
        box["title"] = value
    async def pay(box, delay, value):
        await asyncio.sleep(delay)
        box["balance"] = value
    async def main(box):
        await asyncio.gather(name(box, 1, "draft"), name(box, 1, "final"))
        await asyncio.gather(pay(box, 1, 10), pay(box, GAP, 20))
    def test_it():
        asyncio.run(main(box := {}))
        assert box == {"title": "final", "balance": 20}
    """
    options = "--asyncgraph", "--asyncgraph-baseline=races.json"
    assert project(*options, test_it=test.replace("GAP", "2.0")).returncode == 0
    assert project(*options).returncode == 0
    result = project(*options, test_it=test.replace("GAP", "1"))
    assert result.returncode == 1 and "race[result]: box['balance']" in result.stdout
    (tmp_path / "races.json").unlink()
    assert [project(*options).returncode for _ in "ab"] == [0, 0]  # a new baseline has both


@pytest.mark.parametrize(
    "options, second",
    [
        (["-x"], "def test_b():\n    assert False"),
        ([], "def test_b(:"),
        ([], "def test_b():\n    __import__('pytest').exit('', 0)"),
    ],
    ids=["exitfirst", "collection error", "exit"],
)
def test_a_session_that_is_cut_short_is_not_stable_and_writes_no_baseline(project, tmp_path, options, second):
    (report := tmp_path / "report.json").write_text('{"verdict": "stable"}')
    more = "--asyncgraph-report=report.json", "--asyncgraph-baseline=races.json"
    project("--asyncgraph", *more, *options, test_a="def test_a(): pass", test_b=second, test_c="def test_c(): pass")
    assert json.loads(report.read_text())["verdict"] == "undecided"
    assert not (tmp_path / "races.json").exists()


def test_a_thread_of_a_wider_fixture_is_a_doubt(project):
    tests = """
    import concurrent.futures, queue, threading, pytest
    @pytest.fixture(scope="module")
    def jobs():
        jobs = queue.Queue()
        threading.Thread(target=lambda: [job.set() for job in iter(jobs.get, None)], name="helper").start()
        yield jobs
        jobs.put(None)
    @pytest.mark.parametrize("number", range(2))
    def test_it(jobs, number):
        jobs.put(done := threading.Event())
        assert done.wait(5)
    """
    output = project("--asyncgraph", test_it=tests).stdout
    assert "2 passed" in output and "test_it[1]: thread 'helper', which began before the test" in output


@pytest.mark.parametrize("suite", sorted(EXAMPLES.glob("test_*.py")), ids=lambda path: path.stem)
def test_each_example_suite_runs_under_the_flag(project, suite, tmp_path):
    result = project(
        "--asyncgraph", "--asyncgraph-budget=5", "--asyncgraph-report=report.json", "-o", f"cache_dir={tmp_path}", suite
    )
    report = json.loads((tmp_path / "report.json").read_text())
    assert result.returncode in (0, 1) and "asyncgraph itself failed" not in result.stdout, result.stdout
    unstable = {test["id"].rpartition("::")[2] for test in report["tests"] if test["verdict"] == "unstable"}
    plain = project("-o", f"cache_dir={tmp_path}", suite)
    assert report["tests"] and failed_in(result) == unstable | failed_in(plain)


def failed_in(result):
    return {line.split()[1].rpartition("::")[2] for line in result.stdout.splitlines() if line.startswith("FAILED")}


def test_two_races_whose_lines_read_alike_are_two_causes(project, tmp_path):
    test = "def test_{}():\n    log = []\n    def work():\n        log.append(1)\n"
    test += "    threading.Thread(target=work).start()\n    assert log\n"
    project(
        "--asyncgraph", "--asyncgraph-report=r.json", test_it="import threading\n" + "".join(map(test.format, "ab"))
    )
    races = json.loads((tmp_path / "r.json").read_text())["races"]
    assert [race["tests"] for race in races] == [["test_it.py::test_a"], ["test_it.py::test_b"]]


def test_a_report_that_rests_on_a_baseline_says_so(project, tmp_path):
    options = "--asyncgraph", "--asyncgraph-baseline=accepted.json", "--asyncgraph-report=r.json"
    project(*options, test_it=(EXAMPLES / "test_saves.py").read_text())
    report = json.loads((tmp_path / "r.json").read_text())
    assert "no harm comes of 1 race that the project accepts, or was warned of" in report["assumptions"]
    assert {"orders", "swept"} <= report["tests"][0].keys()
