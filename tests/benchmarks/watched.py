"""What watching and searching a plain program cost."""

import asyncio
import functools
import types

from timing import median, peak_bytes, peer, ratio_row, row, warm

import asyncgraph as ag
from asyncgraph.search.functions import FunctionSearch


def one_watched_run(main):
    """The first run of a search, with the analysis of its conflicts."""
    search = FunctionSearch(main, (), None, None, ())

    def first_run():
        yield [search.base]

    return lambda: search.play(first_run())


def library_code():
    if (jinja := peer("jinja2")) is None or (httpx := peer("httpx")) is None:
        return
    template = jinja.Template("{% for row in rows %}<li>{{ row.name | upper }} {{ row.price * 2 }}</li>{% endfor %}")

    async def render(count=100):
        for _ in range(count):
            template.render(rows=[{"name": "pen", "price": price} for price in range(100)])

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": b"{}"})

    async def fetch():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app") as client:
            await asyncio.gather(*(client.get(f"/{number}") for number in range(100)))

    for name, main in ("Jinja", render), ("httpx against an ASGI app", fetch):
        works = one_watched_run(main), lambda main=main: asyncio.run(main())
        ratio_row(f"a watched run of {name}, over a plain one", *warm(*works, rounds=3), 3)
        row("the same, in peak memory", f"{peak_bytes(works[0]) / peak_bytes(works[1]):.1f}", "at most 2")

    async def one_after_another():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app") as client:
            for number in range(300):
                await client.get(f"/{number}")
        await render(30)

    async def both():
        await asyncio.gather(one_after_another(), asyncio.sleep(0.001))

    runs = []
    search, plain = warm(lambda: ag.explore(both, reset=lambda: runs.append(1)), lambda: asyncio.run(both()), rounds=3)
    count = len(runs) // 6
    ratio_row(f"each of the {count} runs of an `explore` of both, over a plain one", search / count, plain, 3)


def many_steps():
    async def main(count):
        box = types.SimpleNamespace(total=0)

        async def add():
            for _ in range(count // 2):
                await asyncio.sleep(0.01)
                box.total += 1

        await asyncio.gather(add(), add())

    few, many = (one_watched_run(functools.partial(main, count)) for count in (1_000, 10_000))
    few()
    ratio_row("a watched run of 10,000 steps, over 1,000", *median(many, few, rounds=3), 12)
    row("the same, in peak memory", f"{peak_bytes(many) / peak_bytes(few):.1f}", "at most 12")


def many_tasks():
    async def main(count):
        return sum(await asyncio.gather(*(asyncio.sleep(0.001, number) for number in range(count))))

    def search(count):
        assert ag.explore(main, count, max_seconds=None).complete

    search(10)
    small, middle, large = median(*(functools.partial(search, count) for count in (100, 1_000, 10_000)), rounds=3)
    ratio_row("`explore` of 1,000 independent tasks, over 100", middle, small, 12)
    ratio_row("`explore` of 10,000 independent tasks, over 1,000", large, middle, 12)


def many_accesses():
    async def main(count):
        box = types.SimpleNamespace(total=0)

        async def add():
            for _ in range(count // 4):  # each round reads the attribute and writes it
                box.total += 1

        await asyncio.gather(add(), add())

    few, many = (one_watched_run(functools.partial(main, count)) for count in (1_000, 1_000_000))
    few()
    row("peak memory of a watched loop of 1,000,000 accesses, over 1,000", f"{peak_bytes(many) / peak_bytes(few):.1f}")
