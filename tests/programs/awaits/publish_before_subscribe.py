"""A publisher sleeps a little and assumes that the subscription has gone through by then."""

import asyncio
import sys

FIXED = "--fixed" in sys.argv


class Topic:
    def __init__(self):
        self.inboxes = []
        self.has_subscriber = asyncio.Event()

    async def subscribe(self):
        await asyncio.sleep(0)  # stands in for the trip to the peer
        inbox = []
        self.inboxes.append(inbox)
        self.has_subscriber.set()
        return inbox

    def publish(self, text):
        for inbox in self.inboxes:
            inbox.append(text)


async def main():
    topic = Topic()
    subscription = asyncio.create_task(topic.subscribe())
    if FIXED:
        await topic.has_subscriber.wait()
    else:
        await asyncio.sleep(0.05)
    topic.publish("hello")
    inbox = await subscription
    assert inbox == ["hello"], inbox


asyncio.run(main())
