"""A broadcast waits while it walks the client table, and a client can leave during that wait."""

import sys

import anyio

FIXED = "--fixed" in sys.argv


class Client:
    def __init__(self, congested=False):
        self.congested = congested
        self.inbox = []

    async def send(self, text):
        if self.congested:
            await anyio.sleep(0.010)
        self.inbox.append(text)


async def broadcast(clients, text):
    for client in list(clients.values()) if FIXED else clients.values():
        await client.send(text)


async def leave(clients, name):
    await anyio.sleep(0.011)
    del clients[name]


async def main():
    clients = {"phone": Client(congested=True), "tablet": Client(), "laptop": Client()}
    async with anyio.create_task_group() as group:
        group.start_soon(broadcast, clients, "update")
        group.start_soon(leave, clients, "tablet")
    assert all(client.inbox == ["update"] for client in clients.values())


anyio.run(main)
