"""Tells the user's own files from libraries."""

import functools
import os

PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_PYTHONS = os.path.dirname(os.__file__) + os.sep


@functools.lru_cache(maxsize=None)
def is_library(file: str) -> bool:
    """Whether a file is Python's, an installed package's or ours."""
    if file.startswith((PACKAGE_DIRECTORY, _PYTHONS, "<frozen")):
        return True
    if file.startswith("<") and not file.startswith(("<stdin", "<string", "<ipython", "<doctest", "<python-input")):
        return True  # code that a library has generated
    return any(f"{os.sep}{folder}{os.sep}" in file for folder in ("site-packages", "dist-packages"))
