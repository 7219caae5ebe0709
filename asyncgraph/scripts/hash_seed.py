"""Pins Python's hash seed, so that a printed command builds the same graph and walks the same sets again."""

from __future__ import annotations

import os
import subprocess
import sys

is_from_the_command_line = False


def pin_hash_seed(seed: int) -> None:
    """The interpreter reads it only when it starts, so this may start it again."""
    if not is_from_the_command_line or os.environ.get("PYTHONHASHSEED") == str(seed):
        return
    os.environ["PYTHONHASHSEED"] = str(seed)
    command = [sys.executable, *sys.orig_argv[1:]]
    if os.name == "posix":
        os.execv(sys.executable, command)
    sys.exit(subprocess.call(command))
