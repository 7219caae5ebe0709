"""The test clients, a file for each protocol. Each file's patches tell `noting.py` of a request's start and end."""

from __future__ import annotations

import contextlib

from ...runtime.replacing import SharedPatches, when_imported
from . import asgi, for_django, wsgi

# Each client's module, with the function that gives its patches.
_CLIENTS = {
    "django.test.client": for_django.client_patches,
    "django.core.cache.backends.locmem": for_django.cache_patches,
    "werkzeug.test": wsgi.for_werkzeug,
    "webob.request": wsgi.for_webob,
    "starlette.testclient": asgi.for_starlette,
    **dict.fromkeys(["httpx", "httpx2"], lambda httpx: [*asgi.for_httpx(httpx), *wsgi.for_httpx(httpx)]),
}


def _install(stack: contextlib.ExitStack) -> None:
    for module, patches in _CLIENTS.items():
        stack.enter_context(when_imported(module, patches))


installed = SharedPatches(_install)
