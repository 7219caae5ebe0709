"""`explore` should not say stable when `super().x` reads a class attribute that another thread changes for a while."""

import threading

import asyncgraph as ag


def main(work=lambda: None):
    class Base:
        retries = 3

    class Client(Base):
        def limit(self):
            return super().retries

    seen = []

    def first():
        Base.retries = 0
        work()
        Base.retries = 3

    def second():
        seen.append(Client().limit())

    threads = [threading.Thread(target=first), threading.Thread(target=second)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return seen


result = ag.explore(main, max_seconds=10)
assert result.verdict != "stable", (result.verdict, result.values_of())
