"""The messages between asyncgraph and its agent: JSON objects, which every version of Python reads alike."""

import json
from multiprocessing.connection import Connection
from typing import Any, Dict

Message = Dict[str, Any]

IMPOSED_SEED = 0x61670000  # plus the data seed: the graph seed of a random op that the script gave none


def send(connection: Connection, kind: str, **fields: Any) -> None:
    connection.send_bytes(json.dumps(dict(fields, kind=kind)).encode())


def receive(connection: Connection) -> Message:
    message: Message = json.loads(connection.recv_bytes().decode())
    return message


def imposed_seed(data_seed: int) -> int:
    return (IMPOSED_SEED + data_seed) % (2**31 - 1)
