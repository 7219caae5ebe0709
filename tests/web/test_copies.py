"""The scratch copies on real servers."""

import contextlib
import os
import random
import re
import signal
import subprocess
import time

import pytest
from helpers import with_the_command
from shops import WITHOUT_SLOW_PLUGINS, copy_of, failures_of_first_requests, pytest_in
from stores.connections import ask, connect

from asyncgraph.watch.adapters.drivers import PYMYSQL
from asyncgraph.watch.adapters.for_psycopg import PSYCOPG
from asyncgraph.watch.adapters.stores import StoreCall
from asyncgraph.web import copies
from asyncgraph.web.messages import Refused

pytestmark = pytest.mark.servers
LEDGER = """
    drop schema if exists ledger cascade; create schema ledger;
    create table ledger.accounts (id int primary key, paid int); insert into ledger.accounts values (1, 0), (2, 0);
    create table ledger.payments (id serial, account int references ledger.accounts)
"""
RICH = """
    create schema "Rich"; create type "Rich".mood as enum ('sad', 'glad');
    create domain "Rich".count as int default 1 check (value > 0);
    create table "Rich"."Parents" (id int generated always as identity primary key, t text unique, gone int);
    alter table "Rich"."Parents" drop gone;
    create table "Rich".children (
        id serial, parent int references "Rich"."Parents" on delete restrict, mood "Rich".mood, n "Rich".count,
        twice int generated always as (n * 2) stored, doc jsonb, bytes bytea, list text[]);
    create unique index on "Rich"."Parents" (lower(t));
    create view "Rich".moods as select mood from "Rich".children;
    create materialized view "Rich".names as select t from "Rich"."Parents"; create unique index on "Rich".names (t);
    create function "Rich".cheer() returns trigger language plpgsql as $$ begin new.mood = 'glad'; return new; end $$;
    insert into "Rich"."Parents" (t) values ('100%s é $q$ ''"');
    insert into "Rich".children (parent, mood, doc, bytes, list) values (1, 'sad', 'null', '\\x00ff', '{a,NULL}');
    refresh materialized view "Rich".names;
    create trigger cheer before insert on "Rich".children for each row execute function "Rich".cheer()
"""


def url_of(driver):
    if driver.startswith("mysql"):
        return f"{driver}://root@/shop?unix_socket={os.environ['MYSQL_SOCKET']}"
    return os.environ["POSTGRESQL_URL"].replace("postgresql", f"postgresql+{driver}", 1)


def test_what_a_fixture_has_not_committed_is_copied(tmp_path):
    drivers = {"URLS": ["psycopg", "psycopg2", "mysql+pymysql", "mysql+mysqldb"], "ASYNC_URLS": ["asyncpg", "psycopg"]}
    urls = {name: " ".join(map(url_of, each)) for name, each in drivers.items()}
    failures = failures_of_first_requests("sqlalchemy_shop", tmp_path, "-k", "not overridden and not first", **urls)
    assert [name.partition("[")[0] for name in failures] == ["flask_racy"] * 4 + ["lasting"] * 4 + ["awaited"] * 2
    assert all("both succeed" in text and "Checked: " in text for text in failures.values())
    assert all(re.findall(r"request (\d) sends UPDATE", text) == ["2", "1"] for text in failures.values())
    assert all("with_for_update()" in text for name, text in failures.items() if "flask" in name)


@contextlib.contextmanager
def copy_through(connection, server, driver):
    try:
        snapshot = copies.snapshot_of(StoreCall(server, connection, "select 1", None, driver))
        with contextlib.closing(driver.connector_of(connection)(snapshot.restore(""))) as copy:
            yield snapshot, lambda sql: [tuple(row) for row in copy.rows(sql, ())]
    finally:
        copies.drop_all()


