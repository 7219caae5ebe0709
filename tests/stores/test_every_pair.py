"""A seeded part of `every_pair.py`, which holds the search of SQL to every interleaving on the server."""

import pytest

from .every_pair import compare, database_for

SEEDS = {
    "sqlite3": (0, 1, 2),
    "psycopg": (2, 3),
    "psycopg2": (4, 5),
    "pymysql": (0, 7),
    "pymysql-tls": (1, 7),
    "mysqlclient": (2, 7),
}
DRIVERS = [pytest.param(each, marks=pytest.mark.slow if each == "sqlite3" else pytest.mark.servers) for each in SEEDS]


@pytest.mark.parametrize("driver", DRIVERS)
def test_drawn_transactions_have_the_outcomes_that_the_server_gives(driver):
    with database_for(driver) as database:
        results = [compare(database, seed) for seed in SEEDS[driver]]
    assert [reason for verdict, reason in results if verdict == "wrong"] == []
    assert ("right", "") in results
