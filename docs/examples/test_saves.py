"""Passes on asyncio's own loop, and fails under some seeds."""

import asyncio

import pytest


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.schedules(2)
async def test_the_last_save_wins():
    saved = []

    async def save(text):
        await asyncio.sleep(0.01)  # a write to the database
        saved.append(text)

    await asyncio.gather(save("draft"), save("final"))
    assert saved[-1] == "final"
