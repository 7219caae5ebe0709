"""The page from `draw`, in a browser."""

import json
import re
import shlex

import pytest
from drawing import NASTY, NASTY_SCRIPT, drawn, needs_graphviz
from helpers import EXAMPLES, PROGRAMS, cli, write_script

import asyncgraph as ag

pytestmark = [pytest.mark.slow, needs_graphviz]

TANGLE = """
import numpy as np
log = open("effects", "a")
def say(value):
    print("said", value), log.write("x"), log.flush()
    return value
amount = tf.placeholder(tf.float32, (), name="amount")
row = tf.Variable(np.zeros(99, np.float32), name="row")
spread = [tf.scatter_update(row, [50], [amount]), tf.scatter_update(row, [50], [0.5])]
many = [tf.Variable(0, name=f"v{n}") for n in range(5)]
pairs = [
    [many[0].assign(1), many[0].assign(2)],
    [many[1].assign(1), many[1].assign(2)],
    [many[2].assign(1), many[2].assign(2)],
    [many[3].assign(1), many[3].assign(2)],
    [many[4].assign(1), many[4].assign(2)],
]
unused = many[0].assign_add(7)
session = tf.Session()
for fetches in (tf.global_variables_initializer(), tf.py_func(say, [1], tf.int32), spread, pairs):
    session.run(fetches, {amount: 2.75})
"""


