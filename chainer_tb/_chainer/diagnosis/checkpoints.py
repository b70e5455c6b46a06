"""A model's arrays at a few moments of one update, which tell what code changed them."""

from __future__ import annotations

import enum
from typing import Any, Iterable, Mapping, NamedTuple

from .value_range import Range, quick_size


class Moment(enum.Enum):
    BEFORE_OPTIMIZER = enum.auto()
    AFTER_FIRST_HOOKS = enum.auto()
    AFTER_RULE = enum.auto()
    AFTER_LAST_HOOKS = enum.auto()
    END = enum.auto()


class CheckedArrays:
    """Some arrays by path.

    Attributes:
        suspects: Those that a quick pass could not show to be finite.
    """

    def __init__(self, named: Iterable[tuple[str, Any]] = ()) -> None:
        self.suspects: dict[str, Range] = {}
        self._size = 0.0
        for path, array in named:
            size = quick_size(array)
            if size is None:
                self.suspects[path] = Range(array)
            elif size > self._size:
                self._size = size

    @property
    def bad(self) -> Mapping[str, Range]:
        return {path: each for path, each in self.suspects.items() if each.badness}

    @property
    def size(self) -> float:
        """That of the largest array that is finite."""
        return max([self._size, *(e.size for e in self.suspects.values() if not e.badness)])


class Checkpoint(NamedTuple):
    moment: Moment
    optimizer: str
    weights: CheckedArrays
    #: How many arrays the update's functions had made by then.
    made: int
    #: None where they were not measured.
    gradients: CheckedArrays | None = None
