"""A user's file, which must pass `mypy --strict`. An ignore that is not needed fails too, so each shows an error."""

from __future__ import annotations

import asyncio
from typing import assert_type

import dask

import asyncgraph as ag
from asyncgraph.testing import assert_always_async, assert_stable


@ag.delayed
async def skus(shelf: str) -> list[str]:
    return [shelf]


@ag.delayed(writes=lambda sku, count: f"stock/{sku}", commutes=True, timeout=1.0)
async def sell(sku: str, count: int = 1) -> int:
    return count


@ag.delayed(pure=True)
def total(counts: list[int]) -> dict[str, int]:
    return {"total": sum(counts)}


class Mailer:
    @ag.delayed(reads="stock", thread=True)
    def send(self, text: str) -> bool:
        return bool(text)


async def main() -> int:
    sold = ag.map(sell, skus("a"), limit=10)
    assert_type(sold, ag.Delayed[list[int]])
    assert_type(ag.map(sell, ["a"], return_exceptions=True), ag.Delayed[list[int | Exception]])
    sent = Mailer().send("done").after(sold)
    assert_type(sent, ag.Delayed[bool])
    assert await sell.__wrapped__("a", 2) == 2
    session = ag.Session()

    async def reset() -> None:
        await asyncio.sleep(0)

    await assert_always_async(session, sent, lambda outcome: outcome.error is None, reset=reset, observe=lambda: 1)
    return int(await session.run_async(total(sold)["total"]))


def mistakes() -> None:
    sell(3)  # type: ignore[arg-type]
    Mailer().send()  # type: ignore[call-arg]


if __name__ == "__main__":
    assert_stable(main)
    print(ag.run(main, seed=1), ag.explore(main).verdict, *dask.compute(2, scheduler=ag.dask_get))  # type: ignore[attr-defined, no-untyped-call, unused-ignore]
