"""Small programs of several processes. Each returns what it saw, and its docstring is the set of all that it can."""

import asyncio
import concurrent.futures
import fcntl
import multiprocessing
import os
import queue
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from multiprocessing import shared_memory
from pathlib import Path

FORK = multiprocessing.get_context("fork")
CACHE = []


def together(*calls, context=FORK):
    children = [context.Process(target=function, args=arguments) for function, *arguments in calls]
    for child in children:
        child.start()
    for child in children:
        child.join()
    return tuple(child.exitcode for child in children)


def with_a_counter(work):
    with tempfile.TemporaryDirectory() as root:
        (path := Path(root, "count")).write_text("0")
        work(path)
        return int(path.read_text())


def add_one(path):
    (new := path.with_name(os.urandom(4).hex())).write_text(str(int(path.read_text()) + 1))
    new.replace(path)


def add_one_under(lock, path):
    with lock:
        add_one(path)


def square(number):
    return number * number


def fail_with(text):
    raise ValueError(text)


def lost_update():
    """{1, 2}"""
    return with_a_counter(lambda path: together((add_one, path), (add_one, path)))


def lost_update_when_spawned():
    """{1, 2}"""

    def work(path):
        (child := multiprocessing.get_context("spawn").Process(target=add_one, args=(path,))).start()
        add_one(path)
        child.join()

    return with_a_counter(work)


def lost_update_in_a_subprocess():
    """{1, 2}"""
    code = "import sys, pathlib; p = pathlib.Path(sys.argv[1]); q = p.with_name('q'); "
    code += "q.write_text(str(int(p.read_text()) + 1)); q.replace(p)"

    def work(path):
        with subprocess.Popen([sys.executable, "-c", code, path]):
            add_one(path)

    return with_a_counter(work)


def lost_update_in_a_grandchild():
    """{1, 2}"""
    return with_a_counter(lambda path: together((together, (add_one, path)), (add_one, path)))


def under_a_lock():
    """{2}"""
    lock = FORK.Lock()
    return with_a_counter(lambda path: together(*[(add_one_under, lock, path)] * 2))


def under_a_semaphore_of_two():
    """{1, 2}"""
    lock = FORK.Semaphore(2)
    return with_a_counter(lambda path: together(*[(add_one_under, lock, path)] * 2))


def locks_in_both_orders():
    """{(0, 0), 'DeadlockError'}"""

    def take(outer, inner):
        with outer, inner:
            pass

    one, other = FORK.Lock(), FORK.Lock()
    return together((take, one, other), (take, other, one))


def an_event_orders_it():
    """{2}"""

    def first(path):
        add_one(path)
        ready.set()

    ready = FORK.Event()
    return with_a_counter(lambda path: together((lambda: ready.wait() and add_one(path),), (first, path)))


def a_flock_that_a_fork_shares():
    """{True, False}"""
    with tempfile.NamedTemporaryFile() as named, open(named.name) as other:
        with open(named.name) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            (child := FORK.Process(target=square, args=(1,))).start()
        try:
            return fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
        except BlockingIOError:
            return False
        finally:
            child.join()


def a_position_that_a_fork_shares():
    """{(97, 98), (98, 97)}"""
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(b"ab")
        file.seek(0)
        return together(*[(lambda: sys.exit(file.read(1)[0]),)] * 2)


