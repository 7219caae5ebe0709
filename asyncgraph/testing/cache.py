"""What one session's searches leave in pytest's cache for the next."""

from __future__ import annotations

import hashlib
import os
import sys
from typing import Any

import pytest

from .. import __version__
from ..pytest_options import option
from ..search.orders import Trial
from ..search.rerun import Reruns
from .inputs import Inputs


class SearchCache:
    """Earlier failures and seeds are always worth keeping. A proof, whole or in part, needs the same inputs."""

    def __init__(self, config: pytest.Config, inputs: Inputs) -> None:
        self._cache: Any = getattr(config, "cache", None)
        self._config, self._inputs = config, inputs
        self._session = os.urandom(8).hex()
        self._has_proofs = False
        self._are_unchanged: dict[str, bool] = {}  # by earlier session
        self._collected: list[str] = []
        self._unclean: set[str] = set()  # leads between requests
        self._history = ""  # a digest of the tests so far, which may have left state for this one
        self._entry: dict[str, Any] = {}  # of the present test

    def note_collection(self) -> None:
        config = self._config
        if config.inipath is not None:
            self._inputs.note(str(config.inipath), is_written=False)
        self._collected = self._inputs.note_modules()

    def test_begins(self, item: pytest.Item) -> None:
        self._history = hashlib.sha256((self._history + item.nodeid).encode(errors="replace")).hexdigest()
        kept = self._cache.get(self._key(item), {}) if self._cache else {}
        self._entry = kept if isinstance(kept, dict) and kept.get("version") == __version__ else {}

    def _store(self, item: pytest.Item, entry: dict[str, Any]) -> None:
        if self._cache is not None:
            self._entry = entry | {"version": __version__}
            self._cache.set(self._key(item), self._entry)

    def _circumstances(self, faults: tuple[str, ...]) -> str:
        return repr((self._history, sys.version, faults, option(self._config, "real-time")))

    def _key(self, item: pytest.Item) -> str:
        return f"asyncgraph/{hashlib.sha256(item.nodeid.encode()).hexdigest()[:24]}"

    def _digest(self, first: Trial, faults: tuple[str, ...]) -> str:
        """An input that we cannot list, such as a row on a server, shows if it changes the first run's leads."""
        leads = sorted({(str(lead.first), str(lead.second)) for lead in first.analysis.leads if lead.is_own})
        return hashlib.sha256(
            repr((sys.version, faults, option(self._config, "real-time"), leads)).encode()
        ).hexdigest()

    def _is_unchanged(self, session: str) -> bool:
        if session not in self._are_unchanged:
            key = f"asyncgraph/inputs/{session}"
            earlier = self._cache.get(key, None)
            self._are_unchanged[session] = isinstance(earlier, dict) and self._inputs.are_as(earlier, self._collected)
            if earlier is not None and not self._are_unchanged[session]:
                self._cache.set(key, None)
        return self._are_unchanged[session]

    def holds_a_search(self) -> bool:
        return bool(self._entry.get("failures")) or "proved" in self._entry

    def is_settled(self, faults: tuple[str, ...]) -> bool:
        """Whether the test was decided after the same tests, from inputs that are all listed and are unchanged."""
        is_alike = self._entry.get("settled") == self._circumstances(faults)
        return is_alike and self._is_unchanged(str(self._entry.get("session")))

    def kept(self, first: Trial, faults: tuple[str, ...], was_watched: bool) -> dict[str, Any]:
        kept = self._entry
        is_alike = kept.get("first run") == self._digest(first, faults) if was_watched else self.is_settled(faults)
        if is_alike and self._is_unchanged(str(kept.get("session"))):
            return kept
        return {name: value for name, value in kept.items() if name in ("seed", "failures")}

    def keep_that_it_has_no_order(self, item: pytest.Item) -> None:
        self._has_proofs = self._cache is not None
        self._store(item, self._of_requests() | {"session": self._session, "settled": self._circumstances(())})

    def _of_requests(self) -> dict[str, Any]:
        return {"requests": self._entry.get("requests")}

    def keep(self, item: pytest.Item, first: Trial, reruns: Reruns, failures: list[Trial]) -> None:
        if self._cache is None:
            return
        kept: dict[str, Any] = self._of_requests() | {"seed": reruns.hunter.next_seed}
        kept["failures"] = [each.schedule for each in failures if each.schedule]
        if reruns.tree and reruns.can_resume and len(reruns.found) == 1:
            kept["tree"] = reruns.tree.saved()
        elif reruns.evidence.is_stable() and [each.has_failed for each in reruns.found.values()] == [False]:
            kept["proved"] = reruns.evidence.assumptions
            kept["settled"] = None if reruns.uses_the_outside else self._circumstances(reruns.base.faults)
        if "tree" in kept or "proved" in kept:
            self._has_proofs = True
            kept |= {"session": self._session, "first run": self._digest(first, reruns.base.faults)}
        self._store(item, kept)

    def were_overlapped(self) -> bool:
        """Whether an earlier session did all that it would with the test's requests, and their leads showed nothing."""
        session, history, leads = self._entry.get("requests") or ("", "", ())
        return history == self._history and self._is_unchanged(session) and all(map(self.was_overlapped, leads))

    def keep_overlaps(self, item: pytest.Item, clean_leads: set[str] | None) -> None:
        requests = None if clean_leads is None else [self._session, self._history, sorted(clean_leads)]
        if requests or self._entry.get("requests"):
            self._has_proofs = self._cache is not None
            self._store(item, self._entry | {"requests": requests})

    def _overlap_key(self, lead: str) -> str:
        return f"asyncgraph/requests/{hashlib.sha256(lead.encode(errors='replace')).hexdigest()[:24]}"

    def was_overlapped(self, lead: str) -> bool:
        """Whether an earlier session found nothing at this pair of lines, in the same code."""
        session = self._cache.get(self._overlap_key(lead), None) if self._cache else None
        return isinstance(session, str) and session != self._session and self._is_unchanged(session)

    def keep_overlap(self, lead: str, is_clean: bool) -> None:
        """One that has shown anything is tried in every session, so that it is always reported."""
        self._unclean.update([] if is_clean else [lead])
        if self._cache is not None:
            self._has_proofs = True
            self._cache.set(self._overlap_key(lead), None if lead in self._unclean else self._session)

    def save_inputs(self) -> None:
        """At the session's end. If that never comes, its proofs are not used."""
        if self._has_proofs:
            # pytest's own folders change in every session.
            temporary = getattr(getattr(self._config, "_tmp_path_factory", None), "_basetemp", None)
            own = filter(None, [self._config.rootpath / self._config.getini("cache_dir"), temporary])
            self._inputs.left_out += tuple(os.path.realpath(folder) + os.sep for folder in own)
            self._cache.set(f"asyncgraph/inputs/{self._session}", self._inputs.listed())
