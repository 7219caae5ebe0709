"""Short tests of what libraries promise about threads and tasks. Install them, and name this file to pytest.

A wrapper has one method for each use that should be atomic. A failure is only a lead until a script in this folder
shows it on stock Python.
"""

import asyncio
import importlib
import itertools
import threading

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from asyncgraph.testing import assert_linearizable, concurrent_calls

load = importlib.import_module
nothing, key, item = st.tuples(), st.tuples(st.integers(0, 2)), st.tuples(st.integers(0, 2), st.integers(1, 2))
MAPPING = {"__getitem__": key, "__setitem__": item, "__delitem__": key, "__contains__": key, "__len__": nothing}
QUEUE = {"put_nowait": key, "get_nowait": nothing, "get": nothing, "put": key}


def methods(**functions):
    return type("Wrapper", (), {name: staticmethod(function) for name, function in functions.items()})()


def guarded(guard, shared_guard=None):
    """Each call reports how many others were inside with it, that should not have been."""
    inside = []

    def use(guard, name):
        with guard():
            inside.append(name)
            others = len(inside) - 1 if name == "write" else inside.count("write")
            inside.remove(name)
            return others

    return methods(write=lambda: use(guard, "write"), read=lambda: use(shared_guard, "read") if shared_guard else 0)


def guarded_async(guard, shared_guard=None):
    inside = []

    async def use(guard, name):
        async with guard:
            inside.append(name)
            try:
                await asyncio.sleep(0.001)
                return len(inside) - 1 if name == "write" else inside.count("write")
            finally:
                inside.remove(name)

    async def write():
        return await use(guard, "write")

    async def read():
        return await use(shared_guard, "read") if shared_guard else 0

    return methods(write=write, read=read)


def computed_once(decorate):
    """Each call reports whether it got the value that the first caller with its key got."""
    compute, first = decorate(lambda key: object()), {}

    def get(key):
        value = compute(key)
        return first.setdefault(key, value) is value

    return methods(get=get)


def computed_once_async(decorate):
    counts = {}

    @decorate
    async def get(key):
        counts[key] = count = counts.get(key, 0) + 1
        await asyncio.sleep(0.001)
        return count

    async def call(key):
        return await get(key)

    return methods(get=call)


def property_of(decorator):
    numbers = itertools.count()
    owner = type("Owner", (), {"value": decorator(lambda self: next(numbers))})()
    return methods(get=lambda: owner.value)


def breaker(library):
    def fail():
        raise KeyError

    it = load(library).CircuitBreaker(fail_max=2)
    return methods(fail=lambda: it.call(fail), work=lambda: it.call(int), state=lambda: it.current_state)


def metric():
    client = load("prometheus_client")
    registry = client.CollectorRegistry()
    counter = client.Counter("hits", "", ["path"], registry=registry)
    return methods(
        add=lambda key: counter.labels(key).inc(),
        read=lambda key: registry.get_sample_value("hits_total", {"path": str(key)}) or 0,
    )


def emitter():
    it, calls = load("pyee").EventEmitter(), []
    it.once("event", lambda: calls.append(1))
    return methods(emit=lambda: it.emit("event") and None, count=lambda: len(calls) <= 1)


def signal():
    it, receivers = load("blinker").Signal(), [lambda sender, n=n: n for n in range(3)]
    return methods(
        connect=lambda n: it.connect(receivers[n]) and None,
        disconnect=lambda n: it.disconnect(receivers[n]),
        send=lambda: sorted(result for _, result in it.send()),
    )


def limiter(strategy):
    limits = load("limits")
    it, rate = getattr(limits.strategies, strategy)(limits.storage.MemoryStorage()), limits.parse("2/day")
    return methods(hit=lambda: it.hit(rate, "user"))


def pyrate():
    library = load("pyrate_limiter")
    it = library.Limiter(library.InMemoryBucket([library.Rate(2, library.Duration.HOUR)]))
    return methods(hit=lambda: it.try_acquire("user", timeout=60))


def region():
    it, numbers = load("dogpile.cache").make_region().configure("dogpile.cache.memory"), itertools.count()
    return methods(get=lambda key: it.get_or_create(str(key), lambda: next(numbers) * 0 + 1))


def rw(library, name, read, write):
    lock = getattr(load(library), name)()
    return guarded(getattr(lock, write), getattr(lock, read))


def tee():
    library = load("more_itertools")
    copies = [library.serialize(copy) for copy in library.concurrent_tee(iter(range(9)), 2)]
    return methods(take=lambda which: next(copies[which % 2]))


def aiorwlock():
    lock = load("aiorwlock").RWLock()
    return guarded_async(lock.writer_lock, lock.reader_lock)


