"""Rewrites and verifies every function of this Python's library and installed packages, and counts those refused.

python tests/benchmarks/rewriting.py [FOLDER...]
"""

import collections
import sys
import sysconfig
import types
import warnings
from pathlib import Path

from asyncgraph.watch.rewrite import rewrite


def code_in(file):
    """Every code object of a file. A file that this Python cannot compile has none."""
    try:
        with warnings.catch_warnings(action="ignore"):
            found = [compile(file.read_bytes(), str(file), "exec", dont_inherit=True)]
    except (SyntaxError, ValueError):
        return []
    for code in found:
        found += [each for each in code.co_consts if isinstance(each, types.CodeType)]
    return found


def refusals(codes):
    """The functions that would be left unwatched, by the reason."""
    found = collections.defaultdict(list)
    for code in codes:
        if isinstance(reason := rewrite(code, None), str):
            found[reason].append(f"{code.co_filename}:{code.co_firstlineno}")
    return found


def main():
    folders = [Path(each) for each in sys.argv[1:] or map(sysconfig.get_path, ("stdlib", "purelib"))]
    files = {
        file
        for folder in folders
        for file in folder.rglob("*.py")
        if "site-packages" not in file.relative_to(folder).parts
    }
    count, refused = 0, collections.defaultdict(list)
    for file in sorted(files):
        count += len(codes := code_in(file))
        for reason, places in refusals(codes).items():
            refused[reason] += places
    for reason, places in refused.items():
        print(f"{len(places)}: {reason}, as at {places[0]}")
    print(
        f"Python {sys.version.split()[0]}: {sum(map(len, refused.values()))} of {count:,} functions are left unwatched"
    )


if __name__ == "__main__":
    main()
