"""Turns a response or an exception into an answer that can be compared."""

from __future__ import annotations

import contextlib
import json
import re
import sys
from collections.abc import Iterable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..runtime.frames import raised_through
from .messages import REQUEST, Answer, Sort

LONGEST_BODY = 1 << 20  # bytes of a response that are compared; a stream may never end
_TRY_AGAIN = 503
_SIGNED_SESSION = re.compile(r"\s*(?!csrf|xsrf)[\w.-]*(session|auth|token|jwt)[\w.-]*=[^;]{60}", re.IGNORECASE)
_errors: dict[int | None, Answer] = {}  # by request; a fork serves one job


def note_error(*_: Any, **__: Any) -> None:
    """For a framework's signal that it is turning an exception into a 500."""
    if (error := sys.exception()) is not None:
        _errors[REQUEST.get()] = answer_to(error)


def status_of(code: int) -> str:
    return f"gets {code}"


def answer_of(code: int, body: bytes, headers: Iterable[tuple[str, str]]) -> Answer:
    sort = Sort.SUCCESS if code < 400 else Sort.REFUSAL if code < 500 or code == _TRY_AGAIN else Sort.ERROR
    if sort is Sort.ERROR and REQUEST.get() in _errors:
        return _errors[REQUEST.get()]
    content: Any = body[:LONGEST_BODY].decode(errors="backslashreplace")
    with contextlib.suppress(ValueError, RecursionError):
        content = json.loads(content)
    fields = [(name.lower(), value) for name, value in headers]
    is_a_page = "html" in dict(fields).get("content-type", "") and isinstance(content, str) and "</" in content
    signs_in = any(name == "set-cookie" and _SIGNED_SESSION.match(value) for name, value in fields)
    return Answer(status_of(code), sort, content, dict(fields).get("location", ""), None, is_a_page, signs_in)


def answer_to(error: BaseException) -> Answer:
    """Its message is left out, since that may hold any value."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    own = [site for site in raised_through(error) if not (is_library(site.file) or site.file.startswith("<"))]
    return Answer(f"raises {type(error).__name__}", Sort.ERROR, None, "", own[-1] if own else None)
