"""Reports on ordinary code say nothing that misleads."""

import json

import pytest
from helpers import EXAMPLES, cli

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


def test_work_that_never_ends_is_not_to_be_joined(tmp_path):
    source = "import threading\nlog = []\ndef serve():\n    log.append(1)\n    threading.Event().wait()\n"
    source += "threading.Thread(target=serve, daemon=True).start()\nassert log == [1]"
    (advice,) = report("explore", tmp_path, source)["races"][0]["fix"]["advice"]
    assert "joining" not in advice
