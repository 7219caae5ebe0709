"""Snapshots are saved in the background with nothing to order them, so an old one can land last."""

import asyncio
import contextlib
import hashlib
import os
import pathlib
import sys
import tempfile

FIXED = "--fixed" in sys.argv


def write_snapshot(path, revision):
    draft = path.with_suffix(".%d" % revision)
    draft.write_text(str(revision))
    os.replace(draft, path)


async def save(path, revision, guard):
    async with guard:
        await asyncio.to_thread(write_snapshot, path, revision)


async def main():
    guard = asyncio.Lock() if FIXED else contextlib.nullcontext()
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "state")
        older = asyncio.create_task(save(path, 1, guard))
        await asyncio.to_thread(hashlib.pbkdf2_hmac, "sha256", b"next", b"step", 25_000)
        newer = asyncio.create_task(save(path, 2, guard))
        await asyncio.gather(older, newer)
        revision = path.read_text()
    assert revision == "2", revision


asyncio.run(main())
