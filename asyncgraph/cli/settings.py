"""Defaults for the commands' options, from the `[tool.asyncgraph]` table of the nearest pyproject.toml."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from ..scripts.status import BadInput

_PATHS = ("baseline", "python")  # they are taken from the file's own directory


def project_settings(commands: Mapping[str, click.Command]) -> dict[str, dict[str, Any]]:
    """A key is an option's long name. It holds for every command that has it, unless it is in that command's table."""
    file = next(
        (each for folder in (Path.cwd(), *Path.cwd().parents) if (each := folder / "pyproject.toml").is_file()), None
    )
    if file is None or b"asyncgraph" not in file.read_bytes():
        return {}
    try:
        table = tomllib.loads(file.read_text("utf-8-sig")).get("tool", {}).get("asyncgraph", {})
    except ValueError as error:
        raise BadInput(f"Cannot read {file}: {error}") from None
    options = {
        name: {
            each.opts[-1 if each.opts[-1].startswith("--") else 0][2:]: each
            for each in command.params
            if isinstance(each, click.Option)
        }
        for name, command in commands.items()
    }
    shared = {key: value for key, value in table.items() if key not in commands}
    defaults: dict[str, dict[str, Any]] = {}
    for name, known in options.items():
        own = table.get(name, {})
        if unknown := [key for key in shared if not any(key in each for each in options.values())] or [
            key for key in own if key not in known
        ]:
            raise BadInput(f"{file} sets {unknown[0]!r} for asyncgraph, which has no such option.")
        for key, value in (shared | own).items():
            if key in _PATHS and isinstance(value, str) and (key != "python" or "/" in value):
                value = os.path.relpath(file.parent / value) if not os.path.isabs(value) else value
            if key in known:
                defaults.setdefault(name, {})[known[key].name or ""] = (
                    [value] if known[key].multiple and not isinstance(value, list) else value
                )
    return defaults
