import importlib.util
import os
import signal
import subprocess
import textwrap

import hypothesis
import pytest
from browsing import browse, browser  # noqa: F401
from helpers import with_the_command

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


@pytest.fixture
def project(tmp_path):
    """Writes the given files, and runs pytest on them in a process of its own."""

    def run(*options, env=(), **files):
        for name, source in files.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
        search_path = os.pathsep.join(filter(None, [os.fspath(tmp_path), os.environ.get("PYTHONPATH")]))
        environment = with_the_command() | dict(env) | {"PYTHONPATH": search_path}
        command = ["pytest", "-q", "-p", "no:hypothesispytest", *options]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=200)

    return run
