"""An event file as blocks of checked records, so that its size does not matter to memory."""

from __future__ import annotations

from pathlib import Path
from typing import Callable, Iterator, NamedTuple

import numpy as np
from crc32c import crc32c

from .._tfevents import records
from .._tfevents.records import HEAD_SIZE, OVERHEAD
from .._values.base import Array

_BLOCK_BYTES = 1 << 21


class Block(NamedTuple):
    payloads: list[bytes]
    #: Where the record of each begins in the file.
    offsets: Array


def read_blocks(path: Path, on_damage: Callable[[int, bool], None]) -> Iterator[Block]:
    """Reads what the file held when it was opened. An unfinished last record is ordinary.

    `on_damage` gets the offset of a bad record, and whether the rest of the file is lost with it.
    """
    with path.open("rb") as file:
        size, offset, wanted = file.seek(0, 2), 0, OVERHEAD
        while offset + wanted <= size:
            file.seek(offset)
            data = file.read(min(max(wanted, _BLOCK_BYTES), size - offset))
            if len(data) < wanted:
                return  # A resume has cut the file meanwhile.
            payloads, bounds, next_size = _split(data)
            is_sound = _are_sound(data, payloads, bounds[1:])
            offsets = offset + bounds[:-1]
            offset += int(bounds[-1])
            del data
            if not is_sound.all():
                on_damage(int(offsets[~is_sound][0]), False)
                payloads = [payloads[number] for number in np.flatnonzero(is_sound)]
            yield Block(payloads, offsets[is_sound])
            if next_size is None:
                on_damage(offset, True)
                return
            wanted = next_size


def _split(data: bytes) -> tuple[list[bytes], Array, int | None]:
    """The payloads, the bounds of their records, and the next one's size unless it is damaged."""
    payloads, bounds = [], [0]
    sizes: dict[bytes, int] = {}
    start, end = 0, len(data)
    while True:
        head = data[start : start + HEAD_SIZE]
        size = sizes.get(head)
        if size is None:
            length = records.length_in(head) if len(head) == HEAD_SIZE else 0
            if length is None:
                break
            size = sizes[head] = length + OVERHEAD
        stop = start + size
        if stop > end:
            break
        payloads.append(data[start + HEAD_SIZE : stop - 4])
        bounds.append(stop)
        start = stop
    return payloads, np.array(bounds, np.int64), size


def _are_sound(data: bytes, payloads: list[bytes], ends: Array) -> Array:
    stored = np.frombuffer(data, np.uint8)[ends[:, None] - [4, 3, 2, 1]].view("<u4").ravel()
    found = np.fromiter(map(crc32c, payloads), np.int64, len(payloads))
    return np.asarray(records.masked(found) == stored)
