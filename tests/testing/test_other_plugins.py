"""`pytest --asyncgraph` beside other plugins: the race is found, and every other test keeps its result."""

import json

import pytest

pytestmark = pytest.mark.slow

COMMON = """
import asyncio, threading, warnings
import pytest

made = []

@pytest.fixture(scope="session")
def wide():
    made.append("session")

@pytest.fixture(scope="module")
def middle(wide):
    made.append("module")
    yield
    assert made.count("session") == made.count("module") == 1

def count(lock):
    counts = {}
    def add():
        with lock:
            counts["n"] = counts.get("n", 0) + 1
    threads = [threading.Thread(target=add) for _ in range(2)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    return counts["n"]

def test_racy(middle):
    assert count(threading.Semaphore(2)) == 2

def test_locked(middle):
    warnings.warn("said once")
    assert count(threading.Lock()) == 2
"""
ASYNC = """
@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.mark.anyio
async def test_under_anyio():
    assert await asyncio.gather(asyncio.sleep(1, "a"), asyncio.sleep(1, "b")) == ["a", "b"]

import pytest_asyncio

@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def echo():
    inbox = asyncio.Queue()
    async def serve():
        while True:
            (await inbox.get()).set_result("echo")
    task = asyncio.create_task(serve())
    yield inbox
    task.cancel()

@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize("number", range(2))
async def test_on_a_wider_loop(echo, number):
    echo.put_nowait(reply := asyncio.get_running_loop().create_future())
    assert await asyncio.wait_for(reply, 5) == "echo"
"""
CLOCKS = """
import datetime, time, freezegun, time_machine

@pytest.mark.parametrize("fake", [freezegun.freeze_time, lambda when: time_machine.travel(when, tick=False)])
def test_a_frozen_clock(fake):
    with fake(datetime.datetime(2020, 6, 1, tzinfo=datetime.UTC)):
        assert count(threading.Lock()) == 2
        assert (datetime.datetime.now(datetime.UTC).day, time.gmtime().tm_year, time.time()) == (1, 2020, 1590969600)
    assert datetime.date.today().year > 2020

def test_a_clock_that_ticks():
    with time_machine.travel(0):
        started = time.time()
        asyncio.run(asyncio.sleep(0.2))
        assert 0.2 <= time.time() - started < 5
"""
RETRIES = """
tries = []

@pytest.mark.flaky(reruns=2)
def test_second_time():
    tries.append(1)
    assert len(tries) > 1
"""
DJANGO = """
from django.contrib.auth.models import Group
from django.test import TestCase, TransactionTestCase

class InATransaction(TestCase):
    @classmethod
    def setUpTestData(cls):
        Group.objects.create(name="first")

    def test_it_is_rolled_back_after_each_order(self):
        Group.objects.create(name="second")
        self.assertEqual((count(threading.Lock()), Group.objects.count()), (2, 2))

class Committed(TransactionTestCase):
    def test_it_is_flushed_after_each_order(self):
        Group.objects.create(name="third")
        self.assertEqual((count(threading.Lock()), Group.objects.count()), (2, 1))

@pytest.mark.django_db
def test_with_the_marker(client):
    Group.objects.create(name="fourth")
    assert (count(threading.Lock()), Group.objects.count(), client.get("/").status_code) == (2, 1, 404)
"""
SETTINGS = """
SECRET_KEY, ROOT_URLCONF, urlpatterns = "test", "settings", []
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}}
"""
CASES = {
    "pytest_asyncio": (ASYNC, [], 4),
    "xdist": ("", ["-n", "2"], 1),
    "pytest_timeout": ("", ["--timeout=20"], 1),
    "pytest_rerunfailures": (RETRIES, [], 2),
    "pytest_randomly": ("", ["-p", "randomly", "-p", "no:cacheprovider"], 1),
    "time_machine": (CLOCKS, [], 4),
    "pytest_django": (DJANGO, ["--ds=settings"], 4),
}


@pytest.mark.parametrize("plugin", CASES)
def test_beside(project, plugin):
    pytest.importorskip(plugin)
    tests, options, passes = CASES[plugin]
    output = project("--asyncgraph", *options, test_it=COMMON + tests, settings=SETTINGS).stdout
    assert "FAILED test_it.py::test_racy" in output and f"1 failed, {passes} passed, 1 warning" in output, output
    assert "race[result]: counts['n']" in output and " 0 undecided, 1 unstable" in output, output


def test_coverage_sees_the_lines_and_branches_that_it_sees_without_the_flag(project, tmp_path):
    pytest.importorskip("pytest_cov")
    tests = COMMON.replace("threading.Semaphore(2)", "threading.RLock()") + "\ndef unused():\n    return 1\n"

    def covered(*options):
        result = project("--cov=.", "--cov-branch", "--cov-report=json", *options, test_it=tests)
        assert result.returncode == 0, result.stdout
        return json.loads((tmp_path / "coverage.json").read_text())["files"]["test_it.py"]

    assert covered("--asyncgraph") == covered()
