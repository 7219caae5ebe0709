"""`COPY FROM STDIN` of one row should take a moment in a controlled run, and not wait out a five-second grace."""

import os
import threading

import psycopg

import asyncgraph as ag

db = psycopg.connect(os.environ["POSTGRESQL_URL"], autocommit=True)
db.execute("create temporary table loaded(v int)")


def load():
    with db.cursor().copy("copy loaded from stdin") as copy:
        copy.write_row([1])


def main(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


ag.run(main, lambda: db.execute("select 1"), seed=0)
started = os.times().elapsed
ag.run(main, load, seed=0)
assert (seconds := os.times().elapsed - started) < 4, seconds
