"""`explore` should not say stable when a thread imports a module while another has replaced it in `sys.modules`."""

import json
import sys
import threading
import types

import asyncgraph as ag


def main(work=lambda: None):
    def load():
        import json as module

        return module is json

    seen = []

    def first():
        sys.modules["json"] = types.ModuleType("json")
        work()
        sys.modules["json"] = json

    def second():
        seen.append(load())

    threads = [threading.Thread(target=first), threading.Thread(target=second)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return seen


result = ag.explore(main, max_seconds=10)
assert result.verdict != "stable", (result.verdict, result.values_of())
