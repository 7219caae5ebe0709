"""Names a piece of state as its owner would: `Database.pool`, `jmespath.parser.Parser._CACHE`, `seen['key']`."""

from __future__ import annotations

import os
import re
import tempfile
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..core.secrets import key_text, row_text
from ..core.sites import Site
from ..core.text import shorten
from .keys import OPAQUE
from .log import WORLD, Hook
from .parts import SeenAccess

OUTSIDE = (
    "file",
    "stream",
    "server",
    "table",
    "key",
    "process",
    "variable",
    "row lock",
    "link",
    "descriptor",
    "file lock",
    "tried lock",
    "session",
    "kernel",
    "shared memory",
)
_FOR_USERS = re.compile("Queue|Event$|Memory|Lock|Semaphore")
_OF_ATTRIBUTES = ("attribute", "set attribute", "global", "set global", "cell", "set cell")


def is_outside(access: SeenAccess) -> bool:
    """Whether the state is no Python object: a file, a table, a server."""
    identity: Any = access.resource[0]
    return identity[0] in OUTSIDE


def is_own(access: SeenAccess) -> bool:
    """Whether the user's own code makes it, or it is about a server or a file."""
    file = access.hook.function.file
    return is_outside(access) or (bool(file) and not is_library(file))


def is_machinery(access: SeenAccess) -> bool:
    """Whether the state is that of a task, a future, a socket, a proxy or the like, which says little to a reader."""
    thing = access.thing
    if is_outside(access) or (thing is not None and _FOR_USERS.search(thing.name)):
        return False
    if thing is not None and thing.kind == "proxy" and access.hook.kind in _OF_ATTRIBUTES:
        return True  # the attribute is another object's, which may be each request's own, as Flask's `g` is
    is_of_asyncio = access.hook.function.module.startswith("asyncio.")
    return thing is None or thing.kind == "primitive" or is_of_asyncio or thing.name == "Future"


def state_name(access: SeenAccess, other: SeenAccess | None = None) -> str:
    """`other` is an access to the same state, whose line may name it better."""
    identity: Any = access.resource[0]
    thing, hook, part = access.thing, access.hook, access.part
    if identity == WORLD:
        return "state that could not be watched"
    if identity[0] == "kernel":
        return hook.name
    if identity[0] == "shared memory":
        return _expression(hook, hook.name or (other.hook.name if other else "")) or "shared memory"
    if is_outside(access):
        return _outside_name(identity, part)
    if thing is not None and thing.used_by and (name := _expression(thing.used_by, _container(thing.used_by))):
        return name
    if other is not None and _rank(other) > _rank(access):
        return state_name(other)
    if hook.kind == "lock":
        return lock_name(hook)
    if thing is None or thing.kind == "primitive":
        sort = "socket" if hook.kind == "socket" else identity[0] if isinstance(identity[0], str) else "object"
        return f"the {sort}"
    if thing.kind == "cell":
        return hook.name
    is_by_name = hook.kind in (*_OF_ATTRIBUTES, "pool", "primitive") or hook.name.rpartition(".")[2].strip(
        "_"
    ).endswith("attr")
    if thing.kind == "module" and isinstance(part, str):
        return (
            part
            if not is_library(hook.function.file) and thing.name == hook.function.module
            else f"{thing.name}.{part}"
        )
    is_in_its_dict = thing.kind in ("object", "proxy") and (
        not thing.class_id or _container(hook).endswith(".__dict__")
    )
    if (is_by_name or is_in_its_dict) and isinstance(part, str):
        return f"{thing.name}.{part}" if thing.name != "SimpleNamespace" else f"{_owner(hook) or thing.name}.{part}"
    name = _expression(hook, _container(hook)) or f"a {thing.name}"
    has_key = part is not None and (type(part) is not tuple or part[:1] != (OPAQUE,))
    return f"{name}[{shorten(repr(part), 40)}]" if has_key and access.resource[1] == part else name


def lock_name(hook: Hook) -> str:
    return _expression(hook, hook.name) or "a lock"


def _rank(access: SeenAccess) -> tuple[bool, ...]:
    hook = access.hook
    expression = hook.name if hook.kind in _OF_ATTRIBUTES else _container(hook)
    return (
        access.part is not None and hook.kind in _OF_ATTRIBUTES,
        bool(expression),
        not is_library(hook.function.file),
        "." in expression,
    )


def _owner(hook: Hook) -> str:
    details = hook.details
    return details if isinstance(details, str) else details[0] if hook.kind == "set attribute" else ""


def _container(hook: Hook) -> str:
    if not hook.kind.startswith("call"):
        return hook.name
    function, *arguments = hook.details[0]
    owner = function.rpartition(".")[0]
    named = [each for each in arguments if each and not each.startswith("<")]
    is_a_module = owner in ("", "heapq", "json", "random", "bisect", "copy", "np", "numpy", "operator")
    return str(named[0]) if is_a_module and named else owner or function


def _expression(hook: Hook, expression: str) -> str:
    """`self.items` in a method of `Cache` is `Cache.items`."""
    function = hook.function
    if expression.startswith("<"):
        return ""
    classes = function.qualname.rpartition("<locals>.")[2].rpartition(".")[0] or function.qualname.partition(".")[0]
    named = re.sub(r"^(self|cls)(?=\.|$)", classes, expression) if classes else expression
    named = named.removeprefix(".")
    return f"{function.module}.{named}" if named and function.module and is_library(function.file) else named


def _outside_name(identity: Any, part: Any) -> str:
    sort, name = identity[0], identity[-1]
    if sort == "file":
        path = os.path.join(name, part) if isinstance(part, str) else name
        return _file_name(path)
    if sort == "file lock":
        return f"the lock of {_file_name(name) if isinstance(name, str) else 'a file'}"
    if sort in ("link", "descriptor"):
        return "a file with several names" if sort == "link" else "the position in a file"
    if sort == "process" and isinstance(part, str):
        return f"{name}'s {part}"
    if sort == "session":
        return "a connection that they share"
    if sort in ("table", "row lock") and isinstance(part, tuple):
        return row_text(name, *part)
    if sort in ("table", "row lock", "tried lock"):
        return f"{name}[{part}]" if isinstance(part, str) and part else str(name)
    if sort == "key":
        return f"key {key_text(part)!r}" if part is not None else "the server's keys"
    if sort == "stream":
        return name if isinstance(name, str) else "a pipe"
    return f"the server ({name})" if sort == "server" else f"variable {name!r}" if sort == "variable" else str(name)


def _file_name(path: str) -> str:
    """A temporary folder has another name in each run, so it is left out."""
    here, temporary = (os.path.realpath(folder) + os.sep for folder in (os.getcwd(), tempfile.gettempdir()))
    if path.startswith(temporary) and not (path.startswith(here) and len(here) > len(temporary)):
        is_in_a_folder = os.sep in path.removeprefix(temporary)
        return f"file {os.path.basename(path)}" if is_in_a_folder else "a temporary file"
    return "file " + path.removeprefix(here)


def made_at(access: SeenAccess) -> Site | None:
    maker = access.thing.made_by if access.thing else None
    return maker.site if maker is not None and not is_library(maker.function.file) else None
