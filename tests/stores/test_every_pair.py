"""A seeded part of `every_pair.py`, which holds the search of SQL to every interleaving on the server."""

import pytest

from .connections import MYSQL, POSTGRESQL
from .every_pair import compare, database_for

DRIVERS = [
    pytest.param("sqlite3", marks=pytest.mark.slow),
    *(pytest.param(driver, marks=pytest.mark.servers) for driver in (*POSTGRESQL, *MYSQL)),
]


@pytest.mark.parametrize("driver", DRIVERS)
def test_drawn_transactions_have_the_outcomes_that_the_server_gives(driver):
    first = 2 * [each.values[0] for each in DRIVERS].index(driver)
    with database_for(driver) as database:
        results = [compare(database, seed) for seed in (first, first + 1)]
    assert [reason for verdict, reason in results if verdict == "wrong"] == []
    assert ("right", "") in results
