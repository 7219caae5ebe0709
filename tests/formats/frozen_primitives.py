"""The programs behind the frozen samples of queues, events, executors, stores and libraries. None may change."""

import asyncio
import collections
import io
import logging
import os
import queue
import sqlite3
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed


def in_threads(work, names):
    threads = [threading.Thread(target=work, args=[name]) for name in names]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def queues():
    jobs, log = queue.Queue(2), []

    def work(name):
        if name == "p":
            for job in (1, 2, 3, None, None):
                jobs.put(job)
        else:
            while (job := jobs.get()) is not None:
                log.append(f"{name}{job}")

    in_threads(work, "abp")
    return log


def events():
    ready, permits, barrier, log = threading.Event(), threading.Semaphore(1), threading.Barrier(3), []
    condition = threading.Condition()

    def work(name):
        log.append(f"{name}{int(ready.is_set())}")
        ready.set() if name == "b" else ready.wait()
        with permits:
            log.append(name)
        with condition:
            log.append(name.upper())
            condition.notify_all()
            condition.wait_for(lambda: "A" in log)
        log.append(f"{name}{barrier.wait()}")

    in_threads(work, "abc")
    return log


def executors():
    log = []

    def job(name):
        log.append(name)
        return name.upper()

    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(job, name) for name in "abcd"]
        log.append(f"{jobs[3].cancel()} {jobs[0].done()} {jobs[1].running()}")
        jobs[0].add_done_callback(lambda done: log.append(done.result()))
        log.append(len(list(as_completed(jobs[:1]))))
    return log


async def jobs_of_a_loop():
    log = []

    async def work(name):
        await asyncio.to_thread(log.append, name)
        log.append(name.upper())

    await asyncio.gather(*map(work, "abc"))
    return log


def libraries():
    logger, text, table = logging.Logger("frozen"), io.StringIO(), collections.UserDict()
    logger.addHandler(logging.StreamHandler(text))

    def work(name):
        logger.warning("%s%s", name, table.setdefault("first", name))
        logger.warning(name)

    in_threads(work, "ab")
    return text.getvalue().split()


def sqlite():
    def work(name):
        connection = sqlite3.connect(f"{folder}/db")
        with connection:
            (text,) = connection.execute("select text from note").fetchone()
            connection.execute("update note set text = ?", [text + name])
        connection.close()

    with tempfile.TemporaryDirectory() as folder:
        first = sqlite3.connect(f"{folder}/db")
        first.executescript("create table note(text); insert into note values ('')")
        in_threads(work, "abc")
        (text,) = first.execute("select text from note").fetchone()
        first.close()
        return text


def on_redis():
    import redis

    def work(name):
        with redis.from_url(os.environ["REDIS_URL"]) as own:
            own.set("frozen", own.get("frozen").decode() + name)

    with redis.from_url(os.environ["REDIS_URL"]) as client:
        client.set("frozen", "")
        in_threads(work, "ab")
        return client.get("frozen").decode()


async def on_postgresql():
    import asyncpg

    async def work(name):
        own = await asyncpg.connect(os.environ["POSTGRESQL_URL"])
        async with own.transaction():
            await own.execute("update frozen set text = $1", await own.fetchval("select text from frozen") + name)
        await own.close()

    first = await asyncpg.connect(os.environ["POSTGRESQL_URL"])
    await first.execute("drop table if exists frozen; create table frozen as select ''::text as text")
    await asyncio.gather(*map(work, "ab"))
    text = await first.fetchval("select text from frozen")
    await first.close()
    return text
