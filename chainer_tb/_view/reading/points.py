"""The scalars of one run, as TensorBoard's default loader shows them."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Iterable, NamedTuple, Sequence

import numpy as np

from ..._base.masking import MaskedNames
from ..._base.selection import Selection
from ..._base.warnings import WarnOnce
from ..._record.tfevents.records import HEAD_SIZE
from ..._record.values.base import Array
from .blocks import Block, read_blocks
from .scalars import Chunk, decode


class Curve(NamedTuple):
    """The points of one tag. The steps rise."""

    steps: Array
    wall_times: Array
    values: Array


class Points:
    """Gathers the points of the selected tags, from a run's files in the order of their names.

    Attributes:
        pages: The step and the source of the last of each of our own Text pages.
        last_time: The wall time of the last event.
        longest_gap: The longest time between two events of one file.
    """

    def __init__(self, selection: Selection) -> None:
        self.pages: dict[str, tuple[int, str]] = {}
        self.last_time, self.longest_gap = np.nan, 0.0
        self._selection = selection
        #: A tag's first value decides whether it is a scalar.
        self._is_scalar: dict[str, bool] = {}
        self._parts: dict[str, list[Curve]] = {}
        self._masked = MaskedNames()

    @property
    def all_tags(self) -> list[str]:
        """Also those that are not selected."""
        return [tag for tag, is_scalar in self._is_scalar.items() if is_scalar]

    def add_file(self, path: Path, warn: WarnOnce, offset: int = 0) -> int:
        """Reads the whole records from `offset` on. Returns where they end."""
        on_damage = functools.partial(_warn_of_damage, warn, path)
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

    def take_curves(self) -> dict[str, Curve]:
        """The points that were added since the last call, sorted by tag."""
        parts, self._parts = self._parts, {}
        return {self._masked[tag]: joined(parts.pop(tag)) for tag in sorted(parts)}

    def _add(self, block: Block) -> list[int]:
        """Returns the numbers of the records that hold no event."""
        found = decode(block)
        for tag, chunks in found.chunks.items():
            if tag not in self._is_scalar:
                first = min(chunk.numbers[0] for chunk in chunks)
                self._is_scalar[tag] = bool(first < found.undeclared.get(tag, np.inf))
            if self._is_scalar[tag] and tag in self._selection:
                self._parts.setdefault(tag, []).extend(_in_order(chunks))
        for tag in found.undeclared:
            self._is_scalar.setdefault(tag, False)
        self.pages.update(found.pages)
        times = np.append(self.last_time if block.offset else np.nan, found.wall_times)
        times = times[np.isfinite(times)]
        if len(times):
            with np.errstate(over="ignore"):
                self.longest_gap = float(np.diff(times).max(initial=self.longest_gap))
            self.last_time = float(times[-1])
        return found.unparsed


def joined(parts: Sequence[Curve]) -> Curve:
    """One curve, in which each point has replaced the earlier ones from its step on."""
    with np.errstate(invalid="ignore"):  # A signalling NaN is a value like any other.
        steps, wall_times, values = (np.concatenate(column) for column in zip(*parts))
        values = values.astype(np.float64, copy=False)
    if (steps[:-1] < steps[1:]).all():
        return Curve(steps, wall_times, values)
    lowest_ahead = np.minimum.accumulate(steps[::-1])[::-1]
    is_kept = np.append(steps[:-1] < lowest_ahead[1:], True)
    return Curve(steps[is_kept], wall_times[is_kept], values[is_kept])


def _in_order(chunks: list[Chunk]) -> list[Curve]:
    """Events of several shapes may hold one tag, and lie among each other."""
    ordered = sorted(chunks, key=lambda chunk: chunk.numbers[0])
    if all(a.numbers[-1] < b.numbers[0] for a, b in zip(ordered, ordered[1:])):
        return [Curve(*chunk[1:]) for chunk in ordered]
    with np.errstate(invalid="ignore"):
        numbers, *columns = (np.concatenate(column) for column in zip(*chunks))
    order = numbers.argsort(kind="stable")
    return [Curve(*(column[order] for column in columns))]


def _warn_of_damage(warn: WarnOnce, path: Path, offset: int, is_fatal: bool) -> None:
    cost = "The rest of that file is" if is_fatal else "Damaged records are"
    warn((path, is_fatal), f"{path} is damaged at byte {offset}. {cost} left out.")
