"""Tells the user's own files from libraries."""

import functools
import os
import sys
from io import FileIO
from os import access, listdir
from typing import Set

PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_PYTHONS = os.path.dirname(os.__file__) + os.sep


@functools.lru_cache(maxsize=None)
def is_library(file: str) -> bool:
    """Whether a file is Python's, an installed package's or ours."""
    if file.startswith((PACKAGE_DIRECTORY, _PYTHONS, "<frozen")):
        return True
    if file.endswith((".pyx", ".pxd")) and not access(file, os.F_OK):
        return True  # Cython's code keeps the path at which it was built
    if file.startswith("<") and not file.startswith(("<stdin", "<string", "<ipython", "<doctest", "<python-input")):
        return True  # code that a library has generated
    if any(f"{os.sep}{folder}{os.sep}" in file for folder in ("site-packages", "dist-packages")):
        return True
    folders = [each.rstrip(os.sep) + os.sep for each in sys.path if each and isinstance(each, str)]
    return any(
        file[len(each) :].partition(os.sep)[0] in _installed_in(each) for each in folders if file.startswith(each)
    )


@functools.lru_cache(maxsize=None)
def _installed_in(folder: str) -> Set[str]:
    """The top-level names that pip has put there, as with `--target`.

    This can run in the middle of a test that has patched `open` or `os.path`, so it calls neither.
    """
    names: Set[str] = set()
    try:
        for each in listdir(folder):
            record = folder + each + os.sep + "RECORD"
            if each.endswith(".dist-info") and access(record, os.R_OK):
                with FileIO(record) as file:
                    lines = file.readall().decode().splitlines()
                names.update(line.partition(",")[0].partition("/")[0] for line in lines)
    except OSError:  # it is a zip file, or does not exist
        pass
    return names
