"""Two requests can both see an expired login and both spend the single-use refresh token."""

import asyncio
import contextlib
import sys

import httpx

FIXED = "--fixed" in sys.argv
spent = set()


class Api(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.buffer = transport, b""

    def data_received(self, data):
        self.buffer += data
        if self.buffer.endswith(b"\r\n\r\n"):
            path, self.buffer = self.buffer.split()[1], b""
            reused = path.startswith(b"/renew/") and path in spent
            spent.add(path)
            status = b"400 Bad Request" if reused else b"200 OK"
            self.transport.write(b"HTTP/1.1 " + status + b"\r\nContent-Length: 0\r\n\r\n")


async def main():
    server = await asyncio.get_running_loop().create_server(Api, "127.0.0.1", 0)
    url = "http://127.0.0.1:%d" % server.sockets[0].getsockname()[1]
    login = {"expired": True, "serial": 1}
    guard = asyncio.Lock() if FIXED else contextlib.nullcontext()
    statuses = []

    async def ensure_login(http):
        async with guard:
            if login["expired"]:
                reply = await http.get("/renew/%d" % login["serial"])
                statuses.append(reply.status_code)
                login.update(expired=False, serial=login["serial"] + 1)

    async def command(http):
        await http.get("/public/rooms")
        await http.get("/public/modes")
        await ensure_login(http)

    async with server, httpx.AsyncClient(base_url=url, trust_env=False, timeout=None) as http:
        await asyncio.gather(ensure_login(http), command(http))
    assert statuses == [200], statuses


asyncio.run(main())
