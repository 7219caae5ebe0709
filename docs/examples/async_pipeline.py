"""Two async calls check a stock and then update it. A seed finds the oversell; one edge fixes it."""

import anyio

import asyncgraph as ag

shelf = {"books": 1}


@ag.op(ag.object)
async def fetch_order(customer):
    await anyio.sleep(0.01)  # both orders are fetched at once
    return {"customer": customer, "item": "books"}


@ag.op(ag.bool, reads=["shelf"])
async def in_stock(order):
    await anyio.sleep(0.001)
    return shelf[order["item"]] > 0


@ag.op(ag.bool, writes=["shelf"])
async def sell(order, available):
    await anyio.sleep(0.001)
    shelf[order["item"]] -= int(available)
    return available


def build(fixed):
    web, phone = fetch_order("web"), fetch_order("phone")
    sold_web = sell(web, in_stock(web))
    with ag.control_dependencies([sold_web] if fixed else []):  # the one edge
        available = in_stock(phone)
    return [sold_web, sell(phone, available)]


async def oversells(sales, seed):
    shelf["books"] = 1
    await ag.Session(policy="adversarial", seed=seed).run_async(sales)
    return shelf["books"] < 0


async def main():
    for fixed in (False, True):
        sales = build(fixed)
        seeds = [seed for seed in range(8) if await oversells(sales, seed)]
        print(f"fixed={fixed}: {len(seeds)} of 8 seeds oversell, races found: {len(ag.find_races(sales).races)}")


if __name__ == "__main__":
    anyio.run(main)
