"""Reads the JSON files that commands store. Each names its format and its version."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .status import BadInput

MAX_BYTES = 256 * 2**20


@contextlib.contextmanager
def stored(path: Path, name: str, noun: str, newest: int) -> Iterator[dict[str, Any]]:
    """A ValueError in the block says that the file is malformed."""
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB.")
    try:
        fields = json.loads(path.read_bytes())
        if not isinstance(fields, dict) or fields.get("format") != name:
            raise ValueError("asyncgraph did not write it as one")
        if not 1 <= field(fields, "version", int) <= newest:
            raise BadInput(f"{path} has format version {fields['version']}; this release reads up to version {newest}.")
        yield fields
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not a {noun}: {error}") from None


def field(fields: dict[str, Any], name: str, kind: Any) -> Any:
    if name not in fields or not isinstance(fields[name], kind):
        raise ValueError(f"its field {name!r} is missing or has the wrong type")
    return fields[name]


def items(fields: dict[str, Any], name: str, kind: Any) -> list[Any]:
    return [field({name: item}, name, kind) for item in field(fields, name, list)]
