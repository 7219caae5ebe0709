"""Two Django threads that each insert a row into SQLite wait for each other, so no order should fail.
Needs: Django."""

import tempfile
import threading

import django.conf
from django.db import OperationalError, connection, transaction

import asyncgraph as ag

folder = tempfile.TemporaryDirectory()
django.conf.settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{folder.name}/db"}}
)
django.setup()
connection.cursor().execute("create table log(x)")


def main():
    def insert():
        try:
            with transaction.atomic():
                connection.cursor().execute("insert into log values (1)")
        except OperationalError as error:
            errors.append(str(error))
        connection.close()

    errors, threads = [], [threading.Thread(target=insert) for _ in range(2)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    return errors


values = ag.explore(main, max_seconds=20).values_of()
assert values == [[]], values
