"""A report names the state that decides the outcome, as the program does."""

import asyncio
import contextvars
import runpy
import types
import weakref

import pytest
from helpers import in_threads

import asyncgraph as ag


def test_state_that_is_shared_but_decides_nothing_is_not_named():
    def main():
        shop = types.SimpleNamespace(stock=1, last=None)

        def buy(name):
            shop.last = name
            greeting = str(shop.last)
            if shop.stock > 0:
                len(greeting)
                shop.stock -= 1

        in_threads(lambda: buy("ann"), lambda: buy("bob"))
        return shop.stock

    (race,) = ag.explore(main).races
    assert race.resources == ("shop.stock",)


class EachThreadsOwn:
    current = contextvars.ContextVar("current")

    def __getattr__(self, name):
        return self.current.get()[name]

    def __setattr__(self, name, value):
        self.current.set({name: value})


def test_an_attribute_that_a_proxy_passes_on_is_not_named():
    def main():
        request, stock = EachThreadsOwn(), {"lamp": 1}

        def buy():
            request.wanted = ["lamp"]
            if stock[request.wanted[0]] > 0:
                stock[request.wanted.pop()] -= 1

        in_threads(buy, buy)
        return stock["lamp"]

    (race,) = ag.explore(main).races
    assert race.resources == ("stock['lamp']",)


class Lock:
    instances = weakref.WeakValueDictionary()  # noqa: RUF012

    @classmethod
    def of(cls, path):
        if (found := cls.instances.get(path)) is None:
            found = cls.instances[path] = cls()
        return found


def test_a_race_between_two_uses_of_a_librarys_cache_is_tried_first_and_named(tmp_path):
    """The cache's conflicts come before and after the race, and so order it."""
    (library := tmp_path / "site-packages").mkdir()
    lines = [f"    counts[{place}] = abs(counts[{place}]) + 1" for place in range(12)]
    (library / "framework.py").write_text("\n".join(["counts = [0] * 12", "def note():", *lines]))
    note = runpy.run_path(str(library / "framework.py"))["note"]

    def main():
        stock = {"lamp": 2}

        def buy():
            note()
            stock["lamp"] = abs(stock["lamp"]) - 1
            note()

        in_threads(buy, buy)
        return stock["lamp"]

    assert [race.resources for race in ag.explore(main, max_states=6).races] == [("stock['lamp']",)]


def test_two_tasks_that_run_only_a_librarys_code_are_told_apart(tmp_path):
    (library := tmp_path / "site-packages").mkdir()
    (library / "client.py").write_text(
        "import asyncio\n"
        "async def claim(path, seconds):\n"
        "    await asyncio.sleep(seconds)\n"
        "    is_free = not path.exists()\n"
        "    await asyncio.sleep(0.0005)\n"
        "    path.touch()\n"
        "    return is_free\n"
    )
    claim, path = runpy.run_path(str(library / "client.py"))["claim"], tmp_path / "claimed"

    async def main():
        path.unlink(missing_ok=True)
        return sum(await asyncio.gather(claim(path, 0.001), claim(path, 0.002)))

    (race,) = ag.explore(main).races
    assert "claimed" in race.resources[0]
    assert len({access.actor for access in race.accesses}) == 2


@pytest.mark.slow
def test_a_collection_that_is_written_in_python_is_named_as_its_user_has_it():
    def main():
        made = []
        Lock.instances.clear()
        in_threads(*[lambda: made.append(Lock.of("index"))] * 2)
        return made[0] is made[1]

    (race,) = ag.explore(main).races
    assert race.resources == ("Lock.instances",)
    assert {access.file for access in race.accesses} == {__file__}
