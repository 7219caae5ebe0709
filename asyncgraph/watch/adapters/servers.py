"""A record for each SQL server: how it behaves, and how to ask it about a table, a function or a lock."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

Ask = Callable[..., Sequence[Sequence[Any]]]  # given a query and its parameters, which `%s` stands for


@dataclasses.dataclass(frozen=True)
class Queries:
    """Those that have a parameter are given a table's name, in lower case. None of them waits for a lock."""

    isolation: str  # the last column is the level that a new session has
    functions: str  # the names of those that may read or write what their statement does not name
    tables: str  # for each table of the name: whether a read, and whether a write, does only what it says
    columns: str  # each with how it compares: "integer", "uuid", "text", "text without case", or else ""
    unique: str  # the index and the column, which is "" for an expression or a condition
    references: str  # the foreign keys from it and to it: the child and its column, and the parent and its column


@dataclasses.dataclass(frozen=True)
class Server:
    name: str
    dialect: str  # as sqlglot calls it
    insert_if_absent: str  # for advice
    queries: Queries | None = None
    is_blocked: Callable[[Ask, int], bool] | None = None  # whether the session with this number waits for a lock
    cancel: str = ""  # ends the statement of the session with this number
    lock_functions: str = "$^"  # a pattern for those that take locks of the program's own naming
    has_row_locks: bool = True
    locks_gaps: bool = False  # a statement also locks the rows that it only passes, and the gaps between them


def _is_blocked_in_postgresql(ask: Ask, session: int) -> bool:
    return bool(ask(f"select cardinality(pg_blocking_pids({session:d})) > 0")[0][0])


_RELATIONS = (
    "with wanted as (select * from pg_class where lower(relname) = %s and relkind in ('r', 'v', 'm', 'f', 'p'))"
)
_CALLS_A_FUNCTION = """
    select from pg_depend d where (d.classid, d.objid) in (
        select 'pg_attrdef'::regclass, oid from pg_attrdef where adrelid = w.oid
        union all select 'pg_constraint'::regclass, oid from pg_constraint where conrelid = w.oid)
    and (d.refclassid = 'pg_proc'::regclass and (select provolatile from pg_proc where oid = d.refobjid) <> 'i'
        and (select proname from pg_proc where oid = d.refobjid) !~ '^(uuid_generate|gen_random)'
        or d.refclassid = 'pg_class'::regclass and (select relkind from pg_class where oid = d.refobjid) = 'S'
        and not exists (
            select from pg_depend o where o.classid = d.refclassid and o.objid = d.refobjid and o.refobjid = w.oid))"""
POSTGRESQL = Server(
    "PostgreSQL",
    "postgres",
    "ON CONFLICT DO NOTHING",
    Queries(
        isolation="show default_transaction_isolation",
        functions="""
            select lower(proname) from pg_proc where provolatile <> 'i'
            and (provolatile = 'v' or pronamespace <> 'pg_catalog'::regnamespace)
            and proname !~ '^(random|gen_random|uuid_generate|uuidv|clock_timestamp|timeofday|pg_sleep|set_config$)'
            and proname not in ('currval', 'lastval', 'system', 'bernoulli')""",
        tables=f"""{_RELATIONS}
            select relnamespace in ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
                    and relname !~ '^pg_(locks|stat)'
                or relkind in ('r', 'm') and not (relrowsecurity or relhassubclass)
                    and not exists (select from pg_inherits where inhrelid = w.oid),
                not (relhasrules or exists (select from pg_trigger where tgrelid = w.oid and not tgisinternal)
                    or exists ({_CALLS_A_FUNCTION}))
            from wanted w""",
        columns=f"""{_RELATIONS}
            select lower(attname), case
                when attgenerated <> '' then ''
                when atttypid in ('int2'::regtype, 'int4'::regtype, 'int8'::regtype) then 'integer'
                when atttypid = 'uuid'::regtype then 'uuid'
                when atttypid in ('text'::regtype, 'varchar'::regtype)
                    and (select collisdeterministic from pg_collation where oid = attcollation) then 'text'
                else '' end
            from wanted w join pg_attribute on attrelid = w.oid where attnum > 0 and not attisdropped""",
        unique=f"""{_RELATIONS}
            select indexrelid::text,
                case when indpred is null and not indisexclusion and attgenerated = '' then lower(attname) else '' end
            from wanted w join pg_index on indrelid = w.oid cross join unnest(indkey::int2[]) as key(number)
            left join pg_attribute on attrelid = w.oid and attnum = key.number
            where indisunique or indisexclusion""",
        references=f"""{_RELATIONS}
            select lower(child.relname), lower(c.attname), lower(parent.relname), lower(p.attname)
            from wanted w join pg_constraint on contype = 'f' and w.oid in (conrelid, confrelid)
            cross join unnest(conkey, confkey) as key(own, other)
            join pg_class child on child.oid = conrelid join pg_class parent on parent.oid = confrelid
            join pg_attribute c on c.attrelid = conrelid and c.attnum = key.own
            join pg_attribute p on p.attrelid = confrelid and p.attnum = key.other""",
    ),
    _is_blocked_in_postgresql,
    cancel="select pg_cancel_backend({:d})",
    lock_functions=r"pg_(try_)?advisory",
)


