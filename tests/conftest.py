import importlib.util
import os
import signal

import hypothesis
import pytest

import asyncgraph as ag

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command that a test runs compiles the package again
# A job that a shell has put in the background ignores Ctrl-C, which some tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)

EXAMPLES = int(os.environ.get("EXAMPLES", 64))  # raise it for a longer hunt
hypothesis.settings.register_profile("quick", max_examples=EXAMPLES, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items if config.pluginmanager.hasplugin("xdist") else ():
        if item.get_closest_marker("servers"):  # they share the servers, so `--dist loadgroup` runs them one by one
            item.add_marker(pytest.mark.xdist_group("servers"))
    if importlib.util.find_spec("tensorflow") is None:
        for item in items:
            is_elsewhere = "TENSORFLOW_PYTHON" in os.environ and "python" in getattr(item, "fixturenames", ())
            if item.get_closest_marker("tensorflow") and not is_elsewhere:
                item.add_marker(pytest.mark.skip(reason="needs the tensorflow extra"))


@pytest.fixture(autouse=True)
def new_graph():
    ag.reset_default_graph()
    ag.disable_resource_variables()


@pytest.fixture(params=["fifo", "lifo", "random", "pct", "adversarial"])
def policy(request):
    return request.param


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


@pytest.fixture
def fuzz_seeds():
    return range(EXAMPLES // 4)
