"""The framing of an event file: length, checksum, payload, checksum."""

from __future__ import annotations

import functools
import struct
from typing import Any, Sequence

from crc32c import crc32c

#: Bytes that a record adds to its payload.
OVERHEAD = 16
HEAD_SIZE = 12
_pack_checksum = struct.Struct("<I").pack


def masked(crc: Any) -> Any:
    """A CRC, or an array of them, as a record stores it."""
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def checksum(data: bytes) -> bytes:
    crc = crc32c(data)  # `masked` is spelled out, since this runs for every record.
    return _pack_checksum(((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


@functools.lru_cache(maxsize=1024)
def _head(length: int) -> bytes:
    packed = length.to_bytes(8, "little")
    return packed + checksum(packed)


def length_in(head: bytes) -> int | None:
    """The length of the payload that follows `head`. None if `head` is damaged."""
    length = int.from_bytes(head[:8], "little")
    return length if head == _head(length) else None


def frame(payloads: Sequence[bytes]) -> bytes:
    """The records that hold `payloads`."""
    if len(payloads) == 1:
        return _head(len(payloads[0])) + payloads[0] + checksum(payloads[0])
    parts: list[bytes] = []
    for payload in payloads:
        parts += (_head(len(payload)), payload, checksum(payload))
    return b"".join(parts)
