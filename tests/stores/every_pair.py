"""Holds the search of SQL to the server: `python -m stores.every_pair DRIVER FIRST_SEED COUNT`, from `tests/`.

Two transactions are drawn. Every interleaving of their statements is run for real, with no code of the product's, and
the search must list just those outcomes.
"""

import collections
import concurrent.futures
import contextlib
import random
import sys
import tempfile
import threading

from helpers import in_threads, reruns_of

from asyncgraph.search.rerun import Reruns

from .connections import MYSQL, POSTGRESQL, ask, connect

_TABLES = {"orders": "id", "seats": "id", "trail": "n", "notes": "id", "people": "id"}
_SCHEMA = [
    "create table people(id int primary key, email {email}, n int, code int unique)",
    "create table orders(id int primary key, owner int, n int, "
    "foreign key (owner) references people(id) on delete cascade)",
    "create table seats(id int primary key, n int)",
    "create table notes(id int primary key, n int)",
    "create table trail(n int)",
    "create view totals as select sum(n) as n from seats",
]
_OF_EACH = {
    "postgresql": [
        "create or replace function log() returns trigger as 'begin insert into trail values (1); return new; end' "
        "language plpgsql",
        "create trigger logs after update on notes for each row execute function log()",
    ],
    "mysql": ["create trigger logs after update on notes for each row insert into trail values (1)"],
    "sqlite": ["create trigger logs after update on notes begin insert into trail values (1); end"],
}
_EMAILS = {"postgresql": "text collate nocase", "mysql": "varchar(20)", "sqlite": "text collate nocase"}
_ROWS = [
    "insert into people values (1, 'ann', 0, 10), (2, 'bob', 0, 20)",
    "insert into orders values (1, 1, 0)",
    "insert into seats values (1, 0), (2, 0), (9, 0)",
    "insert into notes values (1, 0)",
]
_ON_PEOPLE = [
    "select n from people where id = {id}",
    "select n from people where email = '{email}'",
    "select n from people where code = {code}",
    "select n from people where id = {id} {lock}",
    "update people set n = n + {n} where id = {id}",
    "update people set n = {n} where email = '{email}'",
    "update people set code = {code} where id = {id}",
    "insert into people (id, email, n, code) values ({new}, '{email}', {n}, {code})",
    "delete from people where id = {id}",
]
_ON_ORDERS = [
    "insert into orders (id, owner, n) values ({new}, {id}, {n})",
    "select count(*) from orders where owner = {id}",
    "select n from orders where id = 1",
    "update orders set owner = {id} where id = 1",
    "delete from people where id = {id}",
    "select n from people where id = {id} {lock}",
]
_ON_SEATS = [
    "select n from seats where id = {id}",
    "select n from seats where id = '0{id}'",
    "select n from seats where id = {new} {lock}",
    "select id from seats where id = {id} {lock}",
    "select n from totals",
    "select count(*) from seats",
    "update seats set n = n * 2 + {n} where id = {id}",
    "update seats set n = {n} where id = {new}",
    "update seats set id = {new} where id = {id}",
    "insert into seats (id, n) values ({new}, {n})",
    "insert into seats (id, n) values ({id}, {n}) {upsert}",
    "delete from seats where id = {id}",
    "insert into trail select n from seats where id = {id}",
]
_ON_OTHERS = [
    "update notes set n = {n} where id = 1",
    "select count(*) from trail",
    "select n from notes where id = 1",
    "select 1",
    "update seats set n = {n} where id = 1",
    "select n from seats where id = 1",
]


def server_of(driver):
    return "postgresql" if driver in POSTGRESQL else "mysql" if driver in MYSQL else "sqlite"


def draw(seed, server):
    chance = random.Random(seed)
    pool = chance.choice([_ON_PEOPLE, _ON_ORDERS, _ON_SEATS, _ON_SEATS, _ON_OTHERS])
    locks = ["for update", "for update skip locked", "for update nowait"] if server != "sqlite" else [""]
    locks += {"postgresql": ["for share"], "mysql": ["lock in share mode"], "sqlite": []}[server]

    def statement():
        return chance.choice(pool).format(
            id=chance.choice([1, 1, 2]),
            new=chance.choice([3, 4]),
            n=chance.randint(1, 3),
            code=chance.choice([10, 30, 30]),
            email=chance.choice(["ann", "ANN", "bob"]),
            lock=chance.choice(locks),
            upsert="on duplicate key update n = 5" if server == "mysql" else "on conflict (id) do update set n = 5",
        )

    def transaction():
        body = [statement(), statement()]
        if chance.random() < 0.25:
            return body
        level = chance.choice(["read committed"] * 3 + ["repeatable read"] * 3 + ["serializable", "read uncommitted"])
        begin = {
            "postgresql": [f"begin isolation level {level}"],
            "mysql": [f"set transaction isolation level {level}", "begin"],
            "sqlite": [chance.choice(["begin", "begin immediate", "begin exclusive"])],
        }
        return [begin[server], *body, chance.choice(["commit", "commit", "rollback"])]

    return transaction(), transaction()


def _result(connection, step):
    try:
        return [ask(connection, sql) for sql in ([step] if isinstance(step, str) else step)][-1]
    except Exception as error:
        return "deadlock" if "deadlock" in str(error).lower() else type(error).__name__


