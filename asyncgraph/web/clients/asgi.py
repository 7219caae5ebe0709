"""Requests to an ASGI application, through Starlette's client and so FastAPI's, or through httpx."""

from __future__ import annotations

import asyncio
import copy
import functools
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...runtime.current import program_place
from ...runtime.replacing import Patch, replaced
from ..answers import LONGEST_BODY, answer_of, status_of
from ..messages import NO_ANSWER, Answer, Kept, Request
from ..noting import Caller, noted
from .shared import around_its_app, plain_items, will_call

__tracebackhide__ = True


async def send(request: Request, kept: Kept) -> Answer:
    application, state = (kept[each] for each in request.needs)
    started: dict[str, Any] = {}
    unread, body, has_ended = [request.body], bytearray(), asyncio.Event()

    async def receive() -> dict[str, Any]:
        if unread:
            return {"type": "http.request", "body": unread.pop()}
        await has_ended.wait()
        return {"type": "http.disconnect"}

    async def respond(message: dict[str, Any]) -> None:
        if message["type"] == "http.response.start":
            started.update(message)
        elif message["type"] == "http.response.body":
            body.extend(message.get("body", b""))
            if not message.get("more_body") or len(body) > LONGEST_BODY:
                has_ended.set()

    will_call(application)
    await application({**copy.deepcopy(request.given), "state": dict(state)}, receive, respond)
    if not started:
        return NO_ANSWER
    headers = [(str(name, "latin-1"), str(value, "latin-1")) for name, value in started.get("headers", ())]
    return answer_of(started["status"], bytes(body), headers)


def _noting(caller: Caller, application: Any) -> Any:
    async def call(scope: dict[str, Any], receive: Any, respond: Any) -> Any:
        def described() -> tuple[Request, list[Any]]:
            needs = id(application), ("state", id(application))
            request = Request(send, needs, scope["method"], scope["path"], plain_items(scope))
            return request, [application, dict(scope.get("state", {}))]

        async def receiving() -> Any:
            message = await receive()
            seen.body += message.get("body", b"")
            return message

        async def responding(message: Any) -> None:
            if message["type"] == "http.response.start":
                seen.status = status_of(message["status"])
            await respond(message)

        will_call(application, receive, respond)
        if scope["type"] != "http":
            return await application(scope, receive, respond)
        with noted(described, is_in_a_task=True, caller=caller) as seen:
            return await application(scope, receiving, responding)

    return call


def for_starlette(module: Any) -> list[Patch]:
    handle = module._TestClientTransport.handle_request

    @functools.wraps(handle)
    def handle_request(transport: Any, request: Any) -> Any:
        will_call(handle)
        return handle(around_its_app(transport, functools.partial(_noting, program_place())), request)

    return [replaced(module._TestClientTransport, "handle_request", handle_request)]


def for_httpx(httpx: Any) -> list[Patch]:
    handle = httpx.ASGITransport.handle_async_request

    @functools.wraps(handle)
    async def handle_async_request(transport: Any, request: Any) -> Any:
        will_call(handle)
        return await handle(around_its_app(transport, functools.partial(_noting, None)), request)

    return [replaced(httpx.ASGITransport, "handle_async_request", handle_async_request)]
