"""Reports on ordinary code say nothing that misleads."""

import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import EXAMPLES, cli

import asyncgraph as ag

pytestmark = pytest.mark.slow


def report(command, folder, source):
    (folder / "program.py").write_text(source)
    return json.loads(cli(command, "program.py", "--json", "--quiet", cwd=folder).stdout)


@pytest.mark.parametrize(("second", "races"), [("desk", 0), ("lamp", 1)])
def test_calls_whose_fed_keys_differ_do_not_race(second, races, tmp_path):
    source = (EXAMPLES / "order_service.py").read_text().replace('Order("desk", 1)', f'Order("{second}", 1)')
    assert sum(race["code"] == "threads" for race in report("check", tmp_path, source)["races"]) == races


@pytest.mark.parametrize("decorator", ["dataclasses.dataclass", "dataclasses.dataclass(frozen=True)"])
def test_a_dataclass_that_is_made_while_watching_is_watched(decorator, tmp_path):
    source = f"import dataclasses, threading\n@{decorator}\nclass Point:\n    x: int\n"
    source += "thread = threading.Thread(target=Point, args=[1])\nthread.start()\nprint(Point(1) == Point(2))"
    found = report("explore", tmp_path, source)
    assert (found["verdict"], found["doubts"]) == ("stable", [])


def test_advice_to_order_two_runs_of_one_line_names_it_once(tmp_path):
    source = "import threading\nlog = []\ndef note(name):\n    log.append(name)\n"
    source += "both = [threading.Thread(target=note, args=name) for name in 'ab']\n"
    source += "[each.start() for each in both]\n[each.join() for each in both]\nassert log == ['a', 'b']"
    (advice,) = report("explore", tmp_path, source)["races"][0]["fix"]["advice"]
    assert advice.count("program.py:4") == 1 and "wait until thread note #1 is done with it" in advice


NOT_WAITED_FOR = """import asyncio, concurrent.futures, threading
from unittest import mock
notify = mock.Mock()
def work():
    notify(1)
async def work_later():
    await asyncio.sleep(0.01)
    notify(1)
def check():
    notify.assert_called_once_with(1)
async def check_after(start):
    started = start()
    await asyncio.sleep(0.01)
    notify.assert_called_once_with(1)
"""


@pytest.mark.parametrize(
    ("start", "line", "means"),
    [
        ("threading.Thread(target=work).start()\ncheck()", 10, "by joining it"),
        ("concurrent.futures.ThreadPoolExecutor().submit(work)\ncheck()", 10, "by calling its future's result()"),
        ("asyncio.run(check_after(lambda: asyncio.create_task(work_later())))", 14, "by awaiting it"),
    ],
)
def test_work_that_nobody_waits_for_gets_checked_advice_to_wait(start, line, means, tmp_path):
    race = report("explore", tmp_path, NOT_WAITED_FOR + start)["races"][0]
    (advice,) = race["fix"]["advice"]
    assert advice.startswith(f"before program.py:{line}, wait for ") and f"{means}. Checked: " in advice
    assert race["resources"][0] in ("Mock._mock_call_count", "Mock._mock_call_args")


def test_a_read_that_fails_before_the_write_is_ever_made_is_told_as_made(tmp_path):
    source = "import os, threading\nlog = []\nthreading.Thread(target=lambda: log.append(1), daemon=True).start()\n"
    race = report("explore", tmp_path, source + "assert log == [1]")["races"][0]
    assert [(each["line"], each["action"]) for each in race["accesses"]] == [
        (4, "reads it"),
        (3, "would write it later"),
    ]


@pytest.mark.parametrize("idles", ["stop.wait()", "while not stop.is_set(): time.sleep(0.1)"])
def test_work_that_a_later_line_stops_is_not_to_be_joined(idles, tmp_path):
    source = (
        f"import threading, time\nlog, stop = [], threading.Event()\ndef serve():\n    log.append(1)\n    {idles}\n"
    )
    source += "threading.Thread(target=serve).start()\nseen = len(log)\nstop.set()\nassert seen"
    (advice,) = report("explore", tmp_path, source)["races"][0]["fix"]["advice"]
    assert advice.startswith("make the main thread at program.py:7 wait until thread serve has passed program.py:4")


def test_a_failure_while_a_thread_is_stopped_half_way_repeats(project, tmp_path):
    test = "import threading\ndef test_it(tmp_path):\n    path = tmp_path / 'state.txt'\n    path.write_text('old')\n"
    test += "    def save():\n        path.write_text('new')\n    threading.Thread(target=save).start()\n"
    project("--asyncgraph", "--asyncgraph-report=r.json", test_it=test + "    assert path.read_text()")
    (race,) = json.loads((tmp_path / "r.json").read_text())["races"]
    assert race["replays"]["repeated"] == race["replays"]["tried"]
    assert sorted(each["called_from"]["line"] for each in race["accesses"]) == [6, 8]
    assert race["fix"]["advice"][0].startswith("hold one threading.Lock at line 6, and at line 8. Checked: ")


def take_the_last_job():
    jobs = queue.Queue()
    jobs.put(1)

    def work():
        if not jobs.empty():
            jobs.get_nowait()

    with ThreadPoolExecutor(2) as pool:
        return [each.result() for each in [pool.submit(work), pool.submit(work)]]


def test_a_race_inside_pythons_library_is_told_in_the_users_lines_and_each_job_ends_in_its_place():
    (race,) = ag.explore(take_the_last_job).races
    assert "if not jobs.empty():" in str(race) and "queue.py" not in str(race)
    endings = [(each.lane, each.ending) for each in race._witness.events if each.lane.startswith("thread work")]
    assert endings[1:] == [("thread work #2", "ends"), ("thread work #1", "raises an error")]


def miss_a_notify():
    ready = threading.Condition()

    def wait():
        with ready:
            return ready.wait(5)

    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(wait)
        with ready:
            ready.notify()
        assert waiter.result()


def test_nobody_is_advised_to_wait_until_a_line_has_passed_that_waits_for_them():
    (race,) = ag.explore(miss_a_notify).races
    assert "has passed" not in str(race.fix)


def start_and_look():
    log = []
    threading.Thread(target=lambda: log.append(1)).start()
    return len(log)


def test_a_thread_that_never_began_takes_no_part_in_the_next_order():
    result = ag.explore(start_and_look)
    assert (sorted(result.values_of()), result.complete) == ([0, 1], True)
    assert [ag.run(start_and_look, schedule=each.schedule) for each in result.outcomes] == result.values_of()
