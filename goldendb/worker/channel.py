"""Messages between a worker and its parent. Large arrays go straight from memory to memory, beside the pickle."""

import os
import pickle
import struct
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from goldendb.model.chunks import LARGE_BYTES

_SIZES = b"\0"  # begins the list of the arrays' sizes, and no pickle
_STEP_BYTES = 1 << 30  # some systems refuse more in one call


class Message(NamedTuple):
    pickled: bytes
    arrays: list[memoryview]

    @staticmethod
    def of(value: object) -> "Message":
        arrays = []

        def is_inside(buffer: pickle.PickleBuffer) -> bool:
            if (raw := buffer.raw()).nbytes >= LARGE_BYTES:
                arrays.append(raw)
            return raw.nbytes < LARGE_BYTES

        return Message(pickle.dumps(value, pickle.HIGHEST_PROTOCOL, buffer_callback=is_inside), arrays)

    @property
    def size(self) -> int:
        return len(self.pickled) + sum(map(len, self.arrays))


def send(connection: "Connection[Any, Any]", message: Message) -> None:
    if message.arrays:
        connection.send_bytes(_SIZES + b"".join(struct.pack("Q", len(array)) for array in message.arrays))
    for rest in message.arrays:
        while rest:
            rest = rest[os.write(connection.fileno(), rest[:_STEP_BYTES]) :]
    connection.send_bytes(message.pickled)


def receive(connection: "Connection[Any, Any]") -> Any:
    """Raises `EOFError` if the other side has gone."""
    if not (first := connection.recv_bytes()).startswith(_SIZES):
        return pickle.loads(first)
    arrays = [np.empty(size, np.uint8) for (size,) in struct.iter_unpack("Q", first[len(_SIZES) :])]
    for rest in (array.data for array in arrays):
        while rest:
            if not (count := os.readv(connection.fileno(), [rest[:_STEP_BYTES]])):
                raise EOFError
            rest = rest[count:]
    return pickle.loads(connection.recv_bytes(), buffers=arrays)
