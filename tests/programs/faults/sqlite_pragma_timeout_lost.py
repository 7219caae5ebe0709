"""A busy timeout that the program sets with a PRAGMA should hold, so this insert waits for the lock and succeeds."""

import sqlite3
import tempfile
import threading
import time

import asyncgraph as ag


def main():
    with tempfile.TemporaryDirectory() as folder:
        mine, other = (
            sqlite3.connect(f"{folder}/db", 0.1, isolation_level=None, check_same_thread=False) for _ in "ab"
        )
        mine.execute("pragma busy_timeout = 30000")
        other.executescript("create table t(v); begin immediate")
        thread = threading.Thread(target=lambda: (time.sleep(1), other.execute("commit")))
        thread.start()
        try:
            return mine.execute("insert into t values (1)").rowcount
        finally:
            thread.join()


assert main() == 1
assert ag.run(main, seed=0) == 1
