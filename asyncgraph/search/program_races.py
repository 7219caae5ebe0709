"""A program's race as a report has it, and how each sort is put together from accesses."""

from __future__ import annotations

from collections.abc import Sequence

from ..agent.places import is_library
from ..core.race import Fix, Race, RaceAccess
from ..core.sites import Site
from ..core.stories import StoryLine
from .orders import DEADLOCKS, MACHINERY, Held, Margin, NamedAccess, Trial

_MOST_ACCESSES = 6
_INTERRUPTIONS = ("timeout", "cancel")


class ProgramRace(Race):
    """A race between tasks or threads. It holds plain values, so that it can cross to another process."""

    def __init__(self, code: str, resources: Sequence[str], accesses: Sequence[RaceAccess], decides: str) -> None:
        self.code, self.resources, self.accesses = code, tuple(resources), tuple(accesses)
        self.severity = "note" if code in ("overwritten", "timing") else "state"
        self.kind = "lock" if code == "deadlock" else "state"
        self._decides = decides  # what follows the state's name in the headline
        self._fix = Fix((), (), (), False)
        self._remarks: list[str] = []
        self._replays = 0, 0
        self._witness: Trial | None = None  # traced in detail, as is the order that it differs from
        self._usual: Trial | None = None
        self._leans_on_timing = False

    @property
    def fix(self) -> Fix:
        return self._fix

    @property
    def _label(self) -> str:
        """As in `race[result]`."""
        return f"{self.severity if self.severity in ('note', 'warning') else 'race'}[{self.code}]"

    @property
    def _lanes(self) -> set[str]:
        return {access.actor for access in self.accesses}

    @property
    def _own_writes(self) -> list[RaceAccess]:
        return [each for each in self.accesses if "read" not in each.action and each.file and not is_library(each.file)]

    def __str__(self) -> str:
        from .diagnostics import race_text

        return race_text(self)

    def __repr__(self) -> str:
        return f"<Race ({self.code}) on {self.resources[0]!r}>"


def shown_accesses(sides: list[list[NamedAccess]], trial: Trial) -> list[RaceAccess]:
    places = {access: place for place, access in enumerate(trial.analysis.accesses)}
    distinct = {(*_place_of(access), access.writes): access for access in reversed([*sides[0], *sides[1]])}.values()
    writing = {(*_place_of(access), access.statement or access.moment) for access in distinct if access.writes}
    shown = [
        access
        for access in distinct
        if access.writes or (*_place_of(access), access.statement or access.moment) not in writing
    ]
    shown = sorted(shown, key=lambda access: places.get(access, len(places)))
    if len(shown) > _MOST_ACCESSES:  # a read that only repeats the access before it says least
        pairs = zip([None, *shown], shown, strict=False)
        shown = [access for last, access in pairs if access.writes or last is None or last.actor != access.actor]
    if len(shown) > _MOST_ACCESSES:  # keep those around the first change of actor
        turn = next((place for place, access in enumerate(shown) if access.actor != shown[0].actor), 0)
        shown = shown[max(turn - 2, 0) :][:_MOST_ACCESSES]
    accesses = []
    for place, access in enumerate(shown):
        action = "writes it" if access.writes else "reads it"
        actors_before = {each.actor for each in shown[:place]} - {access.actor}
        if access not in places:
            action = f"would {action.replace('s it', ' it')} later"
        elif (
            any(each.actor in actors_before for each in shown[place:] if each in places)
            and shown[place - 1].actor != access.actor
        ):
            action += " meanwhile"
        accesses.append(_as_access(access, action))
    return accesses


def _place_of(access: NamedAccess) -> tuple[object, ...]:
    return access.actor, access.told_at, access.statement


def _as_access(access: NamedAccess | Held, action: str) -> RaceAccess:
    called_from = access.stack[-1] if access.stack and access.stack[-1] != access.site else None
    resource, statement = (access.state, access.statement) if isinstance(access, NamedAccess) else (access.name, "")
    return RaceAccess(None, action, resource, (), False, access.who, *access.site, called_from, statement)


