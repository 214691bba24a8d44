"""The messages between `client/channel.c` and the server."""

import socket
import struct
from contextlib import suppress
from enum import IntEnum

VARIABLE = "WARPSIM_CUDA"
"""It holds the path of the server's socket."""
DEVICE_ARENA_BYTES, SHARED_ARENA_BYTES = 1 << 44, 1 << 39
TEXT_BYTES = 4096

REQUEST = struct.Struct("80sII128s")
"""A call's name, its runtime's version, whether the null stream is the thread's own, and its arguments."""
NEWS = struct.Struct("4Q")
_ORDER = struct.Struct("5Q")


class News(IntEnum):
    """What a process says on its own channel."""

    HELLO = 0
    NEW_THREAD = 1
    CALLBACK_RETURNED = 2
    TOUCHED_DEVICE = 3


class Order(IntEnum):
    RETURN = 0
    PRINT = 1
    CALL_BACK = 2
    EXIT = 3


def send(channel: socket.socket, order: Order, *values: int, text: bytes = b"") -> None:
    """The program may have ended at any moment, which the server learns when it next reads."""
    with suppress(ConnectionError):
        channel.send(_ORDER.pack(order, *(*values, 0, 0, 0, 0)[:4]) + text)


def send_text(channel: socket.socket, text: str) -> None:
    """It goes into the program's own buffer for standard output."""
    encoded = text.encode()
    for start in range(0, len(encoded), TEXT_BYTES):
        send(channel, Order.PRINT, text=encoded[start : start + TEXT_BYTES])
