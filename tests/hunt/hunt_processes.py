"""Drivers that use a library from two processes, as its docs allow: `asyncgraph explore hunt_processes.py -- NAME`.

Each asserts only what the library promises. Install the library first.
"""

import importlib
import multiprocessing
import sys
import tempfile
from pathlib import Path


def together(*functions):
    children = [multiprocessing.get_context("fork").Process(target=function) for function in functions]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0] * len(children)


def _counts_under(lock_of, root):
    def add_one():
        with lock_of(root / "count.lock"):
            path.write_text(str(int(path.read_text()) + 1))

    (path := root / "count.txt").write_text("0")
    together(add_one, add_one)
    assert path.read_text() == "2"


def filelock_hard(filelock, root):
    _counts_under(lambda path: filelock.FileLock(path, poll_interval=0.01), root)


def filelock_soft(filelock, root):
    _counts_under(lambda path: filelock.SoftFileLock(path, poll_interval=0.01), root)


def diskcache_counts(diskcache, root):
    diskcache.Cache(root).close()
    together(*[lambda: diskcache.Cache(root).incr("count")] * 2)
    assert diskcache.Cache(root)["count"] == 2


def diskcache_large_values(diskcache, root):
    """A value this large is kept in a file. A key that is only ever replaced must always be found."""

    def read():
        assert cache.get("key") in (b"a" * 100, b"b" * 100)

    cache = diskcache.Cache(root, disk_min_file_size=10)
    cache["key"] = b"a" * 100
    cache.close()
    together(read, lambda: cache.set("key", b"b" * 100))


def huey_sqlite(huey, root):
    _takes_each_once(lambda: huey.SqliteHuey(filename=str(root / "jobs.db")).storage, root)


def huey_files(huey, root):
    _takes_each_once(lambda: huey.FileHuey(path=str(root / "jobs")).storage, root)


def _takes_each_once(open_storage, root):
    def take(name):
        (root / name).write_bytes(open_storage().dequeue() or b"")

    storage = open_storage()
    for item in (b"a", b"b"):
        storage.enqueue(item)
    storage.close()
    together(lambda: take("first"), lambda: take("second"))
    assert sorted((root / name).read_bytes() for name in ("first", "second")) == [b"a", b"b"]


def square(number):
    return number * number


def joblib_memory(joblib, root):
    def call():
        assert joblib.Memory(root, verbose=0).cache(square)(3) == 9

    together(call, call)


def joblib_memory_cleared(joblib, root):
    def call():
        assert cached(3) == 9

    memory = joblib.Memory(root, verbose=0)
    (cached := memory.cache(square))(3)
    together(call, lambda: memory.clear(warn=False))


def persistqueue_sqlite(persistqueue, root):
    _hands_out_each_once(lambda: persistqueue.SQLiteQueue(root / "jobs", multithreading=True), root)


def persistqueue_acks(persistqueue, root):
    _hands_out_each_once(lambda: persistqueue.SQLiteAckQueue(root / "jobs", auto_resume=False), root)


def _hands_out_each_once(open_queue, root):
    def take(name):
        (root / name).write_text(open_queue().get(block=False))

    together(lambda: [open_queue().put(item) for item in "ab"])
    together(lambda: take("first"), lambda: take("second"))
    assert sorted((root / name).read_text() for name in ("first", "second")) == ["a", "b"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        globals()[sys.argv[1]](importlib.import_module(sys.argv[1].partition("_")[0]), Path(folder))
