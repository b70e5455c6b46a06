"""The scalars of one run, as TensorBoard's default loader shows them."""

from __future__ import annotations

import functools
import itertools
from pathlib import Path
from typing import Iterable, Iterator, NamedTuple

import numpy as np

from ..._base.masking import MaskedNames
from ..._base.selection import Selection
from ..._base.warnings import WarnOnce
from ..._record.restarts import Restart
from ..._record.tfevents.records import HEAD_SIZE
from ..._record.values.base import Array
from .blocks import Block, read_blocks
from .scalars import Chunk, decode


class Curve(NamedTuple):
    """The points of one tag. The steps rise."""

    steps: Array
    wall_times: Array
    values: Array


NO_POINTS = Curve(np.empty(0, np.int64), np.empty(0), np.empty(0))


class CurveSet(NamedTuple):
    """The points of tags that were always written together. The steps rise."""

    tags: list[str]
    steps: Array
    wall_times: Array
    #: A row for each step, and a column for each tag.
    values: Array

    def curves(self) -> Iterator[tuple[str, Curve]]:
        steps, wall_times = self.steps, self.wall_times
        return zip(self.tags, (Curve(steps, wall_times, column) for column in self.values.T))


class FileStart(NamedTuple):
    #: The number of its first event in the run.
    number: int
    time: float
    #: That of the last event before it.
    previous_time: float


class Points:
    """Gathers the points of the selected tags, from a run's files in the order of their names.

    Attributes:
        pages: The step and the source of the last of each of our own Text pages.
        last_time: The wall time of the last event.
        longest_gap: The longest time between two events of one file.
        restarts: The tags that go back in a new file, and never within one. Those that first appear
            in a later file are there too.
        hparams: The content of the last record for the HParams dashboard.
    """

    def __init__(self, selection: Selection) -> None:
        self.pages: dict[str, tuple[int, str]] = {}
        self.last_time, self.longest_gap = np.nan, 0.0
        self.files: list[FileStart] = []
        self.restarts: dict[str, list[Restart]] = {}
        self.hparams, self._is_ours = b"", False
        self._selection = selection
        #: A tag's first value decides whether it is a scalar.
        self._is_scalar: dict[str, bool] = {}
        #: For each list of tags that events have had: those to keep, and their columns.
        self._columns: dict[tuple[str, ...], tuple[tuple[str, ...], list[int] | slice]] = {}
        self._chunks: dict[tuple[str, ...], list[Chunk]] = {}
        self._count = 0
        self._masked = MaskedNames()

    @property
    def all_tags(self) -> list[str]:
        """Also those that are not selected."""
        return [tag for tag, is_scalar in self._is_scalar.items() if is_scalar]

    def add_file(self, path: Path, warn: WarnOnce, offset: int = 0) -> int:
        """Reads the whole records from `offset` on. Returns where they end."""
        on_damage = functools.partial(_warn_of_damage, warn, path)
        self._is_ours |= ".chainer_tb." in path.name
        try:
            for block in read_blocks(path, on_damage, offset):
                for number in self._add(block)[:1]:
                    on_damage(block.offset + block.starts[number] - HEAD_SIZE, False)
                offset = block.end
        except OSError as error:
            warn(path, f"Cannot read {path}: {error.strerror}. Its points are left out.")
        return offset

    def add_log(self, events: list[bytes], keys: Iterable[str]) -> None:
        """Adds the events of the selected keys of a log, which has `keys` in all."""
        self._is_scalar.update(dict.fromkeys(keys, True))
        lengths = np.fromiter(map(len, events), np.int64, len(events))
        self._add(Block(b"".join(events), lengths.cumsum() - lengths, lengths))

    def take_sets(self) -> list[CurveSet]:
        """The points that were added since the last call. Each tag is in one set."""
        chunks, self._chunks = self._chunks, {}
        with np.errstate(invalid="ignore"):  # A signalling NaN is a value like any other.
            merged = [_merged(parts) for parts in _by_tags(list(map(_merged, chunks.values())))]
            return [self._set_of(chunk) for chunk in merged]

    def take_sorted(self) -> Iterator[CurveSet]:
        """The same, split so that the tags come in order."""
        sets = self.take_sets()
        owners = {tag: index for index, each in enumerate(sets) for tag in each.tags}
        columns = {tag: column for each in sets for column, tag in enumerate(each.tags)}
        for index, group in itertools.groupby(sorted(owners), owners.__getitem__):
            tags, whole = list(group), sets[index]
            yield whole._replace(tags=tags, values=whole.values[:, [columns[tag] for tag in tags]])

    def _set_of(self, chunk: Chunk) -> CurveSet:
        """Each point replaces the earlier ones from its step on."""
        tags, steps = [self._masked[tag] for tag in chunk.tags], chunk.steps
        kept: Array | slice = slice(None)
        if not (steps[:-1] < steps[1:]).all():
            kept = _not_replaced(steps)
        if len(self.files) > 1:
            found = self._restarts_in(chunk)
            self.restarts.update(dict.fromkeys(tags if found else (), found))
        values = chunk.values[kept].astype(np.float64)
        return CurveSet(tags, steps[kept], chunk.wall_times[kept], values)

    def _restarts_in(self, chunk: Chunk) -> list[Restart]:
        steps, found = chunk.steps, []
        files = np.searchsorted([each.number for each in self.files], chunk.numbers, "right") - 1
        is_back, is_new_file = steps[1:] < steps[:-1], files[1:] > files[:-1]
        if (is_back & ~is_new_file).any():
            return []
        if files[0] > 0 and not self._is_ours:  # We also start files in the middle of training.
            before = self.files[files[0]].previous_time
            found.append(Restart(before, before, highest=-1))
        for at in np.flatnonzero(is_new_file & (steps[1:] <= steps[:-1])) + 1:
            first = np.argmax(_not_replaced(steps[:at]) & (steps[:at] >= steps[at]))
            until = self.files[files[at]].previous_time
            found.append(Restart(float(chunk.wall_times[first]), until, int(steps[at - 1])))
        return found

    def _select(self, chunk: Chunk, undeclared: dict[str, int]) -> None:
        first, is_scalar = int(chunk.numbers[0]), self._is_scalar
        for tag in chunk.tags:
            is_scalar.setdefault(tag, tag not in undeclared or first < undeclared[tag])
        is_any = self._selection.patterns is None
        kept = [
            column
            for column, tag in enumerate(chunk.tags)
            if is_scalar[tag] and (is_any or tag in self._selection)
        ]
        if len(kept) == len(chunk.tags):
            self._columns[chunk.tags] = chunk.tags, slice(None)
        else:
            self._columns[chunk.tags] = tuple(chunk.tags[column] for column in kept), kept

    def _add(self, block: Block) -> list[int]:
        """Returns the numbers of the records that hold no event."""
        found = decode(block)
        for chunk in sorted(found.chunks, key=lambda chunk: chunk.numbers[0]):
            if chunk.tags not in self._columns:
                self._select(chunk, found.undeclared)
            tags, columns = self._columns[chunk.tags]
            if tags:
                numbers, values = chunk.numbers + self._count, chunk.values[:, columns]
                kept = Chunk(tags, numbers, chunk.steps, chunk.wall_times, values)
                self._chunks.setdefault(tags, []).append(kept)
        for tag in found.undeclared:
            self._is_scalar.setdefault(tag, False)
        self.pages.update(found.pages)
        times = found.wall_times[np.isfinite(found.wall_times)]
        self.hparams = found.hparams[-1] if found.hparams else self.hparams
        if len(times):
            if not block.offset:
                self.files.append(FileStart(self._count, float(times[0]), self.last_time))
            first_gap = float(times[0]) - self.last_time if block.offset else 0.0
            with np.errstate(over="ignore"):
                gap = float((times[1:] - times[:-1]).max(initial=self.longest_gap))
            self.longest_gap, self.last_time = max(gap, first_gap), float(times[-1])
        self._count += len(block.starts)
        return found.unparsed


