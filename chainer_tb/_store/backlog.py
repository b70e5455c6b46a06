"""Records that wait for room on the disk."""

from __future__ import annotations

import collections
import heapq
import itertools
from typing import Container, Iterable, Iterator, Optional, Tuple

#: Framed records, and the key of the value that they hold. Numbers and layouts have None.
Chunk = Tuple[Optional[str], bytes]

_HEAVY_BYTES = 4 << 10
_BATCH_BYTES = 64 << 10


class Backlog:
    """Keeps *heavy* values apart, so that a picture that does not fit lets the curves pass.

    Once a key has a heavy value waiting, its later values wait behind that one.

    Attributes:
        size: The bytes that wait.
    """

    def __init__(self) -> None:
        self.size = 0
        self._order = itertools.count()
        self._light: collections.deque[tuple[int, Chunk]] = collections.deque()
        self._heavy: list[tuple[int, Chunk]] = []
        self._heavy_keys: set[str] = set()

    def add(self, chunks: Iterable[Chunk]) -> None:
        for key, data in chunks:
            if key is not None and len(data) > _HEAVY_BYTES:
                self._heavy_keys.add(key)
            queue = self._heavy if key in self._heavy_keys else self._light
            queue.append((next(self._order), (key, data)))
            self.size += len(data)

    def has_light(self) -> bool:
        return bool(self._light)

    def has_heavy(self) -> bool:
        return bool(self._heavy)

    def owners(self) -> list[str | None]:
        """The key of each chunk."""
        return [key for _, (key, _) in (*self._light, *self._heavy)]

    def in_order(self) -> Iterator[bytes]:
        return (data for _, (_, data) in heapq.merge(self._light, self._heavy))

    def next_light(self) -> list[bytes]:
        """The first few light chunks. A retry costs the same however many wait."""
        batch, size = [], 0
        for _, (_, data) in itertools.islice(self._light, 64):
            batch.append(data)
            size += len(data)
            if size > _BATCH_BYTES:
                break
        return batch

    def remove_light(self, count: int) -> None:
        for _ in range(count):
            self.size -= len(self._light.popleft()[1][1])

    def take_heavy(self, but: Container[str] = ()) -> list[Chunk]:
        """Removes all heavy chunks. Returns those whose key is not in `but`."""
        heavy, self._heavy, self._heavy_keys = [chunk for _, chunk in self._heavy], [], set()
        self.size -= sum(len(data) for _, data in heavy)
        return [(key, data) for key, data in heavy if key not in but]

    def clear(self) -> None:
        self.take_heavy()
        self.remove_light(len(self._light))
