"""Two threads that each connect, look for a row, insert it if missing and disconnect are seen to conflict, and are
never called stable.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import psycopg

import asyncgraph


def register(name):
    db = psycopg.connect(os.environ["POSTGRESQL_URL"], autocommit=True)
    cursor = db.cursor()
    cursor.execute("select id from ag_names where name = %s", [name])
    if cursor.fetchone() is None:
        cursor.execute("insert into ag_names(name) values (%s)", [name])
    db.close()


def main():
    db = psycopg.connect(os.environ["POSTGRESQL_URL"], autocommit=True)
    db.execute("drop table if exists ag_names")
    db.execute("create table ag_names(id serial, name text)")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(register, "aa"))
    (count,) = db.execute("select count(*) from ag_names").fetchone()
    db.close()
    return count


result = asyncgraph.explore(main, max_seconds=40)
print(result.verdict, result.values_of(), result.reason, result.states)
assert sorted(result.values_of()) == [1, 2]
assert "watching missed" not in (result.reason or ""), "only the last, blind orders found it"
