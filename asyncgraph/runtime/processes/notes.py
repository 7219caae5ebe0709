"""What the calls between processes tell a recorder. A run that is not recorded has this class, which does nothing."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.sites import Site
from ...policies.waits import Actor
from ..observer import Sync

# The functions of `os` and `fcntl` that tell of their own accesses, so that no hook must.
ON_PATHS = (
    "stat lstat access readlink listdir scandir unlink remove rmdir mkdir mkfifo truncate utime chmod chown "
    "rename replace link symlink"
).split()
INTERCEPTED = frozenset(ON_PATHS).union(
    "open close dup dup2 read readv write writev pread preadv pwrite pwritev lseek fstat ftruncate fchmod sendfile "
    "copy_file_range flock lockf fcntl _exit".split()
)
FREE_WORKERS = "free workers"  # of a pool. Their order is read only if a worker carries something from job to job


class Use(enum.Enum):
    READS = enum.auto()
    ASKS = enum.auto()  # for a file's status
    CHANGES = enum.auto()
    ADDS = enum.auto()  # a change that commutes with others of its sort


class Kernel(NamedTuple):
    """Something that the kernel keeps for several processes: a pipe, a lock, a child's life."""

    identity: Hashable  # the same in every process
    title: str  # what a report calls it


class Notes:
    def uses(self, thing: Kernel, part: str, use: Use, site: Site | None = None) -> None:
        """`site` stands in for the caller's line, in a thread that works for that line."""

    def uses_lock(self, lock: Kernel, operation: Sync, permits: int | None = None) -> None:
        """`permits` is for a semaphore: how many were free before."""

    def uses_path(self, function: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        """A function of `os`, whose paths are given as text."""

    def finds_path(self, path: str | bytes, folder: int | None = None) -> None:
        """All that the call learns is whether the path exists, and as what."""

    def uses_file(self, descriptor: int, use: Use) -> None:
        pass

    def prints(self, stream: str) -> None:
        pass

    def copies(self, thing: Any, site: Site | None) -> None:
        """It is being pickled, with all that it holds."""

    def leads_to(self, name: Hashable) -> None:
        """What the step has done so far comes before whatever `comes_after` that name, in any process."""

    def comes_after(self, *names: Hashable) -> None:
        """This must be the first thing after a switch point or a wait. A name that nothing leads to is left out."""

    def job_begins(self, job: Actor) -> None:
        pass

    def is_cut_short(self, by: Hashable | None) -> None:
        """The process takes no more steps: for the signal of that name, or with None since the root has ended."""
