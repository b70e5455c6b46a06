"""An event file as blocks of checked records, so that its size does not matter to memory."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Callable, Iterator, NamedTuple

import numpy as np
from crc32c import crc32c

from ..._record.tfevents import records
from ..._record.tfevents.records import HEAD_SIZE, OVERHEAD
from ..._record.values.base import Array

#: Small enough to stay in the processor's cache.
_BLOCK_BYTES = 1 << 19
#: Records with a shorter payload are found with NumPy, and the others one by one.
_SHORT = 4096
#: Up to this many records are quicker to check one by one.
_FEW = 50


class Block(NamedTuple):
    data: bytes
    #: Where each payload begins in `data`, and its length.
    starts: Array
    lengths: Array
    #: Where `data` begins in the file, and where the next block does.
    offset: int = 0
    end: int = 0

    def payload(self, number: int) -> bytes:
        start = self.starts[number]
        return self.data[start : start + self.lengths[number]]

    def rows(self, numbers: Array) -> Array:
        """Payloads of one length, as the rows of an array of bytes."""
        length = self.lengths[numbers[0]]
        rows: Array = _at_each_byte(self.data, f"V{length}")[self.starts[numbers]]
        return rows.view(np.uint8).reshape(-1, length)


def read_blocks(
    path: Path, on_damage: Callable[[int, bool], None], offset: int = 0
) -> Iterator[Block]:
    """Reads what the file held when it was opened. An unfinished last record is ordinary.

    `on_damage` gets the offset of a bad record, and whether the rest of the file is lost with it.
    """
    with path.open("rb", buffering=0) as file:
        size, wanted = file.seek(0, 2), OVERHEAD
        while offset + wanted <= size:
            file.seek(offset)
            data = file.read(min(max(wanted, _BLOCK_BYTES), size - offset))
            if len(data) < wanted:
                return  # A resume has cut the file meanwhile.
            bounds, next_size = _split(data)
            starts, ends = bounds[:-1] + HEAD_SIZE, bounds[1:] - 4
            is_sound = _are_sound(data, starts, ends)
            if not is_sound.all():
                on_damage(offset + int(bounds[:-1][~is_sound][0]), False)
                starts, ends = starts[is_sound], ends[is_sound]
            yield Block(data, starts, ends - starts, offset, offset + int(bounds[-1]))
            offset += int(bounds[-1])
            if next_size is None:
                on_damage(offset, True)
                return
            wanted = next_size


def _split(data: bytes) -> tuple[Array, int | None]:
    """The bounds of the whole records, and the next one's size unless its head is damaged."""
    starts, ends = _short_records(data if len(data) <= _BLOCK_BYTES else b"")
    # A payload may hold what looks like a record. Only those that follow each other count.
    if len(starts) and (starts[0], ends[-1]) == (0, len(data)) and (ends[:-1] == starts[1:]).all():
        return np.concatenate((starts[:1], ends)), OVERHEAD
    last_ones = np.flatnonzero(ends != np.append(starts[1:], -1))
    bounds, at = [np.zeros(1, np.int64)], 0
    while True:
        first = starts.searchsorted(at)
        if first < len(starts) and starts[first] == at:
            bounds.append(ends[first : last_ones[last_ones.searchsorted(first)] + 1])
        else:
            head = data[at : at + HEAD_SIZE]
            length = records.length_in(head) if len(head) == HEAD_SIZE else 0
            if length is None or at + length + OVERHEAD > len(data):
                return np.concatenate(bounds), None if length is None else length + OVERHEAD
            bounds.append(np.array([at + length + OVERHEAD]))
        at = int(bounds[-1][-1])


def _short_records(data: bytes) -> tuple[Array, Array]:
    """The start and the end of everything in `data` that has the head of a short record."""
    if len(data) < OVERHEAD:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    # A head is a length of eight bytes, of which the last six are then zero, and its checksum.
    each = np.frombuffer(data, np.uint8)
    pairs = each[: 8 - OVERHEAD] | each[1 : 9 - OVERHEAD]
    last_six = pairs[2:-4] | pairs[4:-2]
    last_six |= pairs[6:]
    starts = np.flatnonzero((last_six == 0) & (pairs[:-6] != 0))
    lengths = _at_each_byte(data, "<u2")[starts]
    expected = _head_checksums().take(lengths, mode="clip")
    ends = starts + lengths + OVERHEAD
    is_head = (lengths < _SHORT) & (_at_each_byte(data, "<u4")[starts + 8] == expected)
    is_whole = is_head & (ends <= len(data))
    return starts[is_whole], ends[is_whole]


@functools.lru_cache(maxsize=None)
def _head_checksums() -> Array:
    heads = (length.to_bytes(8, "little") for length in range(_SHORT))
    return np.frombuffer(b"".join(map(records.checksum, heads)), "<u4")


def _are_sound(data: bytes, starts: Array, ends: Array) -> Array:
    stored = _at_each_byte(data, "<u4")[ends]
    if len(starts) > _FEW and _are_all_sound(data, starts, ends, stored):
        return np.ones(len(starts), bool)
    view = memoryview(data)
    found = [crc32c(view[start:end]) for start, end in zip(starts.tolist(), ends.tolist())]
    return np.asarray(records.masked(np.array(found, np.int64)) == stored)


def _are_all_sound(data: bytes, starts: Array, ends: Array, stored: Array) -> bool:
    """Checks a block's records with one call, which is several times quicker than one for each.

    A CRC's register starts as all ones. That is the same as starting from zero and inverting the
    first four bytes. Feeding the register its own value, the inverted CRC, brings it back to zero.
    So if we blank the heads and do both to each record, sound records leave the register at zero.
    """
    copy = bytearray(memoryview(data)[: ends[-1] + 4])
    _at_each_byte(copy, f"V{HEAD_SIZE}")[starts - HEAD_SIZE] = bytes(HEAD_SIZE)
    words = _at_each_byte(copy, "<u4")
    words[ends] = ~records.unmasked(stored)
    words[starts] = ~words[starts]
    zero = 0xFFFFFFFF  # The library takes and gives the register inverted.
    return bool(crc32c(copy, zero) == zero)


def _at_each_byte(data: bytes | bytearray, kind: str) -> Array:
    """A view whose item `i` is the value of that kind which begins at byte `i`."""
    return np.ndarray(len(data) - np.dtype(kind).itemsize + 1, kind, data, strides=(1,))
