"""Counts values into buckets in one pass and constant memory, on their own device.

The bucket of a value is the top 12 bits of its float32 distance from the centre: the sign, the
exponent and three bits more. That needs no search and no range known in advance. Buckets widen with
distance, so heavy tails cannot blur the middle, and the centre is a sampled median, so a narrow
spread far from zero is resolved too.
"""

from __future__ import annotations

import math
from typing import Any, Iterator, NamedTuple

import numpy as np

from .._compat.arrays import module_of, reducing, to_host
from .base import Array

_SHIFT = 20
_CODES = 1 << (32 - _SHIFT)
_INFINITY = 0x7F800000 >> _SHIFT
_SAMPLE = 255
#: Values at a time. On the host, a chunk and its scratch arrays should stay in the cache.
_HOST_CHUNK = 1 << 15
_DEVICE_CHUNK = 1 << 23

_distances = (np.arange(_INFINITY + 1, dtype=np.uint32) << _SHIFT).view(np.float32).astype(float)
#: The codes in rising order of value, and the upper edge of each as a distance from the centre.
_ORDER = np.concatenate([np.arange(_INFINITY, -1, -1) + _CODES // 2, np.arange(_INFINITY + 1)])
_UPPER = np.concatenate([-_distances[::-1], _distances[1:], [np.inf]])


class Buckets(NamedTuple):
    """A histogram of finite values. `limits` holds the upper edge of each bucket."""

    limits: Array
    counts: Array
    low: float
    high: float
    total: float
    squares: float
    non_finite: int = 0


def count(array: Any) -> Buckets:
    """The histogram of a NumPy or CuPy array. From a GPU, only counts and sums cross."""
    with reducing(array):
        return _count(array, module_of(array))


def _count(array: Any, xp: Any) -> Buckets:
    dtype = _working_type(array)
    size = min(array.size, _HOST_CHUNK if xp is np else _DEVICE_CHUNK)
    distances, codes = xp.empty(size, np.float32), xp.empty(size, np.intp)
    by_code = xp.zeros(_CODES, np.int64)
    centre = _centre(array, dtype, xp)
    low, high, total, squares, non_finite = math.inf, -math.inf, 0.0, 0.0, 0
    for chunk in _chunks(array, dtype, size):
        least, most = float(chunk.min()), float(chunk.max())
        if not (math.isfinite(least) and math.isfinite(most)):
            before, chunk = chunk.size, chunk[xp.isfinite(chunk)]
            non_finite += before - chunk.size
            if not chunk.size:
                continue
            least, most = float(chunk.min()), float(chunk.max())
        low, high = min(low, least), max(high, most)
        # Squares leave the range of float32 long before the values do.
        safe = chunk if 1e-15 < max(-least, most) < 1e15 else chunk.astype(np.float64)
        total += float(xp.einsum("i->", safe))
        squares += float(xp.einsum("i,i->", safe, safe))
        distance, code = distances[: chunk.size], codes[: chunk.size]
        xp.subtract(chunk, centre, out=distance, casting="unsafe")
        xp.right_shift(distance.view(np.uint32), _SHIFT, out=code, casting="unsafe")
        by_code += xp.bincount(code, minlength=_CODES)
    if low > high:
        return Buckets(np.zeros(0), np.zeros(0), 0.0, 0.0, 0.0, 0.0, non_finite)
    counts = to_host(by_code)[_ORDER]
    limits, counts = _compact(_UPPER + float(centre), counts, low, high)
    return Buckets(limits, counts, low, high, total, squares, non_finite)


def _chunks(array: Any, dtype: np.dtype[Any], size: int) -> Iterator[Any]:
    if isinstance(array, np.ndarray):
        # nditer casts and gathers a chunk at a time, where reshape could copy the whole array.
        flags: Any = ["external_loop", "buffered", "zerosize_ok"]
        yield from np.nditer(array, flags, op_dtypes=[dtype], casting="unsafe", buffersize=size)
    else:
        flat = array.ravel()
        for start in range(0, flat.size, _DEVICE_CHUNK):
            yield flat[start : start + _DEVICE_CHUNK].astype(dtype, copy=False)


def _centre(array: Any, dtype: np.dtype[Any], xp: Any) -> Any:
    # An irrational stride does not fall in step with rows or channels.
    places = (xp.arange(min(array.size, _SAMPLE)) * 0.6180339887 % 1 * array.size).astype(np.intp)
    sample = (array.flat[places] if xp is np else array.take(places)).astype(dtype)
    sample = xp.sort(sample[xp.isfinite(sample)])
    return dtype.type(float(sample[sample.size // 2]) if sample.size else 0)


def _compact(limits: Array, counts: Array, low: float, high: float) -> tuple[Array, Array]:
    """Joins runs of empty buckets, and buckets whose width vanishes in TensorBoard's float32."""
    used = counts > 0
    keep = np.flatnonzero(used | np.append(used[1:], False))
    below = np.cumsum(counts)[keep]
    # The dashboard drops a bucket with no width, so each used one grows by a float32 step.
    outwards = np.where(used[keep], np.float32(np.inf), np.float32(-np.inf))
    edges = np.maximum.accumulate(np.nextafter(limits[keep].astype(np.float32), outwards))
    last_of_its_value = np.append(edges[:-1] < edges[1:], True)
    inner = last_of_its_value & (np.float32(low) < edges) & (edges < np.float32(high))
    joined = np.diff(below[inner], prepend=0, append=below[-1])
    return np.append(edges[inner].astype(float), high), joined


def sum_of_squares(array: Any) -> float:
    """NaN or Inf if the array holds any."""
    with reducing(array):
        total = 0.0
        for chunk in _chunks(array, _working_type(array), min(array.size, _HOST_CHUNK)):
            squares = float(chunk.dot(chunk))
            if not 1e-30 < squares < 1e30:  # Squares leave float32 long before the values do.
                wide = chunk.astype(np.float64)
                squares = float(wide.dot(wide))
            total += squares
        return total


def count_non_finite(array: Any) -> int:
    with reducing(array):
        return int(array.size - module_of(array).isfinite(array).sum())


def _working_type(array: Any) -> np.dtype[Any]:
    return np.dtype(np.float32 if array.dtype.kind == "f" and array.itemsize <= 4 else np.float64)