def test_a_copy_has_the_schema_the_rows_and_the_next_ids():
    with contextlib.closing(connect("psycopg")) as connection:
        connection.execute(RICH)
        with copy_through(connection, "PostgreSQL", PSYCOPG) as (snapshot, on_the_copy):
            for table in ('"Parents"', "children", "moods", "names"):
                query = f'select whole::text from "Rich".{table} whole'
                assert on_the_copy(query) == list(ask(connection, query))
            insert = """insert into "Rich".children (parent, mood) values (1, 'sad') returning id, mood::text, twice"""
            assert on_the_copy(insert) == list(ask(connection, insert)) == [(2, "glad", 2)]
            assert snapshot.changes()["children"].new_ids == {"id": {"2"}}
            with pytest.raises(Exception, match="duplicate key"):
                on_the_copy('insert into "Rich"."Parents" (t) select upper(t) from "Rich"."Parents"')
            snapshot.restore("")
            assert snapshot.changes() == {}


def test_what_cannot_be_copied_is_refused_and_the_transaction_goes_on():
    with contextlib.closing(connect("psycopg")) as connection:
        connection.execute("create table parted (n int) partition by range (n)")
        with pytest.raises(Refused, match="partitioned"), copy_through(connection, "PostgreSQL", PSYCOPG):
            pass
        assert ask(connection, "select count(*) from parted") == ((0,),)


def test_a_copy_on_mysql_has_the_rows():
    with contextlib.closing(connect("pymysql")) as connection:
        ask(connection, "drop table if exists varied")
        columns = "id serial, t text charset utf8mb4, b blob, j json, d datetime(6), f bit(3), n int as (1)"
        ask(connection, f"create table varied ({columns})")
        ask(connection, "insert into varied (t, b, j, d, f) values (%s, %s, '[1]', now(6), 5)", "é '\\ 😀%s", b"\0\xff")
        ask(connection, "insert into varied () values ()")
        with copy_through(connection, "MySQL", PYMYSQL) as (_, on_the_copy):
            assert on_the_copy("select * from varied") == list(ask(connection, "select * from varied"))
        ask(connection, "drop table varied")


def test_killed_at_any_moment_it_leaves_what_the_plain_test_leaves(tmp_path):
    redis = pytest.importorskip("redis").Redis.from_url(os.environ["REDIS_URL"])
    copy_of("committing_shop", tmp_path)
    done, rng = tmp_path / "done", random.Random(0)
    command = ["pytest", *WITHOUT_SLOW_PLUGINS, "--asyncgraph"]

    def start_afresh():
        database.execute(LEDGER)
        redis.flushdb()
        done.unlink(missing_ok=True)

    def contents():
        tables = "table ledger.accounts order by id", "table ledger.payments"
        rows = [ask(database, query) for query in (*tables, "select last_value from ledger.payments_id_seq")]
        return rows, {key: redis.get(key) for key in redis.scan_iter()}

    def scratch():
        return ask(database, "select datname from pg_database where datname like 'asyncgraph%'")

    with contextlib.closing(connect("psycopg", autocommit=True)) as database:
        start_afresh()
        assert pytest_in(tmp_path, DONE=str(done)).returncode == 0
        plain, killed_in_a_search = contents(), 0
        for _ in range(4):
            start_afresh()
            environment = with_the_command() | {"DONE": str(done)}
            with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.DEVNULL) as process:
                while not done.exists() and process.poll() is None:
                    time.sleep(0.01)
                time.sleep(rng.uniform(0, 1.5))
                process.send_signal(signal.SIGKILL)
            killed_in_a_search += process.returncode == -signal.SIGKILL and bool(scratch())
            assert contents() == plain
        start_afresh()
        last = pytest_in(tmp_path, "--asyncgraph", "--asyncgraph-budget=2", DONE=str(done))
        assert last.returncode == 0 and re.search(r"; \d requests? overlapped", last.stdout)
        assert (contents(), scratch()) == (plain, ()) and "db13" not in redis.info("keyspace") and killed_in_a_search
        database.execute("drop schema ledger cascade")
