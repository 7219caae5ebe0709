"""Two connections look for a row and insert it when it is missing, so both may insert it."""

import asyncio
import os
import sys
import tempfile

import aiosqlite

FIXED = "--fixed" in sys.argv
REPORT = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 40000)
            SELECT sum(i) FROM n"""


async def get_or_create(db, name):
    if not await db.execute_fetchall("SELECT 1 FROM tags WHERE name = ?", (name,)):
        verb = "INSERT OR IGNORE" if FIXED else "INSERT"
        await db.execute_fetchall(verb + " INTO tags VALUES (?)", (name,))


async def report_then_tag(db, name):
    await db.execute_fetchall(REPORT)
    await get_or_create(db, name)


async def main():
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "tags.db")
        async with (
            aiosqlite.connect(path, isolation_level=None) as first,
            aiosqlite.connect(path, isolation_level=None) as second,
        ):
            await first.execute_fetchall("PRAGMA synchronous = OFF")
            await first.execute_fetchall("CREATE TABLE tags (name TEXT UNIQUE)")
            results = await asyncio.gather(
                get_or_create(first, "urgent"),
                report_then_tag(second, "urgent"),
                return_exceptions=True,
            )
    assert results == [None, None], results


asyncio.run(main())
