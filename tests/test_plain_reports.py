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
