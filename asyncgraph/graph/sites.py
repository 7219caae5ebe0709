"""Where in the user's code an op was made or a run was called."""

from __future__ import annotations

import functools
import linecache
import os
import sys
from typing import NamedTuple

PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Site(NamedTuple):
    file: str
    line: int

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    @property
    def brief(self) -> str:
        """With the file's name alone, for text that is read away from this directory."""
        return f"{os.path.basename(self.file)}:{self.line}"

    def __str__(self) -> str:
        return f"{self.file.removeprefix(os.getcwd() + os.sep)}:{self.line}"


_shared_site = functools.lru_cache(maxsize=4096)(Site)


def caller_site(libraries: str | tuple[str, ...] = PACKAGE_DIRECTORY) -> Site:
    """The innermost frame whose file is not under one of `libraries`."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(libraries) and (caller := frame.f_back) is not None:
        frame = caller
    return _shared_site(frame.f_code.co_filename, frame.f_lineno)
