"""The messages between ranks."""

from __future__ import annotations

import io
from multiprocessing.connection import Connection
from typing import Any

from dlconform.adapter import decode, encode


def send(connection: Connection, message: Any) -> None:
    connection.send_bytes(encode(message))


def receive(connection: Connection) -> Any:
    return decode(io.BytesIO(connection.recv_bytes()).read)
