"""Assertions that search every order of a run, or of an async function.

Give each a session and its fetches, whose state is left as it was, or give a function in place of both. The `_async`
forms run on the test's own loop, so that its fixtures' connections work.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

from ..search.exploration import Outcome
from .checks import Check, Feeds, Options, is_session

if TYPE_CHECKING:
    from ..dataflow.session import Session

__tracebackhide__ = True

Searched: TypeAlias = "Session | Callable[..., Any]"

_ABSENT: Any = object()


def _check(session: Searched, fetches: Any, wanted: Any, feed_dict: Feeds, options: Options) -> tuple[Check, Any]:
    """After a function there are no fetches, so what is wanted comes second."""
    if wanted is _ABSENT and is_session(session):
        raise TypeError("With a session, give the fetches and then what is expected of them.")
    if wanted is _ABSENT:
        fetches, wanted = None, fetches
    return Check(session, fetches, feed_dict, options), wanted


def assert_stable(session: Searched, fetches: Any = None, feed_dict: Feeds = None, **options: Unpack[Options]) -> None:
    """Every order gives the same fetched or returned values, and the same observed state."""
    check = Check(session, fetches, feed_dict, options)
    check.search.play(check.stable())


async def assert_stable_async(
    session: Searched, fetches: Any = None, feed_dict: Feeds = None, **options: Unpack[Options]
) -> None:
    """`assert_stable`, on the caller's loop."""
    check = Check(session, fetches, feed_dict, options)
    await check.search.play_async(check.stable())


def assert_varies(session: Searched, fetches: Any = None, feed_dict: Feeds = None, **options: Unpack[Options]) -> None:
    """Two orders give different values, or one fails and another does not."""
    check = Check(session, fetches, feed_dict, options)
    check.search.play(check.varies())


async def assert_varies_async(
    session: Searched, fetches: Any = None, feed_dict: Feeds = None, **options: Unpack[Options]
) -> None:
    """`assert_varies`, on the caller's loop."""
    check = Check(session, fetches, feed_dict, options)
    await check.search.play_async(check.varies())


def assert_outcomes(
    session: Searched,
    fetches: Any = None,
    expected: Iterable[Any] = _ABSENT,
    feed_dict: Feeds = None,
    **options: Unpack[Options],
) -> None:
    """It can give exactly these results. Each is nested like the fetches, or is an error class."""
    check, expected = _check(session, fetches, expected, feed_dict, options)
    check.search.play(check.outcomes(expected))


async def assert_outcomes_async(
    session: Searched,
    fetches: Any = None,
    expected: Iterable[Any] = _ABSENT,
    feed_dict: Feeds = None,
    **options: Unpack[Options],
) -> None:
    """`assert_outcomes`, on the caller's loop."""
    check, expected = _check(session, fetches, expected, feed_dict, options)
    await check.search.play_async(check.outcomes(expected))


def assert_possible(
    session: Searched, fetches: Any = None, expected: Any = _ABSENT, feed_dict: Feeds = None, **options: Unpack[Options]
) -> None:
    """Some order gives this result, or raises this error class."""
    check, expected = _check(session, fetches, expected, feed_dict, options)
    check.search.play(check.possible(expected))


async def assert_possible_async(
    session: Searched, fetches: Any = None, expected: Any = _ABSENT, feed_dict: Feeds = None, **options: Unpack[Options]
) -> None:
    """`assert_possible`, on the caller's loop."""
    check, expected = _check(session, fetches, expected, feed_dict, options)
    await check.search.play_async(check.possible(expected))


def assert_always(
    session: Searched,
    fetches: Any = None,
    invariant: Callable[[Outcome], Any] = _ABSENT,
    feed_dict: Feeds = None,
    **options: Unpack[Options],
) -> None:
    """`invariant` holds for every Outcome, failed ones too. It returns a truth value, or uses `assert`."""
    check, invariant = _check(session, fetches, invariant, feed_dict, options)
    check.search.play(check.always(invariant))


async def assert_always_async(
    session: Searched,
    fetches: Any = None,
    invariant: Callable[[Outcome], Any] = _ABSENT,
    feed_dict: Feeds = None,
    **options: Unpack[Options],
) -> None:
    """`assert_always`, on the caller's loop."""
    check, invariant = _check(session, fetches, invariant, feed_dict, options)
    await check.search.play_async(check.always(invariant))
