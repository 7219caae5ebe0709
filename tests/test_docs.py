"""Follows each page as a reader would, in a directory of its own.

A `python` block starts with a comment that names its file, and is saved there. A `console` block's commands
are run, and a `pycon` block is a doctest. In expected output, `...` stands for any text. A command must exit
with 0, unless its output ends with a line such as `[exit status 1]`.
"""

import doctest
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import EXAMPLES, GRAPHS, ROOT, with_the_command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(page):
    return re.findall(r"^```(python|console|pycon)\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def commands(text):
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE)


def output_of(command, directory):
    environment = with_the_command() | {"PYTHONUNBUFFERED": "1", "COLUMNS": "80"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 300}
    result = subprocess.run(command, shell=True, cwd=directory, env=environment, **options)
    return result.stdout + (f"[exit status {result.returncode}]\n" if result.returncode else "")


def as_parameter(page):
    needs_tensorflow = re.search(r"^\$ .*--tensorflow", page.read_text("utf-8"), re.MULTILINE)
    marks = [] if page.name == "README.md" else [pytest.mark.slow]
    if needs_tensorflow:
        marks.append(pytest.mark.tensorflow)
    return pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", [as_parameter(page) for page in PAGES if blocks(page)])
def test_the_code_does_what_the_page_says(page, tmp_path, monkeypatch):
    if "$ asyncgraph draw" in page.read_text("utf-8"):
        pytest.importorskip("pygraphviz")
    if ">>> import dask" in page.read_text("utf-8"):
        pytest.importorskip("dask")
    if " --ds " in page.read_text("utf-8"):
        pytest.importorskip("pytest_django")
    for directory in (EXAMPLES, GRAPHS):
        shutil.copytree(directory, tmp_path / directory.relative_to(ROOT))
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text in blocks(page):
        if language == "python":
            (path := Path(re.match(r"# (\S+\.py)\n", text)[1])).parent.mkdir(exist_ok=True)
            path.write_text(text, "utf-8")
        elif language == "pycon":
            session = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), 0)
            assert not doctest.DocTestRunner(optionflags=LOOSELY).run(session, clear_globs=False).failed
            names = session.globs
        for command, expected in commands(text) if language == "console" else ():
            actual = output_of(command, tmp_path)
            statuses = [re.findall(r"^\[exit status \d+\]$", each, re.MULTILINE) for each in (actual, expected)]
            assert statuses[0] == statuses[1], f"$ {command}\n{actual}"
            assert doctest.OutputChecker().check_output(expected, actual, LOOSELY), f"$ {command}\n{actual}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#\s]*)(?:#([^)]+))?\)", page.read_text("utf-8"))
    assert links
    for target, anchor in links:
        target = target or page.name
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text("utf-8") for page in PAGES[1:])
