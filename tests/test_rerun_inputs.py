"""A rerun has the first run's files and stdin, and what it writes is part of its outcome."""

import json
import subprocess
import sys

import pytest
from helpers import cli

from asyncgraph.scripts import inputs

COUNT = """
import glob, sys
from concurrent.futures import ThreadPoolExecutor
counts = {{}}
def count(word):
    counts[word] = counts.get(word, 0) + 1
with ThreadPoolExecutor(2) as pool:
    list(pool.map(count, {words}))
print(counts)
"""
SAVE = """
import asyncio, os, time
async def save(text):
    await asyncio.sleep(0.01)
    with open({path}, "w") as file:
        file.write({text})
async def main():
    await asyncio.gather(save("draft"), save("final"))
asyncio.run(main())
"""
FROM_FILES = COUNT.format(words='[open(path).read() for path in glob.glob("my wörds/*")]')


def report(folder, source, *options, command="explore", **settings):
    (folder / "script.py").write_text(source, "utf-8")
    settings = settings or {"stdin": subprocess.DEVNULL}
    return json.loads(cli(command, "script.py", "--json", "--jobs", 1, *options, cwd=folder, **settings).stdout)


def with_words(folder):
    (folder / "my wörds").mkdir()
    for name in "ab":
        (folder / "my wörds" / name).write_text("word")


def test_a_race_over_input_files_is_found(tmp_path):
    with_words(tmp_path)
    assert report(tmp_path, FROM_FILES)["verdict"] == "unstable"


def test_a_directory_that_is_too_large_is_a_doubt_only_if_it_is_read(tmp_path):
    with_words(tmp_path)
    with (tmp_path / "large").open("wb") as file:
        file.truncate(inputs.MAX_DIRECTORY_BYTES + 1)
    lacking = report(tmp_path, FROM_FILES)
    assert lacking["verdict"] == "undecided"
    assert "not given my wörds" in lacking["doubts"][0]
    assert report(tmp_path, FROM_FILES, "--copy", "my wörds")["verdict"] == "unstable"
    assert report(tmp_path, COUNT.format(words='["one"]'))["verdict"] == "stable"


@pytest.mark.parametrize(
    ("words", "verdict"), [("sys.stdin.read().split()", "unstable"), ("open(0).read().split()", "undecided")]
)
def test_piped_input(tmp_path, words, verdict):
    assert report(tmp_path, COUNT.format(words=words), input="word word")["verdict"] == verdict


def test_a_pipe_that_the_script_does_not_read_is_left_for_the_next_command(tmp_path):
    (tmp_path / "script.py").write_text(COUNT.format(words='["one"]'))
    command = ["sh", "-c", '"$0" -m asyncgraph explore script.py --quiet >&2; cat', sys.executable]
    assert subprocess.run(command, cwd=tmp_path, input="next", capture_output=True, text=True).stdout == "next"


@pytest.mark.parametrize(
    ("path", "text", "options", "verdict"),
    [
        ('"note"', "text", [], "unstable"),
        ('"note"', "text", ["--compare", "other*"], "stable"),
        ("text", "text", [], "stable"),
        ("text", "os.urandom(8).hex()", [], "undecided"),
    ],
)
def test_written_files_are_compared(tmp_path, path, text, options, verdict):
    assert report(tmp_path, SAVE.format(path=path, text=text), *options)["verdict"] == verdict


def test_a_sweep_compares_them_too_and_leaves_the_users_files_alone(tmp_path):
    (tmp_path / "note").write_text("mine")
    assert (
        report(tmp_path, SAVE.format(path='"note"', text="text"), "--seeds", 8, command="sweep")["verdict"]
        == "unstable"
    )
    assert (tmp_path / "note").read_text() == "mine"


def test_a_copy_is_put_back_and_no_write_goes_through_a_link(tmp_path, monkeypatch):
    home, outside = tmp_path / "home", tmp_path / "outside"
    (home / "data" / "empty").mkdir(parents=True)
    (home / "data" / "input").write_text("input")
    outside.write_text("outside")
    (home / "link").symlink_to(outside)
    monkeypatch.chdir(home)
    copy = inputs.WorkingCopy(tmp_path / "copy", inputs.gather([], takes_directory=True).entries)
    (copy.directory / "link").write_text("changed")
    (copy.directory / "data").rename(copy.directory / "moved")
    changed = copy.changed()
    assert {"link", "data/input", "moved/input"} < set(changed)
    copy.restore(changed)
    found = {
        str(path.relative_to(copy.directory)): path.is_dir() or path.read_text() for path in copy.directory.rglob("*")
    }
    assert found == {"data": True, "data/empty": True, "data/input": "input", "link": "outside"}
    assert (outside.read_text(), copy.changed()) == ("outside", [])


def test_asking_about_a_file_that_was_left_out_is_a_doubt(tmp_path):
    (tmp_path / ".settings").mkdir()
    (tmp_path / ".settings" / "twice").touch()
    source = "import os" + COUNT.format(words='["word"] * (1 + os.path.exists(".settings/twice"))')
    assert report(tmp_path, source)["verdict"] == "undecided"
    assert report(tmp_path, source, "--copy", ".settings")["verdict"] == "unstable"


@pytest.mark.parametrize("making", ["os.mkdir(names[0])", 'os.symlink(names[0], "link")'])
def test_folders_and_links_are_compared(tmp_path, making):
    source = f"""
import asyncio, os
names = []
async def add(name):
    await asyncio.sleep(0.01)
    names.append(name)
async def main():
    await asyncio.gather(add("a"), add("b"))
asyncio.run(main())
{making}
"""
    assert report(tmp_path, source)["verdict"] == "unstable"


def test_a_pipe_is_known_only_as_far_as_the_first_run_read_it(tmp_path):
    words = f"[sys.stdin.readline()] if os.getcwd() == {str(tmp_path)!r} else [sys.stdin.read()]"
    source = "import os" + COUNT.format(words=words)
    assert report(tmp_path, source, input="word\n" * 100_000)["verdict"] == "undecided"
    assert (
        report(tmp_path, COUNT.format(words="[sys.stdin.readline()]"), input="word\n" * 100_000)["verdict"] == "stable"
    )


def test_a_script_that_is_edited_meanwhile_is_still_run_as_it_was(tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "script.py").write_text("raise SystemExit(4)")
    (script := tmp_path / "tools" / "script.py").write_text(f"open({str(script)!r}, 'w').write('raise SystemExit(5)')")
    result = cli("sweep", script, "--json", "--seeds", 3, "--jobs", 1, cwd=tmp_path)
    assert [group["status"] for group in json.loads(result.stdout)["groups"]] == ["exit 0"]
