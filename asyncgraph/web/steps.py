"""Takes down a statement or a command with its line, and says which table or key it touches."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple
from uuid import UUID

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..core.secrets import key_text, row_text
from ..core.sites import Site
from ..core.unpatched import getframe
from ..watch.adapters import statements
from ..watch.adapters.catalog import given_value
from ..watch.adapters.redis_keys import COMMANDS, TOUCH_NOTHING
from ..watch.adapters.servers import SERVERS
from ..watch.adapters.stores import StoreCall
from .messages import Step

_ORMS = re.compile(r"(django(?=\.db\b)|sqlalchemy)\b")
_PLUMBING = re.compile(
    r"(asyncgraph|django\.(db|core\.cache|shortcuts|utils|dispatch)|django_redis|sqlalchemy|sqlmodel|flask_sqlalchemy"
    r"|peewee|psycopg\w*|asyncpg|pymysql|MySQLdb|aiosqlite|(fake)?redis|cachelib|sentry_sdk|debug_toolbar)\b"
)
_SQL_READS, _SQL_WRITES = ("SELECT", "WITH"), ("INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE")
_COMMITS = ("COMMIT", "END")
_VERB = re.compile(r"[\s(]*(?:/\*.*?\*/\s*)*(\w*)", re.DOTALL)
_PLAIN = (int, str, type(None))


class Touch(NamedTuple):
    """A step's use of one table or key."""

    step: Step
    state: str
    writes: bool
    only_inserts: bool = False
    equalities: tuple[tuple[str, Any], ...] = ()  # columns, each with the value that the statement gives it

    @property
    def is_of_a_table(self) -> bool:
        return self.step.server in SERVERS

    @property
    def is_a_commit(self) -> bool:
        return verb_of(self.step.text) in _COMMITS

    @property
    def name(self) -> str:
        """As a report gives it."""
        if not self.is_of_a_table:
            return f"key {key_text(self.state)!r}"
        known = [(column, value) for column, value in self.equalities if value is not None]
        known = [pair for pair in known if pair[0] == "id" or len(known) == 1]
        return row_text(self.state, *known[0]) if known and not self.only_inserts else self.state

    def conflicts_with(self, other: Touch) -> bool:
        is_shared = self.state == other.state and self.step.server == other.step.server
        return is_shared and (self.writes or other.writes) and not (self.only_inserts and other.only_inserts)


def step_of(call: StoreCall, who: int = 0, position: int = 0) -> Step:
    line, own_line, orm = None, None, ""
    for frame in _frames():
        module, file = str(frame.f_globals.get("__name__")), frame.f_code.co_filename
        if not is_library(file) and not file.startswith("<"):
            own_line = Site(file, frame.f_lineno)
            break
        if line is None and not _PLUMBING.match(module) and module.partition(".")[0] not in sys.stdlib_module_names:
            line = Site(file, frame.f_lineno)
        orm = orm or (found[1] if (found := _ORMS.match(module)) else "")
    if call.stack and not orm:  # the scheduler may be sending it, on behalf of a task
        line = own_line = call.stack[-1]
    return Step(who, position, call.server, call.text, _plain(call.values), line or own_line, own_line, orm)


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = getframe(1)
    greenlet = getattr(sys.modules.get("greenlet"), "getcurrent", type(None))()
    while frame is not None and frame.f_code.co_name != "_run_observed":  # beyond lies the line that started the loop
        yield frame
        frame = frame.f_back
        if frame is None and greenlet is not None and (greenlet := greenlet.parent) is not None:
            frame = greenlet.gr_frame  # SQLAlchemy runs its synchronous core in a greenlet


def _plain(values: Any) -> Any:
    """Only numbers and texts can name a row."""

    def plain(value: Any) -> Any:
        return value if type(value) in _PLAIN else str(value) if type(value) is UUID else None

    if type(values) is dict:
        return {name: plain(value) for name, value in values.items()}
    return list(map(plain, values)) if type(values) in (list, tuple) else None


def verb_of(text: str) -> str:
    return found[1].upper() if (found := _VERB.match(text)) else ""


def uses_data(server: str, text: str) -> bool:
    """Whether it reads or writes, as a `BEGIN` or a `PING` does not."""
    verb = verb_of(text)
    return verb in (*_SQL_READS, *_SQL_WRITES) if server in SERVERS else verb not in TOUCH_NOTHING


def may_write(step: Step) -> bool:
    """A quick look, with no parsing."""
    verb = verb_of(step.text)
    if step.server in SERVERS:
        return verb in (*_SQL_WRITES, "WITH")
    return uses_data(step.server, step.text) and (verb not in COMMANDS or COMMANDS[verb].writes)


def touches_in(steps: Iterable[Step]) -> list[Touch]:
    """In order. Others see a transaction's writes at its commit, which therefore touches them again."""
    found: list[Touch] = []
    uncommitted: dict[tuple[int, str], list[Touch]] = {}
    for step in steps:
        pending, verb = uncommitted.setdefault((step.who, step.server), []), verb_of(step.text)
        if step.server not in SERVERS:
            found += _of_a_command(step, verb)
        elif verb in (*_SQL_READS, *_SQL_WRITES):
            found += (touches := _of_a_statement(step))
            pending += [each for each in touches if each.writes]
        elif verb in (*_COMMITS, "BEGIN"):
            found += [each._replace(step=step) for each in pending if verb != "BEGIN"]
            pending.clear()
    return found


def _of_a_command(step: Step, verb: str) -> list[Touch]:
    words: Sequence[str] = step.values
    if verb.startswith("EVAL") and words[2:] and words[2].isdecimal():
        return [Touch(step, key, True) for key in words[3 : 3 + int(words[2])]]
    known = COMMANDS.get(verb)
    return [Touch(step, key, known.writes) for key in known.keys_in(words)] if known else []


def _of_a_statement(step: Step) -> list[Touch]:
    statement = statements.parse(step.text, SERVERS[step.server].dialect)
    return [
        Touch(
            step,
            use.table,
            use.verb in statements.CHANGES,
            use.verb == statements.INSERT,
            tuple((column, given_value(value, step.values)) for column, value in use.equalities.items()),
        )
        for use in (statement.uses if statement else ())
    ]


def shown_text(step: Step) -> str:
    """With none of its values, and without the list of columns that an ORM selects."""
    if step.server not in SERVERS:
        return step.text
    has_values = step.values is None or "'" in step.text
    text = statements.without_values(step.text, SERVERS[step.server].dialect) if has_values else step.text
    return re.sub(r"(?is)^\s*SELECT\s(?:(?!\bFROM\b).){60,}?\sFROM\s", "SELECT ... FROM ", text, count=1)


def conflicting(touches: Iterable[Touch], others: Sequence[Touch]) -> list[Touch]:
    return [each for each in touches if any(map(each.conflicts_with, others))]
