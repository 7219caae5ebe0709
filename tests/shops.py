"""Runs one of the applications in `programs/web/` under `pytest --asyncgraph`."""

import json
import re
import subprocess
from typing import NamedTuple

from helpers import PROGRAMS, with_the_command

WITHOUT_SLOW_PLUGINS = "-q -p no:cacheprovider -p no:hypothesispytest".split()


class Report(NamedTuple):
    output: str
    status: int
    tests: dict  # by the name of each, without `test_`
    races: dict  # by the name of each test that shows one


def copy_of(program, folder):
    (path := folder / f"test_{program}.py").write_text((PROGRAMS / "web" / f"{program}.py").read_text())
    return path


def pytest_in(folder, *options, **environment):
    command = ["pytest", *WITHOUT_SLOW_PLUGINS, *options]
    return subprocess.run(
        command, cwd=folder, env=with_the_command() | environment, capture_output=True, text=True, timeout=200
    )


def failures_of_first_requests(program, folder, *options, **environment):
    """Each test's first request meets its own copy. With no search of the test itself, this is quick."""
    copy_of(program, folder)
    output = pytest_in(folder, "--asyncgraph-schedule=rq1:1+1:", *options, **environment).stdout
    # Where `CI` is set, pytest's summary repeats each failure in full.
    failures = output.partition("short test summary info")[0]
    assert "could not be overlapped" not in output and "ERROR" not in output, output
    parts = re.split(r"(?m)^_+ test_(\S+) _+$", failures)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def report_on(program, folder, *options, **environment):
    copy_of(program, folder)
    done = pytest_in(folder, "--asyncgraph", "--asyncgraph-report=report.json", *options, **environment)
    whole = json.loads((folder / "report.json").read_text())
    tests = {each["id"].rpartition("::test_")[2]: each for each in whole["tests"]}
    races = {test.rpartition("::test_")[2]: each for each in whole["races"] for test in each["tests"]}
    return Report(done.stdout, done.returncode, tests, races)
