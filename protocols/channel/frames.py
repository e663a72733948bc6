"""The bytes on the wire, inside TLS.

A frame is a header (version, type, name length, payload length, acknowledgement), then an ASCII
name, then the payload. The acknowledgement counts the numbered frames that its sender has received.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple, TypeVar

import msgspec

from protocols.errors import ProtocolError

VERSION = 1
MAX_FRAME = 4 * 2**20
MAX_CONTROL = 2048

_HEADER = struct.Struct(">BBBIQ")

Record = TypeVar("Record")


class Type(IntEnum):
    JOIN = 1  # the first frame each way on a connection
    BEAT = 2  # a sign of life, and an acknowledgement
    # The rest are numbered in the order written, and written again if the connection loses them.
    DATA = 3
    READ = 4  # the oldest message of this name was read, so its room is free
    CLOSE = 5
    FAIL = 6  # the payload is the cause


class Frame(NamedTuple):
    type: Type
    name: str = ""
    payload: bytes = b""


class VersionError(ProtocolError):
    """The other end frames its messages in another way."""


def header(frame: Frame, acknowledged: int) -> bytes:
    """All that goes before the payload."""
    name = frame.name.encode("ascii")
    return _HEADER.pack(VERSION, frame.type, len(name), len(frame.payload), acknowledged) + name


class Parser:
    """Cuts a stream into frames. A bad header is refused before its payload is awaited."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[Frame, int]]:
        """Each frame that `data` completes, with its acknowledgement."""
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _HEADER.size:
            version, number, name_size, size, acknowledged = _HEADER.unpack_from(buffer)
            frame_type = _checked_type(version, number, size)
            start = _HEADER.size + name_size
            if len(buffer) < start + size:
                return
            name = buffer[_HEADER.size : start].decode("ascii", "replace")
            payload = bytes(memoryview(buffer)[start : start + size])
            del buffer[: start + size]
            yield Frame(frame_type, name, payload), acknowledged


def _checked_type(version: int, number: int, size: int) -> Type:
    if version != VERSION:
        raise VersionError(
            f"The partner speaks version {version} of the link, and this side version {VERSION}. "
            "Install the same release of vfl-toolkit on both sides."
        )
    try:
        frame_type = Type(number)
    except ValueError:
        raise ProtocolError(f"The partner sent a frame of unknown type {number}.") from None
    limit = MAX_FRAME if frame_type is Type.DATA else MAX_CONTROL
    if size > limit:
        raise ProtocolError(f"The partner sent a frame of {size:,} bytes; the limit is {limit:,}.")
    return frame_type


def decode(data: bytes, record_type: type[Record], name: str) -> Record:
    """A partner's MessagePack record, checked against its declared type."""
    try:
        return msgspec.msgpack.decode(data, type=record_type)
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise ProtocolError(
            f"The partner's {name!r} message is damaged: {printable(str(error))}."
        ) from None


def printable(text: str, limit: int = 400) -> str:
    """A partner's text as one short line, with nothing in it that a terminal would act on."""
    shown = "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text[:limit])
    return shown + "..." * (len(text) > limit)
