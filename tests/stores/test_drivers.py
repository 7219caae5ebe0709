"""Each driver's row: a race through it is named and advised on as its server and schema ask, and its fix is proved."""

import asyncio
import contextlib

import pytest
from helpers import in_threads, reruns_of

import asyncgraph as ag

from .connections import MYSQL, POSTGRESQL, ask, connect

every_driver = pytest.mark.parametrize("driver", [*POSTGRESQL, *MYSQL])


def once(driver, *statements):
    with contextlib.closing(connect(driver, autocommit=True)) as connection:
        return [ask(connection, sql) for sql in statements][-1]


def explore(driver, job, rows=()):
    def run():
        with contextlib.closing(connect(driver)) as connection:
            job(connection)
            connection.commit()

    return ag.explore(
        lambda: in_threads(run, run),
        reset=lambda: once(driver, "delete from members", *rows),
        observe=lambda: once(driver, "select count(*), sum(n) from members"),
    )


def make_table(driver, handle="varchar(20)"):
    once(driver, "drop table if exists members", f"create table members(id int, handle {handle}, n int, unique (id))")


@pytest.mark.servers
@every_driver
def test_a_new_connection_is_not_taken_for_one_that_had_its_address(driver):
    async def connect_often():
        await asyncio.sleep(0.01)
        for _ in range(5):
            once(driver, "select 1")

    async def main():
        await asyncio.gather(connect_often(), connect_often())

    reruns = reruns_of(main, most=1)
    assert [lead.state for lead in reruns.first.analysis.leads if "autocommit" in lead.state] == []


@pytest.mark.servers
@every_driver
def test_a_lost_update_names_its_row_and_its_advice_is_proved(driver):
    def add(connection, lock=""):
        ((count,),) = ask(connection, f"select n from members where id = %s{lock}", 1)
        ask(connection, "update members set n = %s where id = %s", count + 1, 1)

    make_table(driver)
    rows = ["insert into members values (1, 'ann', 0)"]
    result = explore(driver, add, rows)
    (race,) = result.races
    assert sorted(each.observed[0][1] for each in result.outcomes) == [1, 2]
    assert race.resources == ("members[id = 1]",)
    assert "FOR UPDATE" in race.fix.advice[0] and "BEGIN IMMEDIATE" not in str(race)
    fixed = explore(driver, lambda connection: add(connection, " for update"), rows)
    assert (fixed.verdict, fixed.outcomes[0].observed[0][1]) == ("stable", 2), fixed.reason


@pytest.mark.servers
@pytest.mark.parametrize("driver, upsert", [("psycopg2", "ON CONFLICT DO NOTHING"), ("pymysql", "ON DUPLICATE KEY")])
@pytest.mark.parametrize("is_unique", [False, True])
def test_a_table_is_told_to_add_only_a_constraint_that_it_lacks(driver, upsert, is_unique):
    def sign_up(connection):
        if not ask(connection, "select 1 from members where handle = %s", "ann"):
            try:
                ask(connection, "insert into members (handle, n) values (%s, 0)", "ann")
            except Exception:
                connection.rollback()
                ask(connection, "insert into members (handle, n) values ('refused', 0)")

    make_table(driver, "varchar(20) unique" if is_unique else "varchar(20)")
    advice = explore(driver, sign_up).races[0].fix.advice[0]
    assert upsert in advice
    assert ("add a unique constraint" in advice, "members(handle) is unique" in advice) == (not is_unique, is_unique)


@pytest.mark.servers
def test_a_check_by_an_expression_is_told_the_keys_that_the_table_has():
    def sign_up(connection):
        if not ask(connection, "select 1 from members where lower(handle) = %s", "ann"):
            ask(connection, "insert into members (handle, n) values (%s, 0)", "ann")

    make_table("psycopg2")
    assert "a unique key of members (id)" in explore("psycopg2", sign_up).races[0].fix.advice[0]


@pytest.mark.servers
def test_a_read_of_a_parent_is_not_taken_for_a_check_of_a_unique_key():
    def add_child(connection):
        ((count,),) = ask(connection, "select n from members where id = %s", 1)
        ask(connection, "update members set n = n + 1 where id = %s", 1)
        ask(connection, "insert into members (handle, n) values ('child', %s)", count)

    make_table("psycopg2")
    (race,) = explore("psycopg2", add_child, ["insert into members values (1, 'parent', 0)"]).races
    assert race.resources[0].startswith("members") and "FOR UPDATE" in race.fix.advice[0]


@pytest.mark.servers
def test_a_report_shows_no_value_of_a_column_that_is_a_secret():
    def use(connection):
        ((count,),) = ask(connection, "select n from members where token = %s", secret)
        ask(connection, "update members set n = %s where token = %s", count + 1, secret)

    secret = "".join(["s3cr", "3t"])
    once("psycopg2", "drop table if exists members", "create table members(token text primary key, n int)")
    (race,) = explore("psycopg2", use, [f"insert into members values ('{secret}', 0)"]).races
    assert race.resources == ("members[token = ...]",)
    assert secret not in str(race)
