"""Ordinary tests of what libraries promise. Install them, and run this file with `pytest --asyncgraph`."""

import asyncio
import contextlib
import importlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

load = importlib.import_module
with_timeouts = pytest.mark.schedules(faults=["timeout"])


def at_once(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


async def one_gives_up(hold):
    """Three use what `hold` guards, and one of them has a deadline. A later one must still get its turn."""

    async def use():
        async with hold():
            await asyncio.sleep(0.01)

    async def use_or_give_up():
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(1):
                await use()

    await asyncio.gather(use(), use_or_give_up(), use())
    await use()


def test_pykka_answers_a_second_stop():
    actor = type("Idle", (load("pykka").ThreadingActor,), {"use_daemon_thread": True}).start()
    assert any(at_once(actor.stop, actor.stop))


def test_that_depends_makes_one_singleton():
    singleton = load("that_depends.providers").Singleton(object)
    first, second = at_once(singleton.resolve_sync, lambda: asyncio.run(singleton.resolve()))
    assert first is second


def test_wireup_makes_one_singleton():
    wireup = load("wireup")
    service = wireup.injectable(type("Service", (), {}))
    container = wireup.create_sync_container(injectables=[service])
    first, second = at_once(*[lambda: container.get(service)] * 2)
    assert first is second


def test_injector_makes_one_singleton():
    injector = load("injector")
    service, container = injector.singleton(type("Service", (), {})), injector.Injector()
    first, second = at_once(*[lambda: container.get(service)] * 2)
    assert first is second


def test_ulids_of_one_thread_rise():
    generator = load("ulid").ULIDGenerator()

    def two():
        return [generator.generate(), generator.generate()]

    assert all(first < second for first, second in at_once(two, two))


@pytest.mark.parametrize("using", ["fixed_window", "sliding_window", "token_bucket", "leaking_bucket", "gcra"])
def test_throttled_admits_one(using):
    library = load("throttled")
    limiter = library.Throttled(using=using, quota=library.per_day(1), store=library.MemoryStore())
    assert sorted(at_once(*[lambda: limiter.limit("key").limited] * 2)) == [False, True]


def test_cuttlepool_lends_a_resource_to_one_thread():
    kind = type("Pool", (load("cuttlepool").CuttlePool,), {})
    kind.ping = kind.normalize_resource = kind.normalize_connection = lambda self, resource: True
    pool = kind(list, capacity=1, overflow=1)

    def use():
        with pool.get_resource() as resource:
            resource.append(1)
            users = resource.count(1)
            resource.pop()
            return users

    assert at_once(use, use, use) == [1, 1, 1]


def test_dbutils_keeps_to_its_limit():
    pool = load("dbutils.pooled_db").PooledDB(
        sqlite3, maxconnections=1, blocking=True, database=":memory:", check_same_thread=False
    )
    inside = []

    def use():
        with pool.connection():
            inside.append(1)
            count = len(inside)
            inside.pop()
            return count

    assert at_once(use, use) == [1, 1]


def test_persist_queue_hands_each_item_out_once(tmp_path):
    line = load("persistqueue").Queue(str(tmp_path))
    *items, _ = at_once(line.get, line.get, lambda: [line.put(1), line.put(2)])
    assert sorted(items) == [1, 2]


def test_locklib_raises_in_place_of_a_deadlock():
    library = load("locklib")
    left, right = library.SmartLock(), library.SmartLock()

    def nest(outer, inner):
        with contextlib.suppress(library.DeadLockError), outer, inner:
            return True

    assert any(at_once(lambda: nest(left, right), lambda: nest(right, left)))


def test_atomos_loses_no_update():
    atom = load("atomos.atom").Atom(0)
    at_once(*[lambda: atom.swap(lambda value: value + 1)] * 2)
    assert atom.deref() == 2


def test_reactivex_tells_a_subscriber_of_an_error():
    subject, told = load("reactivex.subject").Subject(), []
    at_once(lambda: subject.on_error(KeyError()), lambda: subject.subscribe(on_error=told.append))
    assert len(told) == 1


@with_timeouts
def test_asyncio_connection_pool_survives_a_timeout():
    library = load("asyncio_connection_pool")

    class Strategy(library.ConnectionStrategy):
        async def make_connection(self):
            return object()

        def connection_is_closed(self, connection):
            return False

        async def close_connection(self, connection):
            pass

    async def main():
        await one_gives_up(library.ConnectionPool(strategy=Strategy(), max_size=1).get_connection)

    asyncio.run(main())


@with_timeouts
def test_aiomisc_pool_survives_a_timeout():
    class Pool(load("aiomisc").PoolBase):
        async def _create_instance(self):
            return object()

        async def _check_instance(self, instance):
            return await asyncio.sleep(0.001, True)

        async def _destroy_instance(self, instance):
            pass

    async def main():
        await one_gives_up(Pool(maxsize=1).acquire)

    asyncio.run(main())


@with_timeouts
def test_generic_connection_pool_survives_a_timeout():
    library = load("generic_connection_pool.asyncio")

    class Manager(library.BaseConnectionManager):
        async def create(self, endpoint):
            return await asyncio.sleep(0.001, object())

        async def dispose(self, endpoint, connection):
            pass

    async def main():
        pool = library.ConnectionPool(Manager(), max_size=1)
        await one_gives_up(lambda: pool.connection("server"))

    asyncio.run(main())


@with_timeouts
def test_aiolimiter_survives_a_timeout():
    limiter = load("aiolimiter").AsyncLimiter(1, 0.01)
    asyncio.run(one_gives_up(lambda: limiter))


@with_timeouts
def test_aiochannel_survives_a_timeout():
    async def main():
        channel = load("aiochannel").Channel(1)

        @contextlib.asynccontextmanager
        async def hold():
            await channel.put(None)
            try:
                yield
            finally:
                channel.get_nowait()

        await one_gives_up(hold)

    asyncio.run(main())


def cached_by(library):
    async def compute(owner=None):
        return await asyncio.sleep(0.01, 1)

    if library == "asyncstdlib":
        owner = type("Owner", (), {"value": load(library).cached_property(asyncio.Lock)(compute)})()
        return lambda: owner.value
    if library == "async_lru":
        return load(library).alru_cache(compute)
    cache = load(library).Cache()
    cache.setup("mem://?check_interval=0")
    return cache(ttl=60, key="value")(compute)


@with_timeouts
@pytest.mark.parametrize("library", ["asyncstdlib", "async_lru", "cashews"])
def test_a_cache_serves_the_others_when_one_caller_gives_up(library):
    async def main():
        get = cached_by(library)

        @contextlib.asynccontextmanager
        async def hold():
            yield await get()

        await one_gives_up(hold)

    asyncio.run(main())
