"""Updates of two rows meet in a unique index on another column, so the violation should be found."""

import contextlib
import os
import threading

import psycopg

import asyncgraph as ag

one, two = (psycopg.connect(os.environ["POSTGRESQL_URL"], autocommit=True) for _ in range(2))
one.execute("drop table if exists seats; create table seats(id int primary key, seat text unique)")


def main():
    one.execute("delete from seats; insert into seats values (1, 'a'), (2, 'b')")
    seen = []

    def change():
        one.execute("update seats set seat = 'c' where id = 1")
        one.execute("update seats set seat = 'd' where id = 1")

    def look():
        with contextlib.suppress(psycopg.errors.UniqueViolation):
            seen.append(two.execute("update seats set seat = 'c' where id = 2").rowcount)

    threads = [threading.Thread(target=change), threading.Thread(target=look)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    return seen


result = ag.explore(main, max_seconds=30)
assert result.verdict == "unstable", result.verdict
