"""`explore` should not say stable when a class pattern of `match` reads an attribute that another thread changes for
a while.
"""

import threading

import asyncgraph as ag


def main(work=lambda: None):
    class Job:
        state = "idle"

    job = Job()

    def is_idle():
        match job:
            case Job(state="idle"):
                return True

    seen = []

    def first():
        job.state = "busy"
        work()
        job.state = "idle"

    def second():
        seen.append(is_idle())

    threads = [threading.Thread(target=first), threading.Thread(target=second)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return seen


result = ag.explore(main, max_seconds=10)
assert result.verdict != "stable", (result.verdict, result.values_of())
