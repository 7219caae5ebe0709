"""The line sweep, which checks a proof without trusting what the watcher has recorded.

For each place in the user's code that ran beside another actor, one run takes the first actor there as early as it can,
and stops it until no other can go.
"""

from __future__ import annotations

from ..agent.places import is_library
from ..watch.segments import Recording
from .orders import Hold, Order

MOST_RUNS = 30


def stops_in(recording: Recording) -> tuple[Hold, ...]:
    """The lines that call unwatched code come first."""
    own = [(site, stop) for (site, _), stop in recording.stops.items() if site and not is_library(site.file)]
    own.sort(key=lambda each: each[0] not in recording.unwatched_calls)
    return tuple(
        Hold(stop.key, takes_time=True, by_way_of=(stop.thread,)) if stop.thread else Hold(stop.key)
        for _, stop in own[:MOST_RUNS]
    )


def order_for(stop: Hold, base: Order) -> Order:
    """No fault strikes in it. `preempt` stays, since it decides where the switch points are."""
    faults = tuple(each for each in base.faults if each == "preempt")
    return base._replace(holds=(*base.holds, stop), faults=faults, is_aimed=True)
