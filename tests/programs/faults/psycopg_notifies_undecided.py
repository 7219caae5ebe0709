"""A thread in `notifies()` should get what another thread sends, in every order."""

import os
import threading

import psycopg

import asyncgraph as ag


def main():
    with psycopg.connect(URL, autocommit=True) as listener, psycopg.connect(URL, autocommit=True) as sender:
        listener.execute("listen news")
        thread = threading.Thread(target=sender.execute, args=["notify news, 'hello'"])
        thread.start()
        heard = [each.payload for each in listener.notifies(stop_after=1, timeout=5)]
        thread.join()
        return heard


URL = os.environ["POSTGRESQL_URL"]
assert main() == ["hello"]
result = ag.explore(main, max_seconds=20)
assert (result.verdict, result.values_of()) == ("stable", [["hello"]]), str(result)[:300]
