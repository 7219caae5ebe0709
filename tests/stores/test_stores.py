"""Rows and keys as state: on SQLite here, and on the servers that POSTGRESQL_URL and REDIS_URL name."""

import asyncio
import contextlib
import os
import sqlite3
import threading

import pytest

import asyncgraph as ag
from asyncgraph.runtime.control import controlling
from asyncgraph.runtime.observer import Observer
from asyncgraph.runtime.scope import Scope
from asyncgraph.search.orders import Order
from asyncgraph.search.trials import set_to_try
from asyncgraph.watch.adapters import redis_keys
from asyncgraph.watch.adapters.statements import parse

TABLE = (
    "drop table if exists stock; create table stock(id int primary key, n int); insert into stock values (1, 0), (2, 0)"
)


def in_threads(job, *arguments):
    threads = [threading.Thread(target=job, args=(each,)) for each in arguments]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


@pytest.mark.parametrize(
    "sql, wanted",
    [
        ("select n from t where id = 3 and n > 1", [("t", "read", {"id": 3})]),
        ("select n from t where id = 3 or n = 1", [("t", "read", {})]),
        ("select n from t where id = 3 for update", [("t", "lock", {"id": 3})]),
        ("update t set id = 4 where id = 3", [("t", "update", {})]),
        ("insert into t (id) select id from u", [("t", "insert", {}), ("u", "read", {})]),
        ("with gone as (delete from t returning *) select * from gone", None),
        ("this is no statement", None),
    ],
)
def test_what_a_statement_touches(sql, wanted):
    statement = parse(sql, "postgres")
    assert (statement and sorted(use[:3] for use in statement.uses)) == wanted


@pytest.mark.parametrize(
    "begin, rows, wanted", [("", [1, 1], [1, 2]), ("", [1, 2], [2]), ("begin immediate", [1, 1], [2])]
)
def test_sqlite(tmp_path, begin, rows, wanted):
    def connect():
        connection = sqlite3.connect(tmp_path / "shop.db")
        connection.execute("pragma synchronous = off")
        return contextlib.closing(connection)

    def add(row):
        with connect() as connection, connection:
            connection.execute(begin)
            (count,) = connection.execute("select n from stock where id = ?", [row]).fetchone()
            connection.execute("update stock set n = ? where id = ?", [count + 1, row])

    def main():
        with connect() as connection:
            connection.executescript(TABLE)
            in_threads(add, *rows)
            return connection.execute("select sum(n) from stock").fetchone()[0]

    result = ag.explore(main)
    assert (result.complete, sorted(result.values_of())) == (True, wanted)
    for race in result.races:
        assert race.resources[0] == "stock[id = 1]", str(race)
        assert "update stock set n = ? where id = ?" in str(race) and "BEGIN IMMEDIATE" in str(race)


@pytest.fixture
def postgresql():
    import psycopg

    def reset():
        with psycopg.connect(os.environ["POSTGRESQL_URL"]) as connection:
            connection.execute(TABLE)

    def total():
        with psycopg.connect(os.environ["POSTGRESQL_URL"]) as connection:
            return connection.execute("select sum(n) from stock").fetchone()[0]

    return {"reset": reset, "observe": total}


def with_psycopg(lock):
    import psycopg

    def add(row):
        with psycopg.connect(os.environ["POSTGRESQL_URL"]) as connection:
            (count,) = connection.execute(f"select n from stock where id = %s {lock}", [row]).fetchone()
            connection.execute("update stock set n = %s where id = %s", [count + 1, row])

    in_threads(add, 1, 1)


async def with_async_psycopg(lock):
    import psycopg

    async def add():
        async with await psycopg.AsyncConnection.connect(os.environ["POSTGRESQL_URL"]) as connection:
            (count,) = await (await connection.execute(f"select n from stock where id = 1 {lock}")).fetchone()
            await connection.execute("update stock set n = %s where id = 1", [count + 1])

    await asyncio.gather(add(), add())


