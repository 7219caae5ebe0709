"""One adapter for each database driver. Each loads only when the program imports its driver."""

from __future__ import annotations

import contextlib
import functools
import importlib
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...runtime.replacing import SharedPatches, when_imported

_DRIVERS = {
    "asyncpg": "for_asyncpg",
    "psycopg": "for_psycopg",
    "sqlite3": "for_sqlite",
    "redis.connection": "for_redis",
    "redis.asyncio.connection": "for_redis",
}
rewrites: dict[str, str] = {}  # statements, each with what to send in its place while advice is being checked


def _patches_of(adapter: str, driver: Any) -> Any:
    return importlib.import_module("." + adapter, __name__).patches(driver)


def _install(stack: contextlib.ExitStack) -> None:
    for driver, adapter in _DRIVERS.items():
        stack.enter_context(when_imported(driver, functools.partial(_patches_of, adapter)))


installed = SharedPatches(_install)