@pytest.fixture(scope="module")
def tangle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tangle")
    result = cli("draw", write_script(folder, TANGLE), "-o", "page.html", cwd=folder)
    return folder / "page.html", result.stdout


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A saved model of 20,000 ops, one of whose weights is clipped beside its update."""
    folder = tmp_path_factory.mktemp("large")
    with ag.Graph().as_default():
        x = ag.placeholder(ag.float32, [4, 4])
        for block in range(21):
            with ag.variable_scope(f"block_{block}"):
                for layer in range(20):
                    x = ag.layers.dense(x, 4, ag.tanh, name=f"layer_{layer}")
        train, weight = ag.train.AdamOptimizer().minimize(x), ag.trainable_variables()[400]
        ag.group(train, weight.assign(ag.clip_by_value(weight, -1, 1), name="clip"), name="step")
        assert ag.get_default_graph().version > 20_000
        ag.train.export_meta_graph(str(folder / "model.meta"))
    return drawn(folder / "model.meta", folder / "page.html", "--fetch", "step")


def test_the_page_steps_through_two_outcomes(tmp_path, browse):
    page = browse(drawn(EXAMPLES / "racing_assigns.py", tmp_path / "race.html"))
    assert page.locator("#calls button").count() == 2
    page.check("input[name=left][value='1']")
    page.check("input[name=right][value='0']")
    seen = []
    for _ in range(int(page.get_attribute("#slider", "max")) + 1):
        seen.append(tuple(page.locator("td.value").all_inner_texts()))
        page.keyboard.press("ArrowRight")
    assert list(dict.fromkeys(seen)) == [("42", "42"), ("14", "13"), ("13", "14")]
    page.click("#left li.parting")
    assert (page.inner_text("#left .pick"), page.inner_text("#right .pick")) == ("Assign_1", "Assign")
    assert "Assign, Assign_1" in page.inner_text("#left .ready")
    assert "second = tf.assign(x, 14)" in page.inner_text("#source")
    page.locator("#slider").fill("0")
    assert page.inner_text("#left td.value") == "42"


def test_users_text_stays_text_in_the_page(tmp_path, browse):
    page = browse(drawn(write_script(tmp_path, NASTY_SCRIPT), tmp_path / "nasty.html"))
    assert page.locator("img, b").count() == 0
    assert NASTY in page.inner_text("#left ol")
    assert "</script><b>" in page.inner_text("#outcomes")
    assert "# </script><img src=x onerror=alert(1)>" in page.inner_text("#findings")


def test_a_script_that_crashed_does_not_look_clean(tmp_path, browse):
    page = browse(drawn(write_script(tmp_path, "tf.Session().run(tf.constant(1))\n1 / 0"), tmp_path / "page.html"))
    assert page.inner_text("header #word") == "undecided"
    assert "ZeroDivisionError" in page.inner_text("header #evidence")


def test_drawing_repeats_no_effect_and_changes_no_output(tangle):
    assert (tangle[1], (tangle[0].parent / "effects").read_text()) == ("said 1\n", "x")


def test_every_call_race_outcome_note_and_feed_is_shown(tangle, browse):
    page = browse(tangle[0])
    assert page.locator("#calls button").count() == 4
    assert (page.inner_text("#word"), page.locator("header #summary button").count()) == ("unstable", 6)
    assert "never" in page.inner_text("#summary")
    page.locator("#calls button").nth(3).click()
    assert (page.locator("#findings pre").count(), page.locator("#outcomes .copy").count()) == (5, 32)
    page.click("#views button:text('Race 5')")
    assert "v4" in page.text_content("#picture svg")
    page.locator("#calls button").nth(2).click()
    assert "amount:0 = 2.75" in page.inner_text("#asked")
    assert "[50]: " in page.inner_text("#differences")
    assert "a difference of 2.25 (1 of 99 elements differ)" in page.inner_text("#differences")


def test_each_outcomes_command_can_be_copied_and_replays_it(tmp_path, browse):
    page, outputs = browse(drawn(EXAMPLES / "racing_assigns.py", tmp_path / "race.html")), []
    for button in page.locator("#outcomes .copy").all():
        button.click()
        outputs.append(cli(*shlex.split(page.evaluate("navigator.clipboard.readText()"))[1:]).stdout.splitlines()[0])
    assert sorted(outputs) == ["13 13 13", "14 14 14"]


def fix_arrow(page):
    """The ops at its tail and at its tip."""
    return page.locator("#picture .edge", has_text="fix").evaluate(
        """(edge) => [edge.querySelector("path").getPointAtLength(0), edge.querySelector("polygon").points[1]].map(
          ({ x, y }) => {
            const gap = (at, start, size) => Math.max(start - at, at - start - size, 0);
            const far = (box) => Math.hypot(gap(x, box.x, box.width), gap(y, box.y, box.height));
            return [...picture.querySelectorAll(".node")]
              .sort((a, b) => far(a.getBBox()) - far(b.getBBox()))[0].ariaLabel;
          })"""
    )


def test_the_fix_arrow_is_the_advised_edge_and_lies_apart_from_the_race(tmp_path, browse):
    page = browse(drawn(EXAMPLES / "racing_assigns.py", tmp_path / "race.html"))
    (race,) = json.loads(cli("check", EXAMPLES / "racing_assigns.py", "--json").stdout)["races"]
    fix, conflict = (page.locator("#picture .edge", has_text=word) for word in ("fix", "race"))
    assert [fix_arrow(page)] == race["fix"]["edges"]
    assert fix.locator("path").get_attribute("d") != conflict.locator("path").get_attribute("d")


def text_height(page):
    return min(
        page.locator("#picture .node text").evaluate_all("all => all.map(t => t.getBoundingClientRect().height)")
    )


def test_a_large_model_opens_on_its_race_and_can_be_zoomed_panned_searched_and_unfolded(large, browse):
    page = browse(large)
    page.locator("#picture").scroll_into_view_if_needed()
    frame, racing = page.locator("#picture").bounding_box(), page.locator("#picture .node[aria-label*=ApplyAdam]").first
    assert text_height(page) >= 10
    assert frame["x"] < racing.bounding_box()["x"] + racing.bounding_box()["width"]
    assert racing.bounding_box()["x"] < frame["x"] + frame["width"]
    before = text_height(page)
    for _ in range(6):
        page.click("#zoom-in")
    assert text_height(page) > 3 * before
    page.locator("#picture").scroll_into_view_if_needed()
    frame, left = page.locator("#picture").bounding_box(), page.evaluate("picture.scrollLeft")
    page.mouse.move(frame["x"] + 100, frame["y"] + 100), page.mouse.down()
    page.mouse.move(frame["x"] + 40, frame["y"] + 100, steps=3), page.mouse.up()
    assert page.evaluate("picture.scrollLeft") > left
    page.click("#views button:text('All scopes')")
    page.locator("#picture .node[aria-label='open the scope block_13/']").press("Enter")
    assert "block_13" in page.inner_text("#caption")
    page.fill("#search", "layer_17/tanh")
    page.keyboard.press("Enter")
    assert "layer_17/Tanh (Tanh)" in page.inner_text("#source")


def test_the_keyboard_reaches_ops_and_alt_left_is_the_browsers(tmp_path, browse):
    page = browse(drawn(EXAMPLES / "racing_assigns.py", tmp_path / "race.html"))
    page.focus("#picture")
    page.keyboard.press("Tab"), page.keyboard.press("Enter")
    assert "racing_assigns.py:" in page.inner_text("#source")
    press = """(altKey) => document.body.dispatchEvent(
      new KeyboardEvent("keydown", { key: "ArrowLeft", altKey, bubbles: true, cancelable: true }))"""
    assert (page.evaluate(press, True), page.evaluate(press, False)) == (True, False)


@pytest.fixture(scope="module")
def timeline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("timeline")
    source = (PROGRAMS / "awaits" / "cache_filled_stale.py").read_text().replace(")\n", ")  # <img src=x>\n")
    (folder / "program.py").write_text(source)
    return drawn(folder / "program.py", folder / "page.html")


def test_a_timeline_shows_a_passing_order_beside_a_failing_one(timeline, browse):
    page = browse(timeline)
    assert page.locator("#timelines h3 span").all_inner_texts() == ["fails", "passes"]
    assert page.locator("#timelines table").first.locator("th").count() > 2
    assert page.locator("#timelines tr.parting").count() == 2
    assert "They part at step" in page.inner_text("#timelines .parting-note")
    assert (page.locator("img").count(), "<img src=x>" in page.inner_text("#timelines")) == (0, True)


def test_a_control_edge_into_a_folded_constant_is_drawn(tmp_path, browse):
    source = "x = tf.Variable(1)\nfirst = tf.assign(x, 13)\nwith tf.control_dependencies([first]):\n"
    source += "    second = tf.assign(x, 14)\ns = tf.Session()\ns.run(x.initializer)\ns.run([first, second])"
    page = browse(drawn(write_script(tmp_path, source), tmp_path / "fixed.html"))
    page.locator("#calls button").last.click()
    assert page.locator("#picture .edge path[stroke-dasharray]").count() >= 1


def test_the_marked_step_is_in_view_and_two_results_are_not_both_passes(tmp_path, browse):
    (tmp_path / "four.py").write_text(
        "import asyncio\nlog = []\nasync def note(name):\n    await asyncio.sleep(0.01)\n    log.append(name)\n"
        "async def main():\n    await asyncio.gather(*map(note, 'abcd'))\nasyncio.run(main())\nprint(log[-1])"
    )
    page = browse(drawn(tmp_path / "four.py", tmp_path / "four.html"))
    assert all(each.startswith("stdout line 1: ") for each in page.locator("#timelines h3 span").all_inner_texts())
    for marked in page.locator("#timelines tr.parting td.step").all():
        box = marked.bounding_box()
        assert 0 <= box["x"] < page.viewport_size["width"] - 20
    assert "stdout" in page.inner_text("#orders") and "had found enough" not in page.inner_text("header")
    assert "log" in page.inner_text("#causes") and "log.append(name)" in page.inner_text("#causes")


def test_each_worker_has_one_lane_with_one_name(tmp_path, browse):
    (tmp_path / "workers.py").write_text(
        "import threading, time\nbox = [0]\ndef work():\n    old = box[0]\n    time.sleep(0)\n    box[0] = old + 1\n"
        "both = [threading.Thread(target=work) for _ in 'ab']\n[each.start() for each in both]\n"
        "[each.join() for each in both]\nprint(box)"
    )
    page = browse(drawn(tmp_path / "workers.py", tmp_path / "workers.html"))
    left, right = (table.locator("th").all_inner_texts() for table in page.locator("#timelines table").all())
    assert left == right and sorted(lane for lane in left if "work" in lane) == ["thread work #1", "thread work #2"]


def test_search_prefers_the_exact_name_copy_recovers_and_a_reload_keeps_the_call(tmp_path, browse):
    page = browse(drawn(EXAMPLES / "racing_assigns.py", tmp_path / "race.html"))
    page.fill("#search", "Assign_1")
    page.keyboard.press("Enter")
    assert page.inner_text("#source").startswith("Assign_1 (Assign)")
    button = page.locator("#left .copy")
    button.click()
    page.wait_for_selector("#left .copy:text-is('Copied')")
    page.wait_for_selector("#left .copy:text-is('Copy')")
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.default_value), dialog.dismiss()))
    page.evaluate("Object.defineProperty(navigator, 'clipboard', {value: undefined})")
    button.click()
    assert asked == [page.inner_text("#left .command")]
    page.locator("#calls button").first.click()
    title = page.inner_text("#call")
    page.reload()
    assert page.inner_text("#call") == title


def test_arrow_keys_in_a_timeline_move_no_slider(tmp_path, browse):
    page = browse(drawn(PROGRAMS / "live" / "hogwild.py", tmp_path / "hogwild.html"))
    left, right = (table.locator("th").all_inner_texts() for table in page.locator("#timelines table").all())
    assert left == right and sum("work" in lane for lane in left) == 2
    page.locator("#timelines .steps").first.focus()
    page.keyboard.press("ArrowRight")
    assert page.input_value("#slider") == "0"


def is_in_the_frame(page, node):
    frame, box = page.locator("#picture").bounding_box(), node.bounding_box()
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    return 0 < middle[0] - frame["x"] < frame["width"] and 0 < middle[1] - frame["y"] < frame["height"]


def test_a_dead_branch_is_grey_in_its_scope_too_and_a_noted_assign_opens_in_view(tmp_path, browse):
    page = browse(drawn(EXAMPLES / "cond_always_assigns.py", tmp_path / "cond.html"))

    def stroke(name):
        return page.locator(f"#picture .node[aria-label='{name}'] :is(path, polygon)").first.get_attribute("stroke")

    page.locator("#calls button", has_text=":26").first.click()
    assert is_in_the_frame(page, page.locator("#picture .node[aria-label='Assign']"))
    dead, live = stroke("outside/Identity"), stroke("outside/Identity_1")
    page.click("#views button:text('All scopes')")
    page.locator("#picture .node[aria-label='open the scope outside/']").press("Enter")
    assert (stroke("outside/Identity"), stroke("outside/Identity_1")) == (dead, live) and dead != live
    assert "no fetch needs it" in page.inner_text("main") and "branch that was not taken" in page.inner_text("main")


def test_a_copied_replay_says_which_call_it_replays(tmp_path, browse):
    page = browse(drawn(EXAMPLES / "racing_assigns.py", tmp_path / "race.html"))
    result = cli(*shlex.split(page.inner_text("#right .command"))[1:])
    assert len(set(result.stdout.splitlines())) == 1
    assert "run call 2 follows the schedule" in result.stderr


def test_the_arrow_and_the_text_name_one_edge_of_a_fix_that_has_many(tmp_path, browse):
    model, fetches = PROGRAMS.parent / "graphs" / "made_gan.meta", ["--fetch", "train_critic", "--fetch", "train_maker"]
    page = browse(drawn(model, tmp_path / "gan.html", *fetches))
    first, then = fix_arrow(page)
    assert (
        re.search(r"fix: \d+ control edges, checked: (\S+ -> [^\s,]+)", page.inner_text("#findings"))[1]
        == f"{first} -> {then}"
    )


def test_a_note_opens_to_all_of_its_ops(tmp_path, browse):
    source = "x = tf.Variable(1)\n" + "".join(f"x.assign({n}, name='unused_{n}')\n" for n in range(6))
    page = browse(
        drawn(write_script(tmp_path, source + "s = tf.Session()\ns.run(x.initializer)\ns.run(x)"), tmp_path / "n.html")
    )
    page.locator("#summary summary").first.click()
    assert all(f"unused_{n}" in page.inner_text("#summary") for n in range(6))


def test_a_race_among_hundreds_of_tasks_opens_on_its_two_lanes_and_marks_their_accesses(crowd, browse):
    page = browse(crowd)
    table = page.locator("#causes table").first
    assert table.locator("th").all_text_contents() == ["step", "task connect #1", "task connect #2"]
    assert table.locator("td.read").count() >= 2 and table.locator("td.write").count() >= 2
    assert "folded away: 201" in page.inner_text("#causes")


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowd")
    (folder / "crowd.py").write_text(
        "import asyncio\npools, built = {}, []\nasync def idle():\n    await asyncio.sleep(0.01)\n"
        "async def connect(wait):\n    await asyncio.sleep(wait)\n    if 'main' not in pools:\n"
        "        built.append(await asyncio.sleep(0.01))\n        pools['main'] = object()\n"
        "async def main():\n    await asyncio.gather(connect(0.01), *(idle() for _ in range(200)), connect(0.021))\n"
        "asyncio.run(main())\nassert len(built) == 1"
    )
    return drawn(folder / "crowd.py", folder / "page.html")


def test_a_suites_page_lists_its_causes_opens_their_timelines_and_follows_dark_mode(pytester, browse):
    pytester.runpytest_subprocess("--asyncgraph", "--asyncgraph-report=races.html", EXAMPLES / "test_saves.py")
    page = browse(pytester.path / "races.html")
    assert "Document.text" in page.inner_text("#causes summary") and "(1 test)" in page.inner_text("#causes summary")
    page.wait_for_selector("#causes td.write")
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert (light, page.evaluate("getComputedStyle(document.body).backgroundColor")) == (
        "rgb(255, 255, 255)",
        "rgb(23, 25, 28)",
    )


def test_both_sides_of_a_race_are_in_view_and_locks_and_accesses_keep_their_order(tmp_path, browse):
    name = "a_table_whose_name_is_much_too_long_for_a_lane_of_a_timeline_on_any_screen"
    (tmp_path / "twice.py").write_text(
        f"import threading\nlock, {name} = threading.Lock(), [0]\ndef add():\n    with lock:\n        old = {name}[0]\n"
        f"    with lock:\n        {name}[0] = old + 1\nboth = [threading.Thread(target=add) for _ in 'ab']\n"
        f"[each.start() for each in both]\n[each.join() for each in both]\nassert {name} == [2]"
    )
    page = browse(drawn(tmp_path / "twice.py", tmp_path / "twice.html"))
    page.wait_for_selector("#causes td.write")
    assert page.locator("#causes .steps").evaluate_all("all => all.every(box => box.scrollWidth <= box.clientWidth)")
    marks = page.locator("#causes table").last.locator("td.lock, td.unlock, td.read, td.write")
    kinds = marks.evaluate_all("all => all.map(cell => cell.classList[1])")
    assert kinds == ["lock", "read", "unlock", "lock", "write", "unlock"] * 2
