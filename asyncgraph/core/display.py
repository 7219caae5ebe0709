"""Lets a notebook show an object. Pictures are made in a higher layer, which `asyncgraph._api` connects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar


class Displayed:
    _to_html: ClassVar[Callable[[Any], str]]

    def _repr_html_(self) -> str:
        return self._to_html()