async def with_asyncpg(lock):
    import asyncpg

    async def add():
        connection = await asyncpg.connect(os.environ["POSTGRESQL_URL"])
        async with connection.transaction():
            count = await connection.fetchval(f"select n from stock where id = $1 {lock}", 1)
            await connection.execute("update stock set n = $1 where id = $2", count + 1, 1)
        await connection.close()

    await asyncio.gather(add(), add())


@pytest.mark.servers
@pytest.mark.parametrize("main", [with_psycopg, with_async_psycopg, with_asyncpg])
def test_a_lost_update_names_its_row_and_for_update_is_proved(postgresql, main):
    result = ag.explore(main, "", **postgresql)
    assert sorted(each.observed for each in result.outcomes) == [1, 2]
    (race,) = result.races
    assert (race.resources[0], "FOR UPDATE" in race.fix.advice[0]) == ("stock[id = 1]", True)
    fixed = ag.explore(main, "for update", **postgresql)
    assert (fixed.verdict, fixed.outcomes[0].observed) == ("stable", 2), fixed.reason


@pytest.mark.servers
@pytest.mark.parametrize("is_atomic, wanted", [(False, [b"1", b"2"]), (True, [b"2"])])
def test_redis(is_atomic, wanted):
    import redis

    def main():
        with redis.from_url(os.environ["REDIS_URL"]) as client:
            client.set("visits", 0)
            in_threads(
                lambda key: client.incr(key) if is_atomic else client.set(key, int(client.get(key)) + 1),
                *["visits"] * 2,
            )
            return client.get("visits")

    result = ag.explore(main)
    assert (result.complete, sorted(result.values_of())) == (True, wanted)
    assert [race.resources[0] for race in result.races] == ([] if is_atomic else ["key 'visits'"])
    assert all("SET visits ?" in str(race) for race in result.races)


@pytest.mark.servers
def test_the_table_of_redis_commands_agrees_with_the_server():
    import redis

    with redis.from_url(os.environ["REDIS_URL"]) as client:
        served = {name.upper(): each for name, each in client.command().items()}
    words = list("abcdefg")
    for name, command in redis_keys.COMMANDS.items():
        first, last, step = (served[name][each] for each in ("first_key_pos", "last_key_pos", "step_count"))
        flags = served[name]["flags"]
        assert command.keys_in(words) == words[first : (last + 1) or None : step], name
        assert (command.writes, command.may_block) == ("write" in flags, "blocking" in flags), name
        assert "movablekeys" not in flags, name
    assert not [name for name in redis_keys.ANSWER_AT_ONCE if "blocking" in served[name]["flags"]]


@pytest.mark.servers
def test_redis_sees_no_connection_but_the_programs():
    import redis

    with redis.from_url(os.environ["REDIS_URL"]) as client:
        before = client.info()["total_connections_received"]
        ag.explore(lambda: in_threads(client.strlen, "visits"))
        assert client.info()["total_connections_received"] == before


def test_working_out_a_statement_moves_no_switch_point(tmp_path):
    """A replay parses no statement, and a search parses each only once. Both must count the same points."""

    @contextlib.contextmanager
    def connected():
        with contextlib.closing(sqlite3.connect(tmp_path / "counts.db", isolation_level=None)) as database:
            yield database

    def add_one(_):
        with connected() as database:
            (count,) = database.execute("select max(n) from only_here").fetchall()[0]
        with connected() as database:
            database.execute("insert into only_here values (?)", [count + 1])

    def main():
        with connected() as database:
            database.executescript(
                "drop table if exists only_here; create table only_here (n); insert into only_here values (0)"
            )
        in_threads(add_one, 1, 2)
        with connected() as database:
            return database.execute("select max(n) from only_here").fetchall()[0][0]

    class Counts(Observer):
        follows_steps = True

        def point_reached(self, actor, label, count):
            counts[-1][actor.key, label] = count

    counts = []
    for order in (Order(), Order(), Order(schedule="ag3:")):
        counts.append({})
        set_to_try(scope := Scope("fifo"), order, main)
        scope.observe(Counts())
        with controlling(scope):
            main()
    assert counts[0] == counts[1] == counts[2] and len(counts[0]) > 10
