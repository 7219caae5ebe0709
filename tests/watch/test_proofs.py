"""Caution costs no proof: two threads that make everyday calls, each on its own data, have no race to reverse."""

import asyncio
import base64
import copy
import csv
import dataclasses
import datetime
import decimal
import hashlib
import hmac
import io
import json
import pickle
import re
import socket
import urllib.parse
import uuid

import pytest
from helpers import in_threads, reruns_of


@dataclasses.dataclass
class Order:
    items: list


CALLS = {
    "json.dumps": lambda: json.dumps({"a": [1]}),
    "json.dumps with options": lambda: json.dumps({"a": [1]}, ensure_ascii=False, separators=(",", ":"), default=str),
    "json.loads": lambda: json.loads('{"a": [1.5]}', parse_float=decimal.Decimal),
    "pickle": lambda: pickle.loads(pickle.dumps({"a": [1]})),
    "deepcopy": lambda: copy.deepcopy(Order([1])),
    "asdict": lambda: dataclasses.asdict(Order([1])),
    "hmac": lambda: hmac.new(b"key", b"text", hashlib.sha256).hexdigest(),
    "base64": lambda: base64.b64decode(base64.b64encode(b"text")),
    "re": lambda: re.sub("a+", str, "banana"),
    "csv": lambda: csv.writer(io.StringIO()).writerow([1, 2]),
    "uuid": lambda: str(uuid.uuid4()),
    "datetime": lambda: datetime.datetime.now(datetime.UTC).isoformat(),
    "urlencode": lambda: urllib.parse.parse_qs(urllib.parse.urlencode({"a": "b"})),
    "sorted": lambda: sorted(["b", "A"], key=str.lower),
}


@pytest.mark.parametrize("name", CALLS)
def test_two_threads_that_make_it_share_nothing(name):
    CALLS[name]()  # what it sets up on first use is shared
    reruns = reruns_of(lambda: in_threads(CALLS[name], CALLS[name]), most=10)
    assert (list(reruns.first.analysis.leads), reruns.evidence.doubts) == ([], [])


def test_gather_orders_its_children_whichever_ends_last():
    async def main():
        return await asyncio.gather(*(asyncio.sleep(seconds) for seconds in (0.3, 0.1, 0.2)))

    assert not reruns_of(main).first.analysis.leads


def test_a_connection_is_not_in_a_race_with_its_own_start():
    async def main():
        ours, theirs = socket.socketpair()
        with theirs:
            reader, writer = await asyncio.open_connection(sock=ours)
            theirs.send(b"hello\n")
            await asyncio.sleep(0.1)
            line = await reader.readline()
            writer.close()
            await writer.wait_closed()
        return line

    assert not [lead for lead in reruns_of(main).first.analysis.leads if "Transport" in lead.state]
