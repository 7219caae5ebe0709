"""Starting up, and sweeping."""

from helpers import EXAMPLES
from timing import command, median, ratio_row, row


def starting():
    imports = ["import numpy", "import asyncgraph", "import asyncgraph; asyncgraph.Session"]
    numpy, *times = median(*(command("-c", code) for code in imports), command("-m", "asyncgraph", "--help"), repeats=3)
    labels = ["`import asyncgraph`", "the same, and first use", "`asyncgraph --help`"]
    for label, seconds in zip(labels, times, strict=True):
        ratio_row(f"{label}, over `import numpy`", seconds, numpy, 2)


def sweeping():
    sweep = "-m", "asyncgraph", "sweep", EXAMPLES / "racing_assigns.py", "--seeds", 200
    one, two = median(*(command(*sweep, "--jobs", jobs) for jobs in (1, 2)))
    row(
        "`sweep` of 200 short seeds, one core over two",
        f"{one / two:.2f}",
        "at least 1.7",
        f"{one:.2f} against {two:.2f} s",
    )
