"""Where in the user's code an op was made, a run was called, or a task waits."""

from __future__ import annotations

import functools
import linecache
import os
import sys
from collections.abc import Sequence
from types import CodeType, FrameType
from typing import Any, NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import PACKAGE_DIRECTORY, is_library
from .unpatched import getframe

_OUTER_FRAMES = 8  # how far above an op's own line its callers are kept
_CACHED_SITES = 8192


_FIRST_DIRECTORY = os.path.join(os.getcwd(), "")  # a command's reruns work in other ones


class Site(NamedTuple):
    file: str
    line: int

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    @property
    def brief(self) -> str:
        """With the file's name alone, for text that is read away from this directory."""
        return str(self) if is_library(self.file) else f"{os.path.basename(self.file)}:{self.line}"

    @property
    def package(self) -> str:
        """The library that it is in."""
        return _inside_library(self.file).replace(os.sep, ".").partition(".")[0]

    @property
    def is_in_stdlib(self) -> bool:
        return is_library(self.file) and self.package in sys.stdlib_module_names

    def __str__(self) -> str:
        if is_library(self.file):
            return f"{_inside_library(self.file)}:{self.line}"
        return f"{self.file.removeprefix(os.getcwd() + os.sep).removeprefix(_FIRST_DIRECTORY)}:{self.line}"


@functools.lru_cache(1024)
def _inside_library(file: str) -> str:
    """A library's file from its package down, as in `jmespath/parser.py`."""
    folder = os.path.dirname(file)
    while os.path.isfile(os.path.join(folder, "__init__.py")):
        folder = os.path.dirname(folder)
    return file.removeprefix(folder + os.sep).removeprefix("<frozen ").removesuffix(">")


class NestedSite(Site):
    """A site that also knows the lines that led to it. It compares as the line alone."""

    callers: tuple[Site, ...] = ()  # the nearest first


def nested(chain: Sequence[Site]) -> Site:
    site = NestedSite(*chain[0])
    site.callers = tuple(chain[1:])
    return site


def chain_of(site: Site) -> tuple[Site, ...]:
    return (site, *getattr(site, "callers", ()))


_sites: dict[tuple[Any, ...], tuple[Site, list[CodeType]]] = {}


def creation_site() -> Site:
    """The innermost line outside asyncgraph and Dask's `compute`, and the user's lines that called it."""
    frame: Any = getframe(2)
    while frame.f_back is not None and (
        frame.f_code.co_filename.startswith(PACKAGE_DIRECTORY) or frame.f_globals.get("__name__") == "dask.base"
    ):
        frame = frame.f_back
    frames: list[FrameType] = []
    key: tuple[int, ...] = ()
    while frame is not None and len(frames) < _OUTER_FRAMES:
        frames.append(frame)
        key += (id(frame.f_code), frame.f_lasti)
        frame = None if frame.f_code.co_name == "<module>" else frame.f_back
    if (known := _sites.get(key)) is None:
        if len(_sites) > _CACHED_SITES:
            _sites.clear()
        own = [each for each in frames if each is frames[0] or not is_library(each.f_code.co_filename)]
        chain = [Site(each.f_code.co_filename, each.f_lineno) for each in own]
        known = _sites[key] = nested(chain), [each.f_code for each in frames]  # an id lasts while its code lives
    return known[0]


def user_site(frame: FrameType | None = None) -> Site | None:
    """The innermost line of the user's own, from `frame` or else the caller outwards."""
    frame = frame or getframe(1)
    while frame is not None and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return None if frame is None else Site(frame.f_code.co_filename, frame.f_lineno)
