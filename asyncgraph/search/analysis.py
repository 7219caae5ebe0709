"""Turns one recorded run into what a search needs: its leads, and the branches that would reverse them."""

from __future__ import annotations

from collections.abc import Mapping

from ..core.verdict import Evidence
from ..policies.waits import Actor
from ..watch.segments import Recording
from . import details, line_sweep
from .dpor.backtracking import Backtracker
from .dpor.barriers import let_arrivals_commute
from .dpor.bounded import every_backtrack
from .dpor.deliveries import Reverser
from .dpor.events import Run
from .dpor.jobs import interchangeable_workers, without_races_for_jobs
from .dpor.nodes import Path
from .dpor.races import HappensBefore, Race
from .dpor.requests import Requests
from .dpor.sections import Sections
from .dpor.symmetry import twins_in, without_mirror_images
from .guide import Guide
from .hunter import probes
from .leads import Leads
from .orders import BARRIERS, JOBS, SECTIONS, TWINS, Analysis, Backtrack, Order

ASSUMES_THE_GIL = (
    "threads switch only where the GIL lets them (the fault preempt tries any access, as free-threaded Python does)"
)
_KEPT_MARGINS = 5


def of_choices(guide: Guide) -> Analysis:
    """All that a run asks for if it was not watched: the options that it did not take."""
    path = Path(guide)
    backtracks = [
        Backtrack(path.node(len(path.departures), name), (option,), option=option, states=states)
        for name, option, states in guide.choices
    ]
    return Analysis(path.departures, backtracks)


def for_a_report(recording: Recording, order: Order, analysis: Analysis, names: Mapping[Actor, str]) -> Analysis:
    run = Run(recording)
    if order.precedence is not None:
        analysis = analysis._replace(
            breaks_precedence=details.breaks_precedence(run, order.precedence),
            waits_for_ever=details.would_wait_for_ever(recording, order.precedence),
        )
    if order.is_detailed:
        unordered = [*HappensBefore(run, None, only_own=True).unordered, *HappensBefore(run, None).unordered]
        racing = details.racing_accesses(run, unordered, names)
        analysis = analysis._replace(
            accesses=details.with_accesses_like(racing, recording, order.also_shows, names),
            locks=details.lock_table(recording, names),
            interrupted=details.interrupted_writes(recording, names),
        )
    return analysis


def for_the_search(
    recording: Recording, guide: Guide, most_delay: float | None, evidence: Evidence, preempts: bool
) -> Analysis:
    assert guide.following is not None
    run, order, leads, choices = Run(recording), guide.order, Leads(), of_choices(guide)
    if BARRIERS in order.extensions:
        let_arrivals_commute(run)
    sections, reverser = Sections(run, SECTIONS in order.extensions), Reverser(run, most_delay)
    # If a hold has failed, the locks that were taken then may have stood in the way, as of a job that needs a worker.
    overruled = [event for event in run.events if event.point is None and event.key in guide.following.overruled]
    sections.stop_commuting(section for event in overruled for section in sections.awaited_at(event))
    while True:
        happens_before = HappensBefore(run, sections)
        races = _without_symmetric(run, happens_before.races, order)
        requests = Requests(races, happens_before, reverser, leads, order)
        if not sections.stop_commuting(requests.sections_that_matter(sections)):
            break
    requests.add_soft_races(bool(overruled))
    backtracker = Backtracker(guide, happens_before, reverser, requests.soft_races)
    hidden = probes.hidden_races(run, happens_before.races, sections)
    if order.is_bounded:
        backtracks = every_backtrack(guide, run, happens_before, backtracker.nodes)
    else:
        hunted = [
            *probes.of_lock_cycles(sections, happens_before, reverser, leads),
            *(() if order.departures else probes.of_stale_reads(run, happens_before, reverser)),
            *probes.of_hidden_races(hidden, reverser, leads),
            *probes.of_races(requests.all, reverser),
            *probes.of_soft_races(happens_before.soft_races, reverser),
            *(() if order.departures else probes.of_faults(run)),
        ]
        backtracks = backtracker.backtracks([*hunted, *requests.all])
    if happens_before.is_cut_short:
        evidence.doubt("a run was too long for all of its conflicts to be followed")
    if happens_before.relies_on_the_gil and not preempts:
        evidence.assume(ASSUMES_THE_GIL)
    return choices._replace(
        backtracks=[*backtracks, *choices.backtracks],
        leads=list(leads.values()),
        margins=sorted(requests.margins.values(), key=lambda each: (not each.is_own, each.seconds))[:_KEPT_MARGINS],
        overwritten=details.lost_updates(run) if races else (),
        shares_an_import=not order.departures and details.shares_an_import(run),
        has_loop=run.has_loop,
        has_lock_cycle=any(inner.attempt.segment.loop is None for _, inner in sections.cycles),
        crowded_points=probes.crowded_points(run, [*hidden, *happens_before.races]),
        stops=line_sweep.stops_in(recording),
        earlier_pauses=() if order.departures else probes.earlier_pauses(races, reverser),
    )


def _without_symmetric(run: Run, races: list[Race], order: Order) -> list[Race]:
    twins = twins_in(run) if races and len(run.recording.calls) > 1 else []
    if twins and JOBS in order.extensions:
        races = without_races_for_jobs(races, interchangeable_workers(run, twins, SECTIONS in order.extensions))
    return without_mirror_images(run, races, twins) if twins and TWINS in order.extensions else races
