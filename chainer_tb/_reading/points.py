"""The scalars of one run as it now stands, from its event files or its log."""

from __future__ import annotations

import functools
import itertools
from pathlib import Path
from typing import Iterable, Iterator, NamedTuple

import numpy as np

from .._selection import Selection
from .._store.folder import RunFolder
from .._values.base import Array
from .._warnings import WarnOnce
from .blocks import Block, read_blocks
from .scalars import POINT, Scalars

#: Leaves room for any file between the places of two.
_FILE_SPAN = 1 << 44


class Points(NamedTuple):
    #: Those that have points, sorted.
    tags: list[str]
    #: Of type POINT, by tag and then as written. Their tags are places in `tags`.
    rows: Array
    #: Also those that were not selected.
    all_tags: list[str]

    def curves(self) -> Iterator[tuple[str, Array]]:
        starts = np.searchsorted(self.rows["tag"], range(1, len(self.tags)))
        return zip(self.tags, np.split(self.rows, starts))


def of_files(
    paths: Iterable[Path], selection: Selection, warn: WarnOnce, most_blocks: int | None = None
) -> Points:
    """Reads the files of one folder, or only the first `most_blocks` of each."""
    gathered = _Gathered(selection)
    scalars = gathered.scalars
    for number, path in enumerate(paths):
        purges, on_damage = len(scalars.purges), functools.partial(_warn_of_damage, warn, path)
        try:
            for block in itertools.islice(read_blocks(path, on_damage), most_blocks):
                gathered.add(block, number * _FILE_SPAN)
        except OSError as error:
            warn(path, f"Cannot read {path}: {error.strerror}. Its points are left out.")
        if scalars.unparsed:
            on_damage(min(scalars.unparsed) % _FILE_SPAN, False)
            scalars.unparsed.clear()
        if RunFolder(path.parent).is_ours(path.name):
            del scalars.purges[purges:]  # Ours are for live readers. The files are already cut.
    return gathered.points()


def of_events(events: list[bytes]) -> Points:
    gathered = _Gathered(Selection(None))
    gathered.add(Block(events, np.arange(len(events))), 0)
    return gathered.points()


class _Gathered:
    """Keeps the points of the selected tags."""

    def __init__(self, selection: Selection) -> None:
        self.scalars = Scalars()
        self._selection = selection
        self._is_selected: list[bool] = []
        self._parts = [np.empty(0, POINT)]

    def add(self, block: Block, start: int) -> None:
        rows = self.scalars.decode(block, start)
        new = itertools.islice(self.scalars.tags, len(self._is_selected), None)
        self._is_selected += (tag in self._selection for tag in new)
        if not all(self._is_selected):
            rows = rows.compress(np.array(self._is_selected)[rows["tag"]])
        self._parts.append(rows)

    def points(self) -> Points:
        rows = _purged(np.concatenate(self._parts), self.scalars.purges)
        self._parts.clear()
        numbers = self.scalars.tags
        counts = np.bincount(rows["tag"], minlength=len(numbers))
        tags = sorted(tag for tag, number in numbers.items() if counts[number])
        # NumPy sorts the smallest integers in linear time.
        ranks = np.zeros(len(numbers), np.min_scalar_type(len(tags)))
        ranks[[numbers[tag] for tag in tags]] = range(len(tags))
        rows["tag"] = keys = ranks[rows["tag"]]
        return Points(tags, rows.take(np.argsort(keys, kind="stable")), list(numbers))


def _purged(rows: Array, purges: list[tuple[int, int]]) -> Array:
    """A marker drops the points before it that have its step or a later one."""
    if not purges:
        return rows
    places, steps = np.array(sorted(purges), np.int64).T
    lowest_ahead = np.minimum.accumulate(steps[::-1])[::-1]
    following = np.searchsorted(places, rows["place"])
    is_last = following == len(places)
    return rows.compress(is_last | (rows["step"] < lowest_ahead.take(following, mode="clip")))


def _warn_of_damage(warn: WarnOnce, path: Path, offset: int, is_fatal: bool) -> None:
    cost = "The rest of that file is" if is_fatal else "Damaged records are"
    warn((path, is_fatal), f"{path} is damaged at byte {offset}. {cost} left out.")
