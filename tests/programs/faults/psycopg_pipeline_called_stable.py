"""Every statement of a pipeline counts, so its first races with a read of that table."""

import os
import threading

import psycopg

import asyncgraph as ag

one, two = (psycopg.connect(os.environ["POSTGRESQL_URL"], autocommit=True) for _ in range(2))
one.execute("drop table if exists flag, trail; create table flag(v int); create table trail(v int)")
one.execute("insert into flag values (0)")


def main():
    seen = []

    def change():
        for v in (1, 0):
            with one.pipeline():
                one.execute("update flag set v = %s", [v])
                one.execute("delete from trail")

    def look():
        seen.extend(two.execute("select v from flag"))

    threads = [threading.Thread(target=change), threading.Thread(target=look)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    return seen


result = ag.explore(main, max_seconds=30)
assert result.verdict == "unstable", result.verdict
