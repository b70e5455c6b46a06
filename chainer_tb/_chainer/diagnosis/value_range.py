"""How large the values of an array are, and whether they are finite."""

from __future__ import annotations

import math
from typing import Any, Iterable, NamedTuple, Sequence

import numpy as np

from ..._base import arrays


class Place(NamedTuple):
    """Where a function was applied."""

    function: str
    #: It is empty outside all links.
    link: str
    line: tuple[str, int] | None


class Step(NamedTuple):
    """A function's forward or backward computation."""

    place: Place
    is_backward: bool
    inputs: list[Range]
    gradients: list[Range]


class Range:
    """Of one array. On a GPU, the numbers stay there until someone asks.

    Attributes:
        maker: The step that made the array, if one did.
        parameter: Its path, if it is a parameter.
        parts: If it is a gradient, those that it is the sum of.
        array: The array itself, if code other than Chainer's functions made it.
        attribute: Its description, if a link holds it and no optimizer does.
        is_reciprocal: It is 1 divided by what the script divided by.
        earlier: How many arrays the update's functions had made before it was first seen.
    """

    maker: Step | None = None
    parameter: str | None = None
    parts: Sequence[Range] | None = None
    array: Any = None
    attribute, is_reciprocal, earlier = "", False, 0

    def __init__(self, array: Any) -> None:
        array = arrays.array_of(array)
        is_float = array is not None and array.size and array.dtype.kind == "f"
        self._ends = arrays.extremes(array) if is_float else None
        self.is_half = bool(is_float and array.dtype == np.float16)

    @property
    def ends(self) -> tuple[float, float] | None:
        """The least and the greatest value. NaN wins both."""
        return self._ends and (float(self._ends[0]), float(self._ends[1]))

    @property
    def badness(self) -> int:
        """0 if finite. -Inf ranks lowest among the rest, since it is often only a mask."""
        low, high = self.ends or (0, 0)
        return 3 if math.isnan(low) else 2 if high == math.inf else int(low == -math.inf)

    @property
    def size(self) -> float:
        """The greatest magnitude."""
        return max(map(abs, self.ends or (0.0,)))

    @staticmethod
    def fetch(ranges: Iterable[Range]) -> None:
        """Brings many ranges to the host at once, with one transfer from each GPU."""
        found = [(each, each._ends) for each in ranges if each._ends]  # noqa: SLF001
        numbers = iter(arrays.floats_of([end for _, ends in found for end in ends]))
        for each, _ in found:
            each._ends = next(numbers), next(numbers)  # noqa: SLF001


def quick_size(array: Any) -> float | None:
    """The root mean square, from one quick pass. None if the array needs a `Range`.

    That is so if it is on a GPU, or holds NaN, Inf or values whose squares overflow.
    """
    is_plain = type(array) is np.ndarray
    if not is_plain:
        array = arrays.array_of(array)
    if array is None or array.dtype.kind != "f" or not array.size:
        return 0.0
    if not is_plain and arrays.is_on_gpu(array):
        return None
    flat = array.ravel("K") if array.itemsize > 2 else array.astype(np.float32).ravel("K")
    squares = float(np.vdot(flat, flat))
    return math.sqrt(squares / flat.size) if squares < math.inf else None


def worst(ranges: Iterable[Range | None]) -> Range | None:
    bad = (each for each in ranges if each is not None and each.badness)
    return max(bad, key=lambda each: (each.badness, each.maker is not None), default=None)


def describe(ranges: Sequence[Range]) -> str:
    ends = [each for each in (one.ends for one in ranges) if each is not None]
    shown = "; ".join(f"{low:.4g} to {high:.4g}" for low, high in ends[:6])
    return shown + "; ..." * (len(ends) > 6)