def threads_in_a_child():
    """{(1,), (2,)}"""

    def child():
        def add():
            count[0] = square(1) + count.copy()[0]

        count, threads = [0], [threading.Thread(target=add) for _ in range(2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        sys.exit(count[0])

    return together((child,))


def tasks_in_a_child():
    """{(12,), (21,)}"""

    async def note(seen, digit):
        await asyncio.sleep(0.01)
        seen.append(digit)

    async def child():
        await asyncio.gather(note(seen := [], "1"), note(seen, "2"))
        return int("".join(seen))

    return together((lambda: sys.exit(asyncio.run(child())),))


def a_queue_with_two_senders():
    """{'ab', 'ba'}"""
    items = FORK.Queue()
    together((items.put, "a"), (items.put, "b"))
    return items.get() + items.get()


def an_item_on_its_way():
    """{'a', None}"""
    items = FORK.Queue()
    items.put("a")
    try:
        return items.get_nowait()
    except queue.Empty:
        return items.get() and None
    finally:
        items.close()
        items.join_thread()


def an_item_that_changes_after_its_put():
    """{0, 1}"""
    items, item = FORK.Queue(), []
    items.put(item)
    item.append(1)
    got = items.get()
    items.close()
    items.join_thread()
    return len(got)


def a_joinable_queue():
    """{1}"""

    def work(path):
        def serve():
            add_one(items.get())
            items.task_done()

        items = FORK.JoinableQueue()
        (child := FORK.Process(target=serve)).start()
        items.put(path)
        items.join()
        seen.append(int(path.read_text()))
        child.join()

    seen = []
    with_a_counter(work)
    return seen[0]


def a_long_message():
    """{300000}"""
    ours, theirs = FORK.Pipe()
    (child := FORK.Process(target=lambda: theirs.send(theirs.recv() * 3))).start()
    ours.send("x" * 100_000)
    reply = ours.recv()
    child.join()
    return len(reply)


def a_pipe_that_is_never_written():
    """{'DeadlockError'}"""
    ours, _ = FORK.Pipe()
    return together((ours.recv,))


def a_raw_value():
    """{1, 2}"""

    def add():
        value.value += 1

    value = FORK.RawValue("i", 0)
    together((add,), (add,))
    return value.value


def separate_items_of_an_array():
    """{(1, 2, 3)}"""

    def fill(place):
        items[place] = place + 1

    items = FORK.RawArray("i", 3)
    together(*[(fill, place) for place in range(3)])
    return tuple(items)


def a_block_of_shared_memory():
    """{1, 2}"""

    def add():
        block.buf[0] += 1

    block = shared_memory.SharedMemory(create=True, size=1)
    try:
        together((add,), (add,))
        return block.buf[0]
    finally:
        block.close()
        block.unlink()


def a_managers_dict():
    """{1, 2}"""

    def add():
        counts["n"] += 1

    with FORK.Manager() as manager:
        counts = manager.dict(n=0)
        together((add,), (add,))
        return counts["n"]


def a_managers_lock():
    """{2}"""
    with FORK.Manager() as manager:
        lock = manager.Lock()
        return with_a_counter(lambda path: together(*[(add_one_under, lock, path)] * 2))


def a_row_in_sqlite():
    """{1, 2}"""

    def add():
        with sqlite3.connect(path) as database:
            (count,) = database.execute("select n from counts").fetchall()[0]
            database.execute("update counts set n = ?", [count + 1])

    with tempfile.TemporaryDirectory() as root:
        database = sqlite3.connect(path := f"{root}/counts.db")
        database.executescript("create table counts (n); insert into counts values (0)")
        database.close()
        assert together((add,), (add,)) == (0, 0)
        return sqlite3.connect(path).execute("select n from counts").fetchone()[0]


def a_child_that_is_terminated():
    """{(None, -15), ('', -15), ('done', -15), ('done', 0)}"""
    with tempfile.TemporaryDirectory() as root:
        path = Path(root, "result")
        (child := FORK.Process(target=path.write_text, args=("done",))).start()
        child.terminate()
        child.join()
        return path.read_text() if path.exists() else None, child.exitcode


def a_handler_ends_a_sleep():
    """{7}"""

    def child():
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
        theirs.send("ready")
        time.sleep(1000)

    ours, theirs = FORK.Pipe()
    (process := FORK.Process(target=child)).start()
    ours.recv()
    process.terminate()
    process.join()
    return process.exitcode


def a_child_that_kills_itself():
    """{(-9,)}"""
    return together((lambda: os.kill(os.getpid(), signal.SIGKILL),))


def a_join_that_times_out():
    """{(True, -9)}"""
    (child := FORK.Process(target=time.sleep, args=(1000,))).start()
    child.join(5)
    was_alive = child.is_alive()
    child.kill()
    child.join()
    return was_alive, child.exitcode


def asking_if_it_is_alive():
    """{True, False}"""
    (child := FORK.Process(target=square, args=(1,))).start()
    is_alive = child.is_alive()
    child.join()
    return is_alive


def waiting_for_any_child():
    """{(1, 2), (2, 1)}"""
    for status in (1, 2):
        if not os.fork():
            os._exit(status)
    return tuple(os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(2))


def a_subprocess_that_answers():
    """{(3, 'WORDS', "['-c', 'x']")}"""
    code = "import sys; print(end=sys.stdin.read().upper()); print(sys.argv, end='', file=sys.stderr); sys.exit(3)"
    done = subprocess.run([sys.executable, "-u", "-c", code, "x"], input="words", capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def a_subprocess_of_a_loop():
    """{b'1'}"""

    async def main():
        child = await asyncio.create_subprocess_exec(sys.executable, "-c", "print(end='1')", stdout=subprocess.PIPE)
        return (await asyncio.wait_for(child.communicate(), 10))[0]

    return asyncio.run(main())


def a_pool_that_shares_nothing():
    """{285}"""
    with FORK.Pool(3) as pool:
        return sum(pool.map(square, range(10), chunksize=1))


def an_executor_that_shares_nothing():
    """{285}"""
    with concurrent.futures.ProcessPoolExecutor(3, FORK) as pool:
        return sum(pool.map(square, range(10)))


def a_pool_that_loses_an_update():
    """{1, 2}"""
    with FORK.Pool(2) as pool:
        return with_a_counter(lambda path: pool.map(add_one, [path, path], chunksize=1))


def a_pool_of_one_worker():
    """{2}"""
    with FORK.Pool(1) as pool:
        return with_a_counter(lambda path: pool.map(add_one, [path, path], chunksize=1))


def results_in_order():
    """{(1, 4)}"""
    with FORK.Pool(2) as pool:
        return tuple(pool.imap(square, [1, 2]))


def results_as_they_come():
    """{(1, 4), (4, 1)}"""
    with FORK.Pool(2) as pool:
        return tuple(pool.imap_unordered(square, [1, 2]))


def futures_as_they_complete():
    """{(1, 4), (4, 1)}"""
    with concurrent.futures.ProcessPoolExecutor(2, FORK) as pool:
        futures = [pool.submit(square, number) for number in (1, 2)]
        return tuple(each.result() for each in concurrent.futures.as_completed(futures))


def callbacks_of_a_pool():
    """{(1, 4), (4, 1)}"""
    seen, pool = [], FORK.Pool(2)
    for number in (1, 2):
        pool.apply_async(square, [number], callback=seen.append)
    pool.close()
    pool.join()
    return tuple(seen)


def asking_if_it_is_ready():
    """{True, False}"""
    with FORK.Pool(1) as pool:
        result = pool.apply_async(square, [1])
        is_ready = result.ready()
        result.get()
        return is_ready


def cancelling_a_job():
    """{True, False}"""
    with concurrent.futures.ProcessPoolExecutor(1, FORK) as pool:
        return pool.submit(square, 1).cancel()


def the_first_of_two_errors():
    """{'a', 'b'}"""
    with FORK.Pool(2) as pool:
        try:
            pool.map(fail_with, "ab", chunksize=1)
        except ValueError as error:
            return str(error)


def count_jobs(_):
    CACHE.append(1)
    return len(CACHE)


def a_worker_that_carries_a_list():
    """{(1, 1), (1, 2)}"""
    with FORK.Pool(2) as pool:
        return tuple(pool.map(count_jobs, "ab", chunksize=1))


def a_worker_that_dies():
    """{'BrokenProcessPool'}"""
    with concurrent.futures.ProcessPoolExecutor(1, FORK) as pool:
        return pool.submit(os._exit, 1).result()
