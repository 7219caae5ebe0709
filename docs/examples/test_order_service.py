"""`pytest docs/examples/test_order_service.py`. The test with fixed=False fails on purpose: it finds the oversell."""

import asyncio
import time

import aiosqlite
import pytest
from order_service import Order, Shop, restock, stock

from asyncgraph.testing import assert_always_async

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def db(tmp_path):
    async with aiosqlite.connect(tmp_path / "shop.db", isolation_level=None) as connection:
        await restock(connection)
        yield connection


@pytest.mark.parametrize("fixed", [False, True])
async def test_the_last_lamp_is_sold_once(db, fixed):
    shop = Shop(db, fixed=fixed)

    async def two_requests():
        return await asyncio.gather(shop.place(Order("lamp", 1)), shop.place(Order("lamp", 1)))

    await assert_always_async(
        two_requests,
        lambda outcome: outcome.observed["lamp"] == 0,
        reset=lambda: restock(db),
        observe=lambda: stock(db),
    )


@pytest.mark.schedules(5)
@pytest.mark.parametrize("other, turns", [("desk", 1), ("lamp", 2)])
async def test_only_orders_for_one_item_take_turns(db, monkeypatch, other, turns):
    fetch = db.execute_fetchall

    async def slow_fetch(*query):
        await asyncio.sleep(10)  # time is virtual under the marker
        return await fetch(*query)

    monkeypatch.setattr(db, "execute_fetchall", slow_fetch)
    shop, start = Shop(db, fixed=True), time.monotonic()
    await asyncio.gather(shop.place(Order("lamp", 1)), shop.place(Order(other, 1)))
    assert round((time.monotonic() - start) / 10) == turns
