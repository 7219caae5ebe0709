"""Sequential tests of whole applications, on SQLite."""

import json
import re
import shlex

import pytest
from helpers import TESTS
from shops import copy_of, failures_of_first_requests, pytest_in, report_on

pytest.importorskip("flask")
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("web")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("a shop")


@pytest.fixture(scope="module")
def shop(folder):
    return report_on("flask_shop", folder, "--asyncgraph-report=report.html", "--asyncgraph-report=report.sarif")


@pytest.mark.parametrize(
    ("test", "state", "words"),
    [
        ("voucher", "vouchers[code = TEN]", "both succeed; one at a time, the second gets 409"),
        ("signup", "members[name = ann]", "one raises IntegrityError at test_flask_shop.py"),
        ("tag", "tags[name = new]", "they add 2 rows to tags; one at a time, they add 1"),
        ("code", "codes[secret = ...]", "both succeed"),
        ("sign_in", "codes[secret = ...]", "both succeed"),
        ("form", "used_forms", "each gets 302; one at a time, the second gets 200"),
        ("link", "used_links", "the second is sent to another page"),
        ("task", "vouchers[code = TEN]", "one at a time, the second raises ValueError"),
        ("memory", "SEATS", "one at a time, the second returns False"),
    ],
)
def test_what_no_serial_order_gives_fails_its_test(shop, test, state, words):
    race = shop.races[test]
    assert (race["severity"], shop.tests[test]["verdict"]) == ("state", "unstable")
    assert race["resources"][0].startswith(state) and words in race["headline"]
    assert race["fix"]["verified"] and "Checked: " in race["fix"]["advice"][-1]
    assert f"FAILED test_flask_shop.py::test_{test}" in shop.output


def test_a_race_in_every_route_is_reported_once_and_hides_no_other(tmp_path):
    report = report_on("flask_shop", tmp_path, "-k", "signup or hits or voucher", MAKES_SETTINGS="1")
    assert {test: race["resources"][0].partition("[")[0] for test, race in report.races.items()} == {
        "voucher": "settings", "signup": "members", "hits": "pages"
    }  # fmt: skip


def test_a_held_request_waits_while_the_other_is_in_a_long_call(shop):
    story = shop.output.partition("_ test_signup _")[2].partition("What happened:")[2]
    assert re.findall(r"request (\d) sends (\w+)", story)[:3] == [("1", "select"), ("2", "select"), ("2", "insert")]


def test_a_finding_has_both_statements_with_their_lines(shop, folder):
    lines = (folder / "test_flask_shop.py").read_text().splitlines()
    accesses = shop.races["task"]["accesses"]
    assert [(each["actor"], each["action"]) for each in accesses] == [("both", "read it"), ("both", "write it")]
    assert all(each["statement"] in lines[each["line"] - 1] for each in accesses)


@pytest.mark.parametrize("test", ["hits", "delete", "close", "confirm"])
def test_a_lost_hit_or_a_success_that_gains_nothing_is_a_warning_and_its_test_passes(shop, folder, test):
    assert shop.races[test]["severity"] == "warning" and f"FAILED test_flask_shop.py::test_{test}" not in shop.output
    assert "warning" in {
        each["level"] for each in json.loads((folder / "report.sarif").read_text())["runs"][0]["results"]
    }


@pytest.mark.parametrize("test", ["noise", "retry"])
def test_salts_times_ids_and_a_clean_refusal_are_nothing(shop, test):
    assert test not in shop.races and shop.tests[test] | {"id": ""} == {
        "id": "", "verdict": "nothing to order", "requests": 1
    }  # fmt: skip


@pytest.mark.parametrize(
    ("test", "why"),
    [("notify", "reaches a host"), ("upload", "writes a file"), ("shared", "open one for each request")],
)
def test_what_must_not_happen_twice_is_undecided_and_does_not_happen(shop, test, why):
    assert shop.tests[test]["verdict"] == "undecided" and why in shop.tests[test]["doubts"][0]
    assert test not in shop.races and "ERROR" not in shop.output


