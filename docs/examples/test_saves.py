"""An ordinary test. It passes on asyncio's own loop, and `pytest --asyncgraph` finds the order in which it fails."""

import asyncio


class Document:
    text = ""

    async def save(self, text):
        await asyncio.sleep(0.01)  # a write to the database
        self.text = text


def test_the_last_save_wins():
    async def edit(document):
        await asyncio.gather(document.save("draft"), document.save("final"))

    asyncio.run(edit(document := Document()))
    assert document.text == "final"
