"""Requests to a WSGI application, through Werkzeug's client and so Flask's, through WebTest, or through httpx."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import io
import sys
from collections.abc import Callable, Hashable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...runtime.replacing import Patch, replaced
from ..answers import LONGEST_BODY, answer_of, note_error, status_of
from ..messages import Answer, Kept, Request
from ..noting import noted
from .shared import around_its_app, plain_items, will_call

__tracebackhide__ = True


def request_from(environ: dict[str, Any], send: Callable[[Request, Kept], Any], application: Hashable) -> Request:
    """The body is read from a copy of its stream, which a large upload does not have."""
    body = copy.deepcopy(environ["wsgi.input"]).read() if environ.get("CONTENT_LENGTH") not in (None, "", "0") else b""
    path = environ.get("PATH_INFO", "")
    return Request(send, (application,), environ["REQUEST_METHOD"], path, plain_items(environ), body)


def environ_of(request: Request) -> dict[str, Any]:
    return {**request.given, "wsgi.input": io.BytesIO(request.body), "wsgi.errors": sys.stderr}


def send(request: Request, kept: Kept) -> Answer:
    started: list[Any] = []
    body = bytearray()

    def start_response(status: str, headers: list[tuple[str, str]], error: Any = None) -> Any:
        started[:] = int(status[:3]), headers
        return body.extend

    if "flask" in sys.modules:
        sys.modules["flask"].got_request_exception.connect(note_error)
    will_call(application := kept[request.needs[0]])
    chunks = application(environ_of(request), start_response)
    with contextlib.closing(chunks) if hasattr(chunks, "close") else contextlib.nullcontext():
        for chunk in chunks:
            body += chunk
            if len(body) > LONGEST_BODY:
                break
    return answer_of(started[0], bytes(body), started[1])


def _noting(called: Any, application: Any = None) -> Any:
    """`application` is what `called` stands for, if that only checks it."""
    application = called if application is None else application

    def call(environ: dict[str, Any], start_response: Any) -> Any:
        def starting(status: str, *rest: Any, **options: Any) -> Any:
            seen.status = status_of(int(status[:3])) if status[:3].isdecimal() else None
            return start_response(status, *rest, **options)

        will_call(called, start_response)
        with noted(lambda: (request_from(environ, send, id(application)), [application])) as seen:
            return called(environ, starting)

    return call


def for_werkzeug(module: Any) -> list[Patch]:
    run = module.run_wsgi_app

    @functools.wraps(run)
    def run_wsgi_app(app: Any, *arguments: Any, **options: Any) -> Any:
        will_call(run)
        return run(_noting(app), *arguments, **options)

    return [replaced(module, "run_wsgi_app", run_wsgi_app)]


def for_webob(module: Any) -> list[Patch]:
    call = module.BaseRequest.call_application

    @functools.wraps(call)
    def call_application(request: Any, application: Any, *arguments: Any, **options: Any) -> Any:
        is_linted = getattr(application, "__module__", "") == "webtest.lint"
        inner = inspect.getclosurevars(application).nonlocals.get("application") if is_linted else None
        will_call(call)
        return call(request, _noting(application, inner), *arguments, **options)

    return [replaced(module.BaseRequest, "call_application", call_application)]


def for_httpx(httpx: Any) -> list[Patch]:
    handle = httpx.WSGITransport.handle_request

    @functools.wraps(handle)
    def handle_request(transport: Any, request: Any) -> Any:
        will_call(handle)
        return handle(around_its_app(transport, _noting), request)

    return [replaced(httpx.WSGITransport, "handle_request", handle_request)]