def test_no_report_holds_a_code_or_a_token(shop, folder):
    reports = "".join(each.read_text() for each in folder.glob("report.*")) + shop.output
    assert "POST /code/..." in reports and "Zx81kQp02" not in reports and "hunter2" not in reports


def test_the_last_line_counts_the_requests(shop):
    assert "; 15 requests overlapped" in shop.output


def test_a_marker_or_an_option_turns_it_off(shop, folder):
    assert "requests" not in shop.tests["left_alone"]
    done = pytest_in(folder, "--asyncgraph", "--asyncgraph-no-overlap", "-k", "voucher")
    assert done.returncode == 0 and "overlapped" not in done.stdout


@pytest.mark.parametrize("test", ["voucher", "hits"])
def test_the_printed_command_repeats_it(shop, folder, test):
    done = pytest_in(folder, *shlex.split(shop.races[test]["command"])[1:])
    assert done.returncode == 1 and shop.races[test]["headline"] in done.stdout


def test_a_stored_schedule_is_pinned_until_the_race_is_fixed(tmp_path):
    path, stored = copy_of("flask_shop", tmp_path), json.loads((TESTS / "formats" / "requests_v1.json").read_text())
    pin = f"@pytest.mark.schedules(0, pinned=[{stored['test_voucher']!r}])\ndef test_voucher"
    path.write_text(source := path.read_text().replace("def test_voucher", pin))
    assert "both succeed" in pytest_in(tmp_path, "-k", "voucher").stdout
    fixed = source.replace("def voucher():\n", 'def voucher():\n        one("begin immediate")\n')
    path.write_text(fixed.replace('uses + 1, "TEN")\n', 'uses + 1, "TEN")\n        one("commit")\n'))
    done = pytest_in(tmp_path, "-k", "voucher")
    assert done.returncode == 0 and "could not" not in done.stdout


def test_a_baseline_accepts_it(tmp_path):
    options = "-k", "voucher", "--asyncgraph-baseline=races.json"
    reports = [report_on("flask_shop", tmp_path, *options) for _ in range(2)]
    assert [(each.status, each.races["voucher"]["accepted"]) for each in reports] == [(0, True)] * 2


def test_with_no_budget_a_test_that_writes_is_undecided(tmp_path):
    report = report_on("flask_shop", tmp_path, "-k", "voucher", "--asyncgraph-budget=0")
    assert report.status == 0 and "no time to overlap" in report.tests["voucher"]["doubts"][0]


def test_django_in_a_transaction_or_not_with_its_cache_and_its_mail(tmp_path):
    report = report_on("django_shop", tmp_path)
    found = {test: (race["severity"], race["resources"][0]) for test, race in report.races.items()}
    voucher = "state", "shop_voucher"
    assert found == {
        **dict.fromkeys(["racy", "racy_too", "awaited"], voucher),
        "limited": ("state", "key 'tried'"),
        "remind": ("warning", "shop_voucher[uses = 5]"),
    }
    assert report.tests["locked"]["requests"] == 1
    assert "select_for_update() inside transaction.atomic()" in report.races["racy"]["fix"]["advice"][0]


def test_a_session_that_a_fixture_shares_is_no_race_and_hides_none(tmp_path):
    failures = failures_of_first_requests(
        "sqlalchemy_shop", tmp_path, URLS="sqlite://", ASYNC_URLS="sqlite+aiosqlite://"
    )
    assert [name.partition("[")[0] for name in failures] == [
        "flask_racy",
        "overridden",
        "lasting",
        "lasting",
        "awaited",
    ]
    assert all("both succeed" in text for text in failures.values())


def test_a_get_that_writes_after_one_that_only_read_is_a_doubt(tmp_path):
    report = report_on("lazy_shop", tmp_path)
    assert "the last one like it only read" in " ".join(report.tests["a_new_visitor"]["doubts"])
    assert list(report.races) == ["another_new_visitor"]
