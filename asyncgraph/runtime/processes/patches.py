"""The patches that hold only while a scope has several processes, so that any other program pays nothing for them."""

from __future__ import annotations

import contextlib
import os

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..replacing import SharedPatches, when_imported
from . import ending, file_locks, files, pipes, semaphores

_SUPPORTS = os.supports_dir_fd, os.supports_effective_ids, os.supports_fd, os.supports_follow_symlinks


def _hash_again() -> None:
    """A builtin that is redirected has another hash, and `shutil` looks for it in these sets."""
    for functions in _SUPPORTS:
        listed = list(functions)
        functions.clear()
        functions.update(listed)


def _install(stack: contextlib.ExitStack) -> None:
    stack.callback(_hash_again)
    for module in (files, pipes, file_locks, ending):
        for patch in module.patches():
            stack.enter_context(patch)
    stack.enter_context(when_imported("multiprocessing.synchronize", semaphores.patches))
    _hash_again()


among_processes = SharedPatches(_install)
