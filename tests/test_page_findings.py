"""What a page says of a program's race and of a suite, in a browser."""

import json
import os
import subprocess
import sys

import pages
import pytest
from drawing import drawn, needs_graphviz
from helpers import EXAMPLES, write_script

pytestmark = [pytest.mark.slow, needs_graphviz]


@pytest.fixture(scope="module")
def page_of(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("pages"), {}

    def page_of(name):
        if name not in made:
            (folder / f"{name}.py").write_text(getattr(pages, name.upper()))
            made[name] = drawn(folder / f"{name}.py", folder / f"{name}.html", cwd=folder)
        return made[name]

    return page_of


def report_of(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", "--asyncgraph", "--asyncgraph-report=races.html", *arguments]
    subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(EXAMPLES)}, capture_output=True)
    return folder / "races.html"


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    (folder / "test_large.py").write_text(pages.LARGE_SUITE)
    return report_of(folder)


def first_screen(page):
    """The text of the lines and the advice that need no scrolling."""
    parts = page.locator("#causes summary, #causes .lines li, #causes .advice").all()
    boxes = [(part, part.bounding_box()) for part in parts]
    height = page.viewport_size["height"]
    return " ".join(part.inner_text() for part, box in boxes if box and box["y"] + box["height"] <= height)


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("thread_race", ["Account.balance", "old = self.balance", "self.balance = add(", "hold one threading.Lock"]),
        ("deadlock", ["holds source.lock", "waits for target.lock", "sort the two objects by a key"]),
        ("process_race", ["file counter.txt", "read_text()", "write_text(", "one lock that the processes share"]),
    ],
)
def test_what_raced_both_lines_and_what_to_do_are_on_the_first_screen(name, wanted, page_of, browse):
    text = first_screen(browse(page_of(name)))
    assert [each for each in wanted if each not in text] == []


def test_a_timeline_opens_where_the_orders_part_and_folds_the_rest(page_of, browse):
    page = browse(page_of("thread_race"))
    table = page.locator("#causes table").first
    assert table.locator("th").all_text_contents() == ["step", "thread teller", "thread cash machine"]
    assert table.locator("tr.parting").bounding_box()["y"] < page.viewport_size["height"]
    assert (table.locator("td.step").count() < 25, table.locator("td.write").count()) == (True, 2)
    assert "holds a lock" in page.inner_text("#causes .legend")
    while table.locator(".fold button").count():
        table.locator(".fold button").first.click()
        assert page.evaluate("document.activeElement.className") == "scroll steps"
    assert table.locator("td.lock").count() == 40


def test_a_deadlocks_timeline_tells_each_step_once_and_in_order(page_of, browse):
    cells = browse(page_of("deadlock")).locator("#causes table").first.locator("td.step").all_text_contents()
    assert [text.partition("with ")[0].removeprefix("thread transfer ") for text in cells] == [
        "#1 takes source.lock",
        "#1 is paused at line 8",
        "#2 takes source.lock",
        "#2 waits for target.lock",
        "#1 waits for target.lock",
    ]


def test_the_order_that_fails_is_on_the_left_in_each_view(page_of, browse):
    page = browse(page_of("thread_race"))
    assert page.locator("#causes h3").all_inner_texts() == ["The order that fails", "An order that passes"]
    assert page.locator("#timelines h3 span").all_inner_texts() == ["fails", "passes"]


def test_a_lost_update_that_fails_nothing_is_the_one_described_and_does_not_pass(page_of, browse):
    page = browse(page_of("silent_lost_update"))
    marks = page.locator("#causes table").first.locator("td.read, td.write")
    assert marks.evaluate_all("all => all.map(cell => cell.classList[1])") == ["read", "read", "write", "write"]
    assert page.locator("#timelines h3 span").all_inner_texts() == ["stdout line 1: 1", "stdout line 1: 2"]


def test_a_timeline_shows_the_last_of_many_accesses_and_counts_what_it_leaves_out(page_of, browse):
    page = browse(page_of("many_accesses"))
    assert "box[0] = rounds" in page.locator("#causes table").first.locator("td.write").last.inner_text()
    assert "earlier steps, alike in each order" in page.inner_text("#causes")