def deadlock(cycle: list[tuple[Held, Held]]) -> ProgramRace:
    accesses = []
    for held, wanted in cycle:
        accesses += [_as_access(held, f"holds {held.name}"), _as_access(wanted, f"waits for {wanted.name}")]
    locks = list(dict.fromkeys(each.name for side in zip(*cycle, strict=True) for each in side))
    return ProgramRace("deadlock", locks, accesses, "each is held by one who waits for another")


def unnamed_race(bad: Trial, decides: str) -> ProgramRace:
    """No state that was watched tells the two apart, so the report points at the reorderings themselves."""
    marks = [event for event in bad.events if event.is_reordering][:2]
    accesses = [
        RaceAccess(None, event.text, "", actor="", file=event.file, line=event.line) for event in marks if event.file
    ]
    is_a_fault = any(event.fault for event in marks)
    race = ProgramRace(
        "result", ["the moment of the fault" if is_a_fault else "state that was not seen"], accesses, decides
    )
    for held in (each for each in bad.analysis.locks if each.until is None and bad.ending == DEADLOCKS):
        race.accesses += (_as_access(held, f"{'waits for' if held.is_waiting else 'holds'} {held.name}"),)
    return race


def strike_in(trial: Trial) -> StoryLine | None:
    """The wait that a `timeout` or a `cancel` has cut short. It may be that of an inner task, as under `wait_for`."""
    faults = (place for place, each in enumerate(trial.events) if each.fault in _INTERRUPTIONS)
    if (place := next(faults, None)) is None:
        return None
    fault = trial.events[place]
    cancelled = (each for each in trial.events[place + 1 : place + 4] if each.is_cancelled)
    wait = next((each for each in cancelled if each.file and not each.is_reordering), fault)
    return fault._replace(file=wait.file, line=wait.line) if wait.file else None


def with_strike(accesses: Sequence[RaceAccess], strike: StoryLine) -> tuple[RaceAccess, ...]:
    action = f"this wait is cut short ({strike.text})"
    return *accesses, RaceAccess(
        None, action, accesses[0].resource if accesses else "", file=strike.file, line=strike.line
    )


def interrupted_race(bad: Trial, strike: StoryLine, decides: str) -> ProgramRace:
    """The other side is a fault, and the state is what the task had changed, or still holds."""
    held = [each for each in bad.analysis.locks if each.until is None and not each.is_waiting]
    accesses = [_as_access(each, f"takes {each.name}, and never releases it") for each in held[:2]]
    accesses = accesses or [
        _as_access(access, f"has {'written to' if access.kind == MACHINERY else 'changed'} {access.state}")
        for access in bad.analysis.interrupted[-2:]
    ]
    states = [access.resource for access in accesses] or ["the moment of the fault"]
    return ProgramRace("result", states, with_strike(accesses, strike), decides)


def _plain_access(site: Site, state: str, action: str) -> RaceAccess:
    return RaceAccess(None, action, state, file=site.file, line=site.line)


def overwritten_note(state: str, read: Site, between: Site, write: Site) -> ProgramRace:
    actions = (read, "one reads it"), (between, "another writes it meanwhile"), (write, "the first overwrites that")
    accesses = [_plain_access(site, state, action) for site, action in actions]
    return ProgramRace("overwritten", [state], accesses, "a change can be overwritten, although the outcome hides it")


def timing_note(margin: Margin) -> ProgramRace:
    assert margin.first is not None and margin.second is not None
    actions = (margin.first, "comes first"), (margin.second, f"comes {margin.seconds * 1000:.3g} ms later")
    accesses = [_plain_access(site, margin.state, action) for site, action in actions]
    return ProgramRace("timing", [margin.state], accesses, "only the clock orders these two accesses")
