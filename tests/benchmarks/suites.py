"""What the flag costs a suite. In that suite's folder: `python suites.py [--again] [PYTEST ARGUMENTS]`.

With `--again` it is also run twice with the default budget, and one cache.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import ratio_row, row

ORDERED = """
import asyncio, pytest

@pytest.mark.parametrize("number", range({count}))
def test_it(number):
    async def main():
        return await asyncio.gather(asyncio.sleep(0.001, 1), asyncio.sleep(0.001, number))
    assert asyncio.run(main()) == [1, number]
"""


def session(*arguments, folder=None):
    """Its seconds, its peak of memory in MB, and what its last lines count."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "pytest", "-q", *arguments]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        lines = process.stdout.read().splitlines()
        peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
    counts = [line for line in lines if line.startswith("asyncgraph: ")][-1:]
    counts.append(lines[-1].rpartition(" in ")[0])
    return time.perf_counter() - start, peak, "; ".join(counts).removeprefix("asyncgraph: ")


def many_tests():
    with tempfile.TemporaryDirectory() as folder:
        results = []
        for count in (100, 1_000):
            Path(folder, "test_it.py").write_text(ORDERED.format(count=count))
            results.append(session("--asyncgraph", "--asyncgraph-budget=600", "--cache-clear", folder=folder))
            assert f"{count} stable" in results[-1][2]
        (few, little, _), (many, much, _) = results
        ratio_row("a suite of 1,000 tests that are searched, over 100", many, few, 12)
        row("the same, in peak memory", f"{much / little:.1f}", "at most 12", f"{much:.0f} against {little:.0f} MB")
        again, _, counts = session("--asyncgraph", folder=folder)
        assert "1000 stable" in counts
        ratio_row("the 1,000 again, over stock pytest", again, session(folder=folder)[0], 1.5)


def main(arguments):
    flags = {"no budget": ["--asyncgraph", "--asyncgraph-budget=0"]}
    if "--again" in arguments:
        arguments.remove("--again")
        flags |= {"the default budget": ["--asyncgraph"], "the same again": ["--asyncgraph"]}
    with tempfile.TemporaryDirectory() as cache:
        arguments += ["-o", f"cache_dir={cache}"]
        stock, peak, counts = session(*arguments)
        row("stock", "1.00", "", f"{stock:.1f} s, {peak:.0f} MB; {counts}")
        for name, options in flags.items():
            seconds, peak, counts = session(*arguments, *options)
            row(name, f"{seconds / stock:.2f}", "", f"{seconds:.1f} s, {peak:.0f} MB; {counts}")


if __name__ == "__main__":
    main(sys.argv[1:])
