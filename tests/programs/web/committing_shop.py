"""A correct task on PostgreSQL and Redis. Its test commits and never cleans up, so any spare run would show."""

import os

import psycopg
import redis

from asyncgraph.testing import as_request

URL, cache = os.environ["POSTGRESQL_URL"], redis.Redis.from_url(os.environ["REDIS_URL"])


@as_request
def pay(account):
    with psycopg.connect(URL) as db:
        for _ in range(4):
            (paid,) = db.execute("select paid from ledger.accounts where id = %s for update", [account]).fetchone()
            db.execute("update ledger.accounts set paid = %s where id = %s", [paid + 1, account])
        db.execute("insert into ledger.payments (account) values (%s)", [account])
    cache.incr("payments")


def test_paying():
    for account in (1, 2, 1):
        pay(account)
    with open(os.environ["DONE"], "w"):
        pass
