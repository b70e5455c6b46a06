"""Finds the example of a dataset that a bad array came from."""

from __future__ import annotations

import statistics
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from ..._base import arrays
from ..._record.values.base import Array

#: An example is an outlier if its values are this many times as large as its batch's usual ones.
_OUTLIER = 1e6


class Batch(NamedTuple):
    examples: Any
    #: The examples' indices in the dataset, if the iterator tells.
    indices: Sequence[int] | None

    def name(self, number: int) -> str:
        if self.indices is None:
            return f"example {number} of the batch (the iterator does not tell its dataset index)"
        return f"the example at index {self.indices[number]} of the dataset"

    def fields(self) -> list[list[Array]]:
        """The arrays of each example."""
        examples = self.examples if isinstance(self.examples, (list, np.ndarray)) else ()
        return [list(arrays_in(example)) for example in examples]


def source_of(array: Any, batches: Sequence[Batch]) -> str | None:
    """The first example that the NaN or Inf in `array` is seen to come from.

    A batch may hold NaN on purpose, as in labels that are masked. So the array's rows must have
    just as many as one part of the examples has.
    """
    candidates = list(arrays_in([array, getattr(array, "base", None)]))
    for batch in batches:
        for part in zip(*batch.fields()):
            counts, sizes = [_count(each) for each in part], {each.size for each in part}
            bad = [number for number, count in enumerate(counts) if count]
            for found in candidates if bad else ():
                is_stacked = found.ndim > 0 and [_count(row) for row in found] == counts
                if is_stacked and (len(sizes) > 1 or sizes == {found[0].size}):
                    return batch.name(bad[0])
                for number in bad:  # Sequences come as a list, with an array for each example.
                    if (found.shape, _count(found)) == (part[number].shape, counts[number]):
                        return batch.name(number)
    return None


def first_non_finite(batches: Sequence[Batch]) -> str | None:
    for batch in batches:
        for number, fields in enumerate(batch.fields()):
            if any(map(_count, fields)):
                return batch.name(number)
        if any(map(_count, arrays_in(batch.examples))):
            return "the batch"
    return None


def outlier(batches: Sequence[Batch]) -> str:
    """Names an example whose values are finite, but far beyond the others'. Empty if none is."""
    for batch in batches:
        sizes = [max(map(_size, fields), default=0.0) for fields in batch.fields()]
        if sizes and max(sizes) > _OUTLIER * max(1.0, statistics.median_low(sizes)):
            return f"{batch.name(sizes.index(max(sizes)))}, which holds {max(sizes):.3g}"
    return ""


def arrays_in(thing: Any) -> Iterator[Array]:
    """Each array or number of floats in a nest of lists, tuples and dicts, on the host."""
    if isinstance(thing, (Mapping, list, tuple)):
        for part in thing.values() if isinstance(thing, Mapping) else thing:
            yield from arrays_in(part)
        return
    array = arrays.array_of(thing)
    if isinstance(array, (float, np.floating)) or arrays.is_array(array):
        array = np.asarray(arrays.to_host(array))
        if array.dtype.kind == "f":
            yield array


def _count(array: Any) -> int:
    return int(np.size(array) - np.count_nonzero(np.isfinite(array)))


def _size(array: Array) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))
