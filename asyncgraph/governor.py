"""Lets a command or a pytest marker set the policy and seed of the sessions that other code makes."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .engine.request import Request
    from .engine.trace import Trace
    from .policies.setting import Setting
    from .program.schedule import Schedule
    from .session import Session

_governors: list[Governor] = []


class Governor:
    """Subclasses watch runs by overriding the hooks."""

    def __init__(self, policy: Any, seed: int, data_seed: int = 0) -> None:
        self.policy = policy
        self.seed = seed
        self.data_seed = data_seed
        self.how_to_repeat: str | None = None  # for errors, in place of the session's own policy and seed
        self.session_indices = itertools.count()

    def before_run(self, session: Session, request: Request, setting: Setting) -> Schedule | None:
        """May return a schedule for the run to follow."""
        return None

    def after_run(self, session: Session, request: Request, trace: Trace, result: list[Any] | Exception) -> None:
        """`result` is the flat list of fetched values, or the error."""

    @contextlib.contextmanager
    def in_charge(self) -> Iterator[None]:
        _governors.append(self)
        try:
            yield
        finally:
            _governors.remove(self)


def current_governor() -> Governor | None:
    return _governors[-1] if _governors else None
