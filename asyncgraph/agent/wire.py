"""The messages between asyncgraph and its agent: JSON objects, which every version of Python reads alike."""

import array
import json
import socket
from multiprocessing.connection import Connection
from typing import Any, Dict, List

Message = Dict[str, Any]

IMPOSED_SEED = 0x61670000  # plus the data seed: the graph seed of a random op that the script gave none


def send(connection: Connection, kind: str, **fields: Any) -> None:
    connection.send_bytes(json.dumps(dict(fields, kind=kind)).encode())


def receive(connection: Connection) -> Message:
    message: Message = json.loads(connection.recv_bytes().decode())
    return message


# multiprocessing's own pair will not do: its handshake differs between versions of Python.
def send_descriptors(connection: Connection, descriptors: List[int]) -> None:
    with socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as carrier:
        carrier.sendmsg([b"!"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))])


def receive_descriptors(connection: Connection, count: int) -> List[int]:
    descriptors = array.array("i")
    with socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as carrier:
        for _, _, data in carrier.recvmsg(1, socket.CMSG_SPACE(count * descriptors.itemsize))[1]:
            descriptors.frombytes(data)
    return descriptors.tolist()


def imposed_seed(data_seed: int) -> int:
    return (IMPOSED_SEED + data_seed) % (2**31 - 1)
