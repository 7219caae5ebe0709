"""Requests through Django's test clients, which REST framework's extend, and the calls of Django's local cache."""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
import sys
from collections.abc import Hashable, Iterator
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.secrets import key_text
from ...runtime.replacing import Patch, replaced
from ...watch.adapters.stores import StoreCall, announce, unwatched
from ..answers import answer_of, note_error, status_of
from ..messages import Answer, Kept, Request
from ..noting import noted
from . import wsgi
from .shared import plain_items, will_call

__tracebackhide__ = True

LOCAL_CACHE = "Django's local cache"
_MOST_CHUNKS = 1000
# Each method of the cache, with the Redis command that touches its key in the same way.
_CACHE_METHODS = {
    "get": "GET", "has_key": "EXISTS", "set": "SET", "add": "SETNX", "incr": "INCRBY", "touch": "EXPIRE",
    "delete": "DEL",
}  # fmt: skip
_FORCED = ("_force_user", "_force_token")  # by REST framework's `force_authenticate`


def _name_of(handler: Any) -> Hashable:
    """Each client has a handler of its own, and two that have the same settings are alike."""
    return id(type(handler)), handler.enforce_csrf_checks, *(id(getattr(handler, name, None)) for name in _FORCED)


@contextlib.contextmanager
def _serving(request: Request, kept: Kept) -> Iterator[Any]:
    """A handler for this request alone. A server would load the user for each request, and not share one."""
    shared = kept[request.needs[0]]
    if shared._middleware_chain is None:
        shared.load_middleware(is_async=request.is_async)
    sys.modules["django.core.signals"].got_request_exception.connect(note_error)
    handler = copy.copy(shared)
    user: Any = getattr(handler, "_force_user", None)
    if getattr(user, "pk", None) is not None and not request.is_async:
        handler._force_user = user = copy.deepcopy(user)
        with contextlib.suppress(sys.modules["django.core.exceptions"].ObjectDoesNotExist, AttributeError):
            user.refresh_from_db()
    will_call(type(handler))
    yield handler


def _answer(response: Any) -> Answer:
    if not response.streaming:
        body = response.content
    else:
        chunks = () if getattr(response, "is_async", False) else response.streaming_content
        body = b"".join(itertools.islice(chunks, _MOST_CHUNKS))
    cookies = [("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()]
    return answer_of(response.status_code, body, [*response.items(), *cookies])


def send(request: Request, kept: Kept) -> Answer:
    with _serving(request, kept) as handler:
        return _answer(handler(wsgi.environ_of(request)))


async def send_async(request: Request, kept: Kept) -> Answer:
    scope = {**copy.deepcopy(request.given), "_body_file": sys.modules["django.test.client"].FakePayload(request.body)}
    with _serving(request, kept) as handler:
        async with sys.modules["asgiref.sync"].ThreadSensitiveContext():  # a thread of its own, as on a server
            return _answer(await handler(scope))


def client_patches(module: Any) -> list[Patch]:
    call, call_async = module.ClientHandler.__call__, module.AsyncClientHandler.__call__

    @functools.wraps(call)
    def calling(handler: Any, environ: dict[str, Any]) -> Any:
        will_call(call)
        with noted(lambda: (wsgi.request_from(environ, send, _name_of(handler)), [copy.copy(handler)])) as seen:
            response = call(handler, environ)
            seen.status = status_of(response.status_code)
            return response

    @functools.wraps(call_async)
    async def calling_async(handler: Any, scope: dict[str, Any]) -> Any:
        def described() -> tuple[Request, list[Any]]:
            body = copy.deepcopy(scope["_body_file"]).read() if "_body_file" in scope else b""
            request = Request(
                send_async, (_name_of(handler),), scope["method"], scope["path"], plain_items(scope), body
            )
            return request, [copy.copy(handler)]

        will_call(call_async)
        with noted(described, is_in_a_task=True) as seen:
            response = await call_async(handler, scope)
            seen.status = status_of(response.status_code)
            return response

    return [
        replaced(module.ClientHandler, "__call__", calling),
        replaced(module.AsyncClientHandler, "__call__", calling_async),
    ]


def cache_patches(module: Any) -> list[Patch]:
    def announcing(name: str, command: str) -> Patch:
        original = getattr(module.LocMemCache, name)

        @functools.wraps(original)
        def method(cache: Any, key: Any, *arguments: Any, **options: Any) -> Any:
            with unwatched():
                words = [command, key if type(key) is str else "?"]
                call = StoreCall(LOCAL_CACHE, cache, f"{command} {key_text(words[1])}", words)
            announce(call)
            will_call(original)
            return original(cache, key, *arguments, **options)

        return replaced(module.LocMemCache, name, method)

    return [announcing(name, command) for name, command in _CACHE_METHODS.items()]