class Database:
    def __init__(self, driver, folder):
        self.driver, self.server, self._file = driver, server_of(driver), f"{folder}/shop.db"
        self.own = self.connect()
        self.drop_all()
        if self.server == "postgresql":
            locale = "locale = 'und-u-ks-level2', deterministic = false"
            ask(self.own, f"create collation if not exists nocase (provider = icu, {locale})")
        for sql in [*_SCHEMA, *_OF_EACH[self.server]]:
            ask(self.own, sql.format(email=_EMAILS[self.server]))

    def drop_all(self):
        ask(self.own, "drop view if exists totals")
        for table in _TABLES:
            ask(self.own, f"drop table if exists {table}")

    def connect(self):
        connection = connect(self.driver, autocommit=True, file=self._file)
        if self.server == "sqlite":
            ask(connection, "pragma foreign_keys = on")
        return connection

    def reset(self):
        for sql in [*(f"delete from {table}" for table in _TABLES), *_ROWS]:
            ask(self.own, sql)

    def rows(self):
        return tuple(ask(self.own, f"select * from {table} order by {key}") for table, key in _TABLES.items())

    def has_a_waiter(self):
        if self.server == "postgresql":
            return ask(self.own, "select count(*) from pg_locks where not granted")[0][0]
        if self.server == "sqlite":
            return False
        if "MariaDB" in self.own.get_server_info():
            return int(ask(self.own, "show status like 'innodb_row_lock_current_waits'")[0][1])
        return ask(self.own, "select count(*) from performance_schema.data_lock_waits")[0][0]


class _NotRepeated(Exception):
    """InnoDB locks deleted rows until it has purged them, so whether a statement waits can vary."""


def _interleave(database, transactions, choices):
    """The outcome, and at each choice past the given ones, the choices that lead to its other side."""
    database.reset()
    connections, sent, made, others = [database.connect() for _ in transactions], ([], []), [], []
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        while True:
            while running := [each[-1] for each in sent if each and not each[-1].done()]:
                concurrent.futures.wait(running, 0.003)
                if sum(not each.done() for each in running) == 1 and database.has_a_waiter():
                    concurrent.futures.wait(running, 0.01)  # the count of waiters falls only once one has woken
                    if sum(not each.done() for each in running) == 1 and database.has_a_waiter():
                        break
            free = [side for side in (0, 1) if len(sent[side]) < len(transactions[side])]
            free = [side for side in free if not sent[side] or sent[side][-1].done()]
            if not free:
                break
            side = choices[len(made)] if len(made) < len(choices) else free[0]
            if side not in free:
                connections[free[0]].rollback()  # the other may be waiting for it
                raise _NotRepeated
            others += [[*made, other] for other in free if other != side and len(made) >= len(choices)]
            made.append(side)
            sent[side].append(pool.submit(_result, connections[side], transactions[side][len(sent[side])]))
    for connection in connections:
        connection.close()
    return (tuple(tuple(each.result() for each in side) for side in sent), database.rows()), others


def outcomes_for_real(database, transactions):
    """None if they can deadlock, since it is up to the server's timing which of them then fails."""
    found, pending = set(), [[]]
    for choices in pending:
        outcome, others = _interleave(database, transactions, choices)
        if "deadlock" in (*outcome[0][0], *outcome[0][1]):
            return None
        found.add(outcome)
        pending += others
    return found


class _Prover(Reruns):
    """It has no spot check, which could turn a miss into a doubt."""

    def _spot_check(self):
        yield from ()
        return True


def compare(database, seed):
    """One of "right", "deadlocks", "varies", "unfinished" and "wrong", with the reason."""
    transactions = draw(seed, database.server)
    try:
        wanted = outcomes_for_real(database, transactions)
    except _NotRepeated:
        return "varies", ""
    if wanted is None:
        return "deadlocks", ""

    def main():
        database.reset()
        connections, results = [database.connect() for _ in transactions], ([], [])

        # SQLite holds its lock from a statement until its fetch, and the interleavings take the two as one step.
        one_at_a_time = threading.Lock() if database.server == "sqlite" else contextlib.nullcontext()

        def run(side):
            for step in transactions[side]:
                with one_at_a_time:
                    results[side].append(_result(connections[side], step))

        in_threads(lambda: run(0), lambda: run(1))
        for connection in connections:
            connection.close()
        return tuple(map(tuple, results)), database.rows()

    reruns = reruns_of(main, kind=_Prover)
    found = {trial.outcome.error or trial.outcome.facts[0] for trial in reruns.found.values()}
    if found - wanted:
        return "wrong", f"{transactions} made up {found - wanted}"
    if reruns.evidence.doubts:
        return "unfinished", f"{transactions} {reruns.evidence.doubts}"
    return ("wrong", f"{transactions} missed {wanted - found}") if wanted - found else ("right", "")


@contextlib.contextmanager
def database_for(driver):
    with tempfile.TemporaryDirectory() as folder, contextlib.closing((database := Database(driver, folder)).own):
        yield database
        database.drop_all()


if __name__ == "__main__":
    first, count = map(int, sys.argv[2:])
    tally = collections.Counter()
    with database_for(sys.argv[1]) as database:
        for seed in range(first, first + count):
            verdict, reason = compare(database, seed)
            tally[verdict] += 1
            if reason:
                print(seed, verdict, reason, flush=True)
    print(dict(tally))
    sys.exit(tally["wrong"] > 0)
