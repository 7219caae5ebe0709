"""A server function may write anything, also when the parser knows its name from another dialect."""

import os
import threading

import psycopg

import asyncgraph as ag

one, two = (psycopg.connect(os.environ["POSTGRESQL_URL"], autocommit=True) for _ in range(2))
one.execute("drop table if exists cash; create table cash(v int); insert into cash values (0)")
one.execute(
    "create or replace function search(int, text) returns int as 'update cash set v = $1 returning v' language sql"
)


def main():
    seen = []

    def change():
        one.execute("select search(1, 'a')")
        one.execute("select search(0, 'a')")

    def look():
        seen.extend(two.execute("select v from cash"))

    threads = [threading.Thread(target=change), threading.Thread(target=look)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    return seen


result = ag.explore(main, max_seconds=30)
assert result.verdict == "unstable", result.verdict
