import os
import subprocess
import textwrap

import pytest
from helpers import with_the_command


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
