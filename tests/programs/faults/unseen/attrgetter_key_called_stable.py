"""`explore` should not say stable when `min(key=attrgetter(...))` can read a load that another thread raises for a
while.
"""

import operator
import threading
import types

import asyncgraph as ag


def main(work=lambda: None):
    servers = [types.SimpleNamespace(name=name, load=0) for name in "ab"]
    seen = []

    def first():
        servers[0].load += 1
        work()
        servers[0].load -= 1

    def second():
        seen.append(min(servers, key=operator.attrgetter("load")).name)

    threads = [threading.Thread(target=first), threading.Thread(target=second)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return seen


result = ag.explore(main, max_seconds=10)
assert result.verdict != "stable", (result.verdict, result.values_of())
