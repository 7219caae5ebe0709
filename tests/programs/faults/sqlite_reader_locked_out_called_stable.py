"""With no timeout, a SELECT fails while another connection holds the exclusive lock, so both outcomes should be
found.
"""

import contextlib
import sqlite3
import tempfile
import threading

import asyncgraph as ag


def main():
    folder, seen = tempfile.TemporaryDirectory(), []
    one, two = (
        sqlite3.connect(f"{folder.name}/db", isolation_level=None, check_same_thread=False, timeout=0) for _ in "ab"
    )
    one.execute("create table t(v)")

    def change():
        one.execute("begin exclusive")
        one.execute("commit")

    def look():
        with contextlib.suppress(sqlite3.OperationalError):
            seen.append(two.execute("select v from t").fetchall())

    threads = [threading.Thread(target=change), threading.Thread(target=look)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    return seen


result = ag.explore(main, max_seconds=20)
assert result.verdict == "unstable", result.verdict