def always(thing):
    return lambda: thing


USE, GET, HIT = {"write": nothing, "read": nothing}, {"get": key}, {"hit": nothing}
CASES = {
    "cachetools": (lambda: computed_once(load("cachetools").cached({}, condition=threading.Condition())), GET),
    "cachetools.lock": (lambda: computed_once(load("cachetools").cached({}, lock=threading.Lock())), GET),
    "boltons.LRU": (lambda: load("boltons.cacheutils").LRU(2), MAPPING),
    "boltons.LRI": (lambda: load("boltons.cacheutils").LRI(2), MAPPING),
    "cacheout": (
        lambda: load("cacheout").LRUCache(maxsize=2),
        {"get": key, "set": item, "add": item, "delete": key, "size": nothing},
    ),
    "cacheout.LFU": (
        lambda: load("cacheout").LFUCache(maxsize=2),
        {"get": key, "set": item, "delete": key, "has": key},
    ),
    "expiringdict": (lambda: load("expiringdict").ExpiringDict(2, 1000), MAPPING),
    "repoze.lru": (lambda: load("repoze.lru").LRUCache(2), {"get": key, "put": item, "invalidate": key}),
    "urllib3": (lambda: load("urllib3._collections").RecentlyUsedContainer(2), MAPPING),
    "cached_property": (lambda: property_of(load("cached_property").threaded_cached_property), {"get": nothing}),
    "dogpile.cache": (region, GET),
    "prometheus_client": (metric, {"add": key, "read": key}),
    "pybreaker": (lambda: breaker("pybreaker"), {"fail": nothing, "work": nothing, "state": nothing}),
    "pyee": (emitter, {"emit": nothing, "count": nothing}),
    "blinker": (signal, {"connect": key, "disconnect": key, "send": nothing}),
    "limits.fixed": (lambda: limiter("FixedWindowRateLimiter"), HIT),
    "limits.moving": (lambda: limiter("MovingWindowRateLimiter"), HIT),
    "limits.sliding": (lambda: limiter("SlidingWindowCounterRateLimiter"), HIT),
    "pyrate_limiter": (pyrate, HIT),
    "ratelimit": (lambda: methods(hit=load("ratelimit").limits(2, 1000)(int)), HIT),
    "readerwriterlock.fair": (lambda: rw("readerwriterlock.rwlock", "RWLockFair", "gen_rlock", "gen_wlock"), USE),
    "readerwriterlock.write": (lambda: rw("readerwriterlock.rwlock", "RWLockWrite", "gen_rlock", "gen_wlock"), USE),
    "fasteners": (lambda: rw("fasteners", "ReaderWriterLock", "read_lock", "write_lock"), USE),
    "aiologic.Lock": (lambda: guarded(always(load("aiologic").Lock())), USE),
    "aiologic.Queue": (
        lambda: (lambda it: methods(put=it.green_put, get=it.green_get))(load("aiologic").Queue(2)),
        {"put": key, "get": nothing},
    ),
    "culsans": (lambda: load("culsans").Queue(2).sync_q, QUEUE),
    "janus": (lambda: load("janus").Queue(2).sync_q, QUEUE),
    "janus.async": (lambda: load("janus").Queue(2).async_q, QUEUE),
    "more_itertools": (tee, {"take": key}),
    "aiorwlock": (aiorwlock, USE),
    "anyio.CapacityLimiter": (lambda: guarded_async(load("anyio").CapacityLimiter(1)), USE),
    "anyio.Lock": (lambda: guarded_async(load("anyio").Lock()), USE),
    "anyio.Semaphore": (lambda: guarded_async(load("anyio").Semaphore(1)), USE),
    "throttler": (lambda: guarded_async(load("throttler").ThrottlerSimultaneous(1)), USE),
    "async_lru": (lambda: computed_once_async(load("async_lru").alru_cache(maxsize=8)), GET),
    "aiocache": (
        lambda: load("aiocache").SimpleMemoryCache(),
        {"get": key, "add": item, "increment": key, "delete": key},
    ),
}
CANCELLED_TOO = ("janus.async", "aiorwlock", "anyio.CapacityLimiter", "anyio.Lock", "anyio.Semaphore", "throttler")


@pytest.mark.parametrize("name", CASES)
def test_it_is_linearizable(name):
    make, calls = CASES[name]
    phases = [Phase.generate, Phase.shrink]

    @settings(max_examples=25, deadline=None, phases=phases, suppress_health_check=list(HealthCheck))
    @given(concurrent_calls(**calls))
    def check(calls):
        assert_linearizable(make, calls, faults="cancel" if name in CANCELLED_TOO else (), max_seconds=1)

    check()
