"""Under a session's default of REPEATABLE READ the first statement fixes what later ones see, so it races with
writes.
"""

import os
import threading

import psycopg

import asyncgraph as ag

writer = psycopg.connect(os.environ["POSTGRESQL_URL"], autocommit=True)
reader = psycopg.connect(os.environ["POSTGRESQL_URL"], options=r"-c default_transaction_isolation=repeatable\ read")
writer.execute("drop table if exists price, other; create table price(v int); create table other(v int)")
writer.execute("insert into price values (0)")


def main():
    def change():
        for price in (1, 0):
            writer.execute("update price set v = %s", [price])

    threads = [threading.Thread(target=reader.execute, args=["select v from other"]), threading.Thread(target=change)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    seen = reader.execute("select v from price").fetchone()
    reader.rollback()
    return seen


result = ag.explore(main, max_seconds=30)
assert result.verdict == "unstable", result.verdict
