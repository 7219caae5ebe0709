"""A duplicate insert on PostgreSQL, after the set_config call that Django makes on connecting, is not blamed on that
call or given SQLite's BEGIN IMMEDIATE.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import psycopg

import asyncgraph


def register(name):
    with psycopg.connect(os.environ["POSTGRESQL_URL"], autocommit=True) as db:
        db.execute("select set_config('TimeZone', 'UTC', false)")
        if db.execute("select 1 from ag_people where name = %s", [name]).fetchone() is None:
            db.execute("insert into ag_people(name) values (%s)", [name])


def main():
    with psycopg.connect(os.environ["POSTGRESQL_URL"], autocommit=True) as db:
        db.execute("drop table if exists ag_people")
        db.execute("create table ag_people(name text)")
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(register, "aa"))
        return db.execute("select count(*) from ag_people").fetchone()[0]


text = str(asyncgraph.explore(main, max_seconds=25).races[0])
print(text)
assert "BEGIN IMMEDIATE" not in text and "set_config" not in text
