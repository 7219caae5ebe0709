"""httpx, with its default timeouts, fetches pages from a loopback server that runs in a thread."""

import asyncio
import http.server
import threading

import httpx


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.path.encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


async def main():
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            url = "http://127.0.0.1:%d" % server.server_address[1]
            async with httpx.AsyncClient(base_url=url, trust_env=False) as client:
                replies = await asyncio.gather(client.get("/a"), client.get("/b"))
        finally:
            await asyncio.to_thread(server.shutdown)
            thread.join()
    assert [reply.text for reply in replies] == ["/a", "/b"]


asyncio.run(main())