def _not_replaced(steps: Array) -> Array:
    lowest_ahead = np.minimum.accumulate(steps[::-1])[::-1]
    return np.append(steps[:-1] < lowest_ahead[1:], True)


def _by_tags(chunks: list[Chunk]) -> list[list[Chunk]]:
    """Regroups the columns, so that each list has all the points of its tags."""
    if len(set().union(*(each.tags for each in chunks))) == sum(len(each.tags) for each in chunks):
        return [[each] for each in chunks]
    places: dict[str, list[tuple[int, int]]] = {}
    for index, chunk in enumerate(chunks):
        for column, tag in enumerate(chunk.tags):
            places.setdefault(tag, []).append((index, column))
    together: dict[tuple[int, ...], list[str]] = {}
    for tag, found in places.items():
        together.setdefault(tuple(index for index, _ in found), []).append(tag)

    def part(tags: list[str], index: int, nth: int) -> Chunk:
        values = chunks[index].values[:, [places[tag][nth][1] for tag in tags]]
        return Chunk(tuple(tags), *chunks[index][1:4], values)

    return [
        [part(tags, index, nth) for nth, index in enumerate(indices)]
        for indices, tags in together.items()
    ]


def _merged(chunks: list[Chunk]) -> Chunk:
    """One chunk in the order of the events, which may lie among each other."""
    if len(chunks) == 1:
        return chunks[0]
    numbers, *columns = map(np.concatenate, list(zip(*chunks))[1:])
    is_ordered = (numbers[:-1] <= numbers[1:]).all()
    order = slice(None) if is_ordered else numbers.argsort(kind="stable")
    return Chunk(chunks[0].tags, numbers[order], *(column[order] for column in columns))


def _warn_of_damage(warn: WarnOnce, path: Path, offset: int, is_fatal: bool) -> None:
    cost = "The rest of that file is" if is_fatal else "Damaged records are"
    warn((path, is_fatal), f"{path} is damaged at byte {offset}. {cost} left out.")
