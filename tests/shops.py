"""Runs one of the applications in `programs/web/` under `pytest --asyncgraph`."""

import json
import subprocess
from typing import NamedTuple

from helpers import PROGRAMS, with_the_command

WITHOUT_SLOW_PLUGINS = "-q -p no:cacheprovider -p no:hypothesispytest".split()


class Report(NamedTuple):
    output: str
    status: int
    tests: dict  # by the name of each, without `test_`
    races: dict  # by the name of the first test that shows each


def copy_of(program, folder):
    (path := folder / f"test_{program}.py").write_text((PROGRAMS / "web" / f"{program}.py").read_text())
    return path


def pytest_in(folder, *options, **environment):
    command = ["pytest", *WITHOUT_SLOW_PLUGINS, *options]
    return subprocess.run(
        command, cwd=folder, env=with_the_command() | environment, capture_output=True, text=True, timeout=200
    )


def report_on(program, folder, *options, **environment):
    copy_of(program, folder)
    done = pytest_in(folder, "--asyncgraph", "--asyncgraph-report=report.json", *options, **environment)
    whole = json.loads((folder / "report.json").read_text())
    tests = {each["id"].rpartition("::test_")[2]: each for each in whole["tests"]}
    races = {each["tests"][0].rpartition("::test_")[2]: each for each in whole["races"]}
    return Report(done.stdout, done.returncode, tests, races)
