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


def unmasked(stored: Any) -> Any:
    """The CRCs that an array of uint32 stands for."""
    turned = stored - 0xA282EAD8
    return (turned >> 17) | (turned << 15)


def checksum(data: bytes) -> bytes:
    return _pack_checksum(masked(crc32c(data)))


@functools.lru_cache(maxsize=1024)
def _head(length: int) -> bytes:
    packed = length.to_bytes(8, "little")
    return packed + checksum(packed)


def length_in(head: bytes) -> int | None:
    """The length of the payload that follows `head`. None if `head` is damaged."""
    length = int.from_bytes(head[:8], "little")
    return length if head == _head(length) else None


def frame_one(payload: bytes) -> bytes:
    """The record that holds `payload`. `checksum` is spelled out, since every write comes here."""
    crc = crc32c(payload)
    tail = _pack_checksum(((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
    return b"".join((_head(len(payload)), payload, tail))


def frame(payloads: Sequence[bytes]) -> bytes:
    """The records that hold `payloads`."""
    return frame_one(payloads[0]) if len(payloads) == 1 else b"".join(map(frame_one, payloads))
