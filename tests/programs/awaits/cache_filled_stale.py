"""Two callers miss the cache, and the one that read the older value can store it last."""

import asyncio
import sys

FIXED = "--fixed" in sys.argv


class Prices:
    def __init__(self):
        self.truth = 10
        self.cached = None
        self.version = 0

    def change(self, price):
        self.truth = price
        self.cached = None
        self.version += 1

    async def get(self):
        if self.cached is not None:
            return self.cached
        version, price = self.version, self.truth
        await asyncio.sleep(0.010)  # the answer travels back
        if not FIXED or version == self.version:
            self.cached = price
        return price


async def change_and_read(prices):
    prices.change(12)
    await prices.get()


async def main():
    prices = Prices()
    await asyncio.gather(prices.get(), change_and_read(prices))
    price = await prices.get()
    assert price == 12, price


asyncio.run(main())
