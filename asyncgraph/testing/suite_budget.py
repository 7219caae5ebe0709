"""The time that a suite has for searching, and each test's share of it. xdist's workers have one between them."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import pytest

from ..pytest_options import option
from ..runtime.clock import real_time
from ..search.leads import lead_key
from ..search.orders import Trial
from .ledger import Ledger
from .overlaps import Pace

RUNS_FOR_A_PROOF = 12
_RUNS_FOR_A_LEAD = 2
_SECONDS = 60.0
_TOO_LITTLE = 0.05  # seconds, which no search could use
_SHARE_FOR_NEW_LEADS = 0.1  # of what is left, since most tests have none
_RESERVE = 0.3  # of the budget, which a test with no new lead does not draw on for more than its share
_KEPT_FROM_REQUESTS = 0.2  # of the later tests' part of the budget, for those that have an order of their own
_SPENT, _PROMISED, _ON_REQUESTS, _TESTS = "seconds", "seconds promised", "seconds on requests", "tests"
_PATH = "asyncgraph_ledger"


class SuiteBudget:
    def __init__(self, config: pytest.Config) -> None:
        self._seconds = _SECONDS if option(config, "budget") is None else float(option(config, "budget"))
        self._config, self._tests, self._path = config, 1, ""
        given = getattr(config, "workerinput", {})
        is_shared = os.path.isfile(given.get(_PATH, ""))
        # A worker on another machine cannot see the ledger, and has an equal part of the time and of the tests.
        self._parts = 1 if is_shared else given.get("workercount", 1)
        self._seconds /= self._parts
        self._workers: int = given.get("workercount", 1) if is_shared else 1
        self.ledger = Ledger(given[_PATH] if is_shared else None)
        config.add_cleanup(self.ledger.close)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if not self._path:
            folder = tempfile.TemporaryDirectory(prefix="asyncgraph-")
            self._config.add_cleanup(folder.cleanup)
            self._path = os.path.join(folder.name, "ledger")
            Ledger(self._path).close()
        node.workerinput[_PATH] = self._path

    def expect(self, tests: int) -> None:
        self._tests = max(tests // self._parts, 1)

    def test_begins(self) -> None:
        self.ledger.add(_TESTS, 1)

    @property
    def seconds_left(self) -> float:
        return max(self._seconds - self.ledger[_SPENT], 0)

    @property
    def is_spent(self) -> bool:
        """Time that another worker's search has been promised may come back, so that does not count."""
        return self.seconds_left + self.ledger[_PROMISED] < _TOO_LITTLE

    @property
    def _tests_left(self) -> float:
        """The other workers' present tests count, since they may need time too."""
        return min(max(self._tests - self.ledger[_TESTS], 0) + self._workers - 1, self._tests - 1)

    @property
    def _spare(self) -> float:
        return self.seconds_left - (self._seconds - self.ledger[_ON_REQUESTS]) * _RESERVE

    def seconds_for_a_sweep(self) -> float:
        return self._spare / (self._tests_left + 1)

    def share_for(self, first: Trial) -> float:
        """Leads that no test has tried yet come first. A share that is too small to try one is none.

        A test that has failed keeps its share, since its first run may have been slow only for being the first.
        """
        share, spare = 1 / (self._tests_left + 1), self._spare
        if self._new_leads(first):
            most = 1 / min(self._workers, self._tests)
            share, spare = min(max(3 * share, _SHARE_FOR_NEW_LEADS), most), self.seconds_left
        seconds = max(self.seconds_left * share, min(RUNS_FOR_A_PROOF * first.seconds, spare))
        return seconds if first.has_failed or seconds > _RUNS_FOR_A_LEAD * first.seconds else 0

    def _new_leads(self, first: Trial) -> list[str]:
        leads = {lead_key(each.lead) for each in first.analysis.backtracks if each.lead and each.lead.is_own}
        return [lead for lead in leads if self.ledger[f"lead {lead}"] <= 0]

    @contextlib.contextmanager
    def spending(self, seconds: float, first: Trial) -> Iterator[None]:
        """A search takes its time and its leads at once, so that no other worker does. What it leaves goes back."""
        started, taken = real_time(), {_SPENT: seconds, _PROMISED: seconds}
        taken |= {f"lead {lead}": 1 for lead in self._new_leads(first)}
        for name, amount in taken.items():
            self.ledger.add(name, amount)
        try:
            yield
        finally:
            self.ledger.add(_SPENT, real_time() - started)
            for name, amount in taken.items():
                self.ledger.add(name, -amount)

    def note_tried(self, leads: dict[str, bool]) -> None:
        for lead, is_tried in leads.items():
            if is_tried:
                self.ledger.add(f"lead {lead}", 1)

    def pace(self) -> Pace:
        for_later_tests, left = self._seconds * self._tests_left / self._tests, self.seconds_left
        return Pace(left - for_later_tests * _KEPT_FROM_REQUESTS, left - for_later_tests)

    def spend_on_requests(self, seconds: float) -> None:
        spent = min(seconds, self.seconds_left)
        self.ledger.add(_SPENT, spent)
        self.ledger.add(_ON_REQUESTS, spent)
