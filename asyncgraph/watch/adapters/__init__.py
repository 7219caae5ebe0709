"""One adapter for each database driver. Each loads only when the program imports its driver."""

from __future__ import annotations

import contextlib
import functools
import importlib
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...runtime.replacing import SharedPatches, when_imported

# Each driver's module, with the function that gives its patches.
_ADAPTERS = {
    "asyncpg": "drivers.for_asyncpg",
    "psycopg2": "drivers.for_psycopg2",
    "pymysql": "drivers.for_pymysql",
    "MySQLdb.connections": "drivers.for_mysqlclient",
    "psycopg": "for_psycopg.patches",
    "sqlite3": "for_sqlite.patches",
    "redis.connection": "for_redis.patches",
    "redis.asyncio.connection": "for_redis.patches",
}
rewrites: dict[str, str] = {}  # statements, each with what to add to its end while advice is being checked


def _patches_of(adapter: str, driver: Any) -> Any:
    module, _, function = adapter.partition(".")
    patches = getattr(importlib.import_module("." + module, __name__), function)(driver)
    return [importlib.import_module(".sessions", __name__).for_one_run(), *patches]


def _install(stack: contextlib.ExitStack) -> None:
    for driver, adapter in _ADAPTERS.items():
        stack.enter_context(when_imported(driver, functools.partial(_patches_of, adapter)))


installed = SharedPatches(_install)