def test_a_suites_page_lists_each_cause_and_each_test_by_what_came_of_it(suite, browse):
    page = browse(suite)
    text = first_screen(page)
    assert all(each in text for each in ("Document.text", "self.text = text", "What to do", "vouchers[code = TEN]"))
    assert page.locator("#suite summary").all_inner_texts() == [
        "unstable: 2 tests",
        "failed: 1 test",
        "undecided: 1 test",
        "nothing to order: 96 tests",
    ]
    page.click("#suite summary:has-text('undecided')")
    page.wait_for_selector("#suite p:has-text('Hypothesis draws')")
    assert "Not examined" not in page.inner_text("body")


def test_a_changed_hash_opens_a_requests_cause_with_its_statements_beside_the_serial_order(suite, browse):
    page = browse(suite)
    page.evaluate("location.hash = '#cause-2'")
    page.click("#cause-2 .orders summary")
    page.wait_for_selector("#cause-2 table")
    assert "--asyncgraph-schedule=rq1:" in page.inner_text("#cause-2 .command")
    assert page.locator("#cause-2 h3").all_inner_texts() == ["Both at once", "One after the other"]
    at_once, in_turn = page.locator("#cause-2 table").all_inner_texts()
    assert (at_once.count("sends UPDATE"), "gets 409" in at_once, "gets 409" in in_turn) == (2, False, True)


@pytest.fixture(scope="module")
def states_of_a_suite(tmp_path_factory):
    """Each session runs where the one before it has left a green page."""
    folder, found = tmp_path_factory.mktemp("states"), {}
    green = report_of(folder, write(folder / "test_good.py", "def test_it(): pass")).read_bytes()
    for name, file, source, options in [
        ("stable", "test_more.py", "", []),
        ("failed", "test_more.py", "def test_it(): assert False", []),
        ("accepted races", "test_more.py", "from test_saves import *", ["--asyncgraph-baseline=accepted.json"]),
        ("not collected", "test_more.py", "import no_such_module", []),
        ("no conftest", "conftest.py", "import no_such_module", []),
    ]:
        (folder / "races.html").write_bytes(green)
        write(folder / file, source)
        found[name] = report_of(folder, *options).rename(folder / f"{name}.html")
    return found


def write(path, source):
    path.write_text(source)
    return path.name


def test_a_suites_page_is_green_only_if_nothing_needs_a_look(states_of_a_suite, browse):
    seen = {}
    for name, path in states_of_a_suite.items():
        word = browse(path).locator("#word")
        is_green = word.evaluate("word => getComputedStyle(word).backgroundColor") == "rgb(27, 127, 59)"
        seen[name] = word.inner_text(), is_green
    assert seen == {
        "stable": ("stable", True),
        "failed": ("failed", False),
        "accepted races": ("accepted races", False),
        "not collected": ("undecided", False),
        "no conftest": ("undecided", False),
    }


def test_a_json_report_with_a_failed_test_is_not_stable(tmp_path):
    report_of(tmp_path, write(tmp_path / "test_it.py", "def test_it(): assert False"), "--asyncgraph-report=r.json")
    assert json.loads((tmp_path / "r.json").read_text())["verdict"] == "undecided"


@pytest.fixture(scope="module")
def branches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("branches")
    return drawn(write_script(folder, pages.RACING_PREDICATE), folder / "page.html")


def test_neither_branch_of_a_racing_predicate_is_dead_and_the_picture_follows_dark_mode(branches, browse):
    page = browse(branches)
    shapes = [page.locator(f"#picture .node[aria-label='cond/{name}'] :is(path, polygon)") for name in ("yes", "no")]
    assert [shape.first.get_attribute("fill") for shape in shapes] == ["white", "white"]
    page.emulate_media(color_scheme="dark")
    assert "invert" in page.evaluate("getComputedStyle(picture.querySelector('svg')).filter")


def test_a_call_with_no_race_opens_on_what_it_fetches_and_focus_outlasts_a_click(branches, browse):
    page = browse(branches)
    page.evaluate("location.hash = '#call-3'")
    page.wait_for_selector("#call:has-text('s.run(last)')")
    frame, box = (page.locator(each).bounding_box() for each in ("#picture", "#picture .node[aria-label='last']"))
    assert frame["y"] < box["y"] < frame["y"] + frame["height"]
    page.locator("#picture .node[aria-label='last']").press("Enter")
    page.locator("#neighbours button").first.click()
    assert page.evaluate("document.activeElement.id") == "neighbours"