def _is_blocked_in_mysql(ask: Ask, session: int) -> bool:
    """`information_schema.innodb_trx` would not do, since it stays as it was for as long as it is polled."""
    states = [row[0] or "" for row in ask(f"select state from information_schema.processlist where id = {session:d}")]
    if any(re.fullmatch("Waiting for .* lock|User lock", state) for state in states):
        return True
    transactions = ask("show engine innodb status")[0][-1].split("\n---TRANSACTION ")[1:]
    return any("\nLOCK WAIT" in each and f" thread id {session:d}," in each for each in transactions)


MYSQL = Server(
    "MySQL",
    "mysql",
    "ON DUPLICATE KEY UPDATE",
    Queries(
        isolation="show session variables where variable_name in ('transaction_isolation', 'tx_isolation')",
        functions="""
            select lower(routine_name) from information_schema.routines where routine_schema <> 'sys'
            union select 'nextval' union select 'setval'""",
        tables="""
            select table_type = 'BASE TABLE' and engine = 'InnoDB', not exists (
                select 1 from information_schema.triggers
                where event_object_schema = t.table_schema and event_object_table = t.table_name)
            from information_schema.tables t where lower(table_name) = %s""",
        columns="""
            select lower(column_name), case
                when extra regexp 'VIRTUAL|STORED|on update' then ''
                when data_type regexp 'int$' and data_type <> 'point' then 'integer'
                when data_type not in ('char', 'varchar') then ''
                when collation_name regexp '_bin$' then 'text'
                when collation_name regexp '^utf8[a-z0-9]*_(general|unicode|0900_ai|uca1400_ai)_ci$'
                    then 'text without case'
                else '' end
            from information_schema.columns where lower(table_name) = %s""",
        unique="""
            select concat(table_schema, '.', index_name), case when sub_part is null then lower(column_name) end
            from information_schema.statistics where non_unique = 0 and lower(table_name) = %s""",
        references="""
            select lower(table_name), lower(column_name), lower(referenced_table_name), lower(referenced_column_name)
            from information_schema.key_column_usage
            where referenced_table_name is not null and %s in (lower(table_name), lower(referenced_table_name))""",
    ),
    _is_blocked_in_mysql,
    cancel="kill query {:d}",
    lock_functions=r"(get|release|release_all|is_free|is_used)_locks?$",
    locks_gaps=True,
)

# Every statement uses its one lock, and so conflicts with every write. Its tables and rows serve only to name a race.
SQLITE = Server("SQLite", "sqlite", "ON CONFLICT DO NOTHING", has_row_locks=False)
SERVERS = {server.name: server for server in (POSTGRESQL, MYSQL, SQLITE)}
