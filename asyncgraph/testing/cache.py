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

    def note_collection(self) -> None:
        config = self._config
        if config.inipath is not None:
            self._inputs.note(str(config.inipath), is_written=False)
        self._collected = self._inputs.note_modules()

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

    def kept(self, item: pytest.Item, first: Trial, faults: tuple[str, ...]) -> dict[str, Any]:
        kept = self._cache.get(self._key(item), {}) if self._cache else {}
        if not isinstance(kept, dict) or kept.get("version") != __version__:
            return {}
        if kept.get("first run") == self._digest(first, faults) and self._is_unchanged(str(kept.get("session"))):
            return kept
        return {name: value for name, value in kept.items() if name in ("seed", "failures")}

    def keep(self, item: pytest.Item, first: Trial, reruns: Reruns, failures: list[Trial]) -> None:
        if self._cache is None:
            return
        kept: dict[str, Any] = {"version": __version__, "seed": reruns.hunter.next_seed}
        kept["failures"] = [each.schedule for each in failures if each.schedule]
        if reruns.tree and reruns.can_resume and len(reruns.found) == 1:
            kept["tree"] = reruns.tree.saved()
        elif reruns.evidence.is_stable() and [each.has_failed for each in reruns.found.values()] == [False]:
            kept["proved"] = reruns.evidence.assumptions
        if "tree" in kept or "proved" in kept:
            self._has_proofs = True
            kept |= {"session": self._session, "first run": self._digest(first, reruns.base.faults)}
        self._cache.set(self._key(item), kept)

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
