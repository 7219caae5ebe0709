"""A member of a `str` enum is sent as its value, so it names the same key as that text."""

import enum
import os
import threading

import redis

import asyncgraph as ag

Key = enum.Enum("Key", {"BUSY": "busy"}, type=str)
one, two = (redis.Redis.from_url(os.environ["REDIS_URL"]) for _ in range(2))
one.ping(), two.ping()


def main():
    seen = []

    def change():
        one.set(Key.BUSY, 1)
        one.delete(Key.BUSY)

    def look():
        seen.append(two.get("busy"))

    threads = [threading.Thread(target=look), threading.Thread(target=change)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    return seen


result = ag.explore(main, max_seconds=30)
assert result.verdict == "unstable", result.verdict
