"""Reads the records of one event file."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator

from .._tfevents.records import HEAD_SIZE, OVERHEAD, checksum, length_in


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
            if file.read(4) != checksum(payload):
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
