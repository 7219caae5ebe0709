"""A Mock or MagicMock that is handed to an executor runs as on stock Python, and records only the program's own
call."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import MagicMock, Mock, call

import asyncgraph


def main(kind):
    send = kind()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(send, "hello").result()
    return send.mock_calls


for kind in (Mock, MagicMock):  # today: a TypeError for the first, and 19 calls for the second
    assert main(kind) == [call("hello")]
    calls = asyncgraph.run(main, kind)
    assert calls == [call("hello")], f"{len(calls)} calls were recorded, such as {calls[0]}"
