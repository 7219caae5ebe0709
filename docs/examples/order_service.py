"""An order service on a SQLite file. Its graph is built once, and awaited for each request."""

from __future__ import annotations

import asyncio
import dataclasses
from typing import cast

import aiosqlite

import asyncgraph as ag


@dataclasses.dataclass(frozen=True)
class Order:
    sku: str
    count: int


class Shop:
    def __init__(self, db: aiosqlite.Connection, *, fixed: bool) -> None:
        self.db = db
        with ag.Graph().as_default():
            self.order = cast("Order", ag.placeholder(ag.object, name="order"))  # each request feeds its own
            # The fault: each step is safe alone, but another request can come between the two.
            taken = self.reserve(self.order) if fixed else self.take(self.order, self.in_stock(self.order))
            self.placed = self.record(self.order, taken)
            self.session = ag.Session()

    async def place(self, order: Order) -> bool:
        return bool(await self.session.run_async(self.placed, {self.order: order}))

    @ag.delayed(reads=lambda order: f"stock/{order.sku}")
    async def in_stock(self, order: Order) -> int:
        rows = await self.db.execute_fetchall("SELECT count FROM stock WHERE sku = ?", (order.sku,))
        return sum(row[0] for row in rows)

    @ag.delayed(writes=lambda order: f"stock/{order.sku}")
    async def take(self, order: Order, available: int) -> bool:
        if available < order.count:
            return False
        await self.db.execute("UPDATE stock SET count = count - ? WHERE sku = ?", (order.count, order.sku))
        return True

    @ag.delayed(writes=lambda order: f"stock/{order.sku}")
    async def reserve(self, order: Order) -> bool:
        """The fix: one call checks and takes. Calls with one key never overlap, and those for other items do."""
        return bool(await self.take.__wrapped__(order, await self.in_stock.__wrapped__(order)))

    @ag.delayed(writes=lambda order: f"orders/{order.sku}", commutes=True)
    async def record(self, order: Order, taken: bool) -> bool:
        if taken:
            await self.db.execute("INSERT INTO orders VALUES (?, ?)", (order.sku, order.count))
        return taken


async def restock(db: aiosqlite.Connection) -> None:
    """One lamp, one desk, and no orders."""
    await db.executescript(
        """PRAGMA synchronous = OFF;
        DROP TABLE IF EXISTS stock; CREATE TABLE stock (sku, count); INSERT INTO stock VALUES ('lamp', 1), ('desk', 1);
        DROP TABLE IF EXISTS orders; CREATE TABLE orders (sku, count);"""
    )


async def stock(db: aiosqlite.Connection) -> dict[str, int]:
    return {row[0]: row[1] for row in await db.execute_fetchall("SELECT sku, count FROM stock")}


async def main() -> None:
    async with aiosqlite.connect("shop.db", isolation_level=None) as db:
        await restock(db)
        shop = Shop(db, fixed=True)
        print(await asyncio.gather(shop.place(Order("lamp", 1)), shop.place(Order("desk", 1))), await stock(db))


if __name__ == "__main__":
    asyncio.run(main())
