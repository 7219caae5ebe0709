"""`explore` should not say stable when a thread can read another's uncommitted row through the SQLite connection that
they share.
"""

import sqlite3
import threading

import asyncgraph as ag


def main(work=lambda: None):
    db = sqlite3.connect(":memory:", check_same_thread=False)
    db.execute("create table orders(id)")
    seen = []

    def first():
        db.execute("insert into orders values (1)")
        work()
        db.rollback()

    def second():
        seen.append(db.execute("select count(*) from orders").fetchone())

    threads = [threading.Thread(target=first), threading.Thread(target=second)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return seen


result = ag.explore(main, max_seconds=10)
assert result.verdict != "stable", (result.verdict, result.values_of())
