"""The framing of an event file: length, checksum, payload, checksum."""

from __future__ import annotations

import functools
import struct
from pathlib import Path
from typing import Any, Iterable, Iterator

from crc32c import crc32c

#: Bytes that a record adds to its payload.
OVERHEAD = 16
HEAD_SIZE = 12
_pack_checksum = struct.Struct("<I").pack


def masked(crc: Any) -> Any:
    """A CRC, or an array of them, as a record stores it."""
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def _checksum(data: bytes) -> bytes:
    return _pack_checksum(masked(crc32c(data)))


@functools.lru_cache(maxsize=1024)
def _head(length: int) -> bytes:
    packed = length.to_bytes(8, "little")
    return packed + _checksum(packed)


def length_in(head: bytes) -> int | None:
    """The length of the payload that follows `head`. None if `head` is damaged."""
    length = int.from_bytes(head[:8], "little")
    return length if head == _head(length) else None


def frame(payloads: Iterable[bytes]) -> bytes:
    """The records that hold `payloads`."""
    parts: list[bytes] = []
    for payload in payloads:
        parts += (_head(len(payload)), payload, _checksum(payload))
    return b"".join(parts)


def read(path: Path, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """Yields the payloads between two offsets, up to the first torn or damaged record."""
    if not path.exists():
        return
    size = path.stat().st_size
    left = (size if end is None else min(size, end)) - start
    with path.open("rb") as file:
        file.seek(start)
        while left >= OVERHEAD:
            length = length_in(file.read(HEAD_SIZE))
            if length is None or length + OVERHEAD > left:
                return
            payload = file.read(length)
            if file.read(4) != _checksum(payload):
                return
            left -= length + OVERHEAD
            yield payload


def is_torn(path: Path, offset: int) -> bool:
    """Whether all that follows `offset` is one unfinished record, as a crash leaves it."""
    left = path.stat().st_size - offset
    with path.open("rb") as file:
        file.seek(offset)
        length = length_in(file.read(HEAD_SIZE))
    return left < OVERHEAD or (length is not None and length + OVERHEAD > left)
