"""Counts values into buckets in one pass and constant memory, on their own device.

The bucket of a value is the top 12 bits of its float32 distance from the centre: the sign, the
exponent and three bits more. That needs no search and no range known in advance. Buckets widen with
distance, so heavy tails cannot blur the middle, and the centre is a sampled median, so a narrow
spread far from zero is resolved too.

Counting costs several times as much as the exact count, extremes and sums. So on the host, the
buckets of a large array are counted from a sample, and scaled to its size.
"""

from __future__ import annotations

import functools
import math
from typing import Any, Iterator, NamedTuple

import numpy as np

from ..._base.arrays import module_of, reduce, reducing, to_host
from .base import Array

_SHIFT = 20
_CODES = 1 << (32 - _SHIFT)
_INFINITY = 0x7F800000 >> _SHIFT
_CENTRE_SAMPLE = 255
#: The error of a quartile is then about 0.4% of the interquartile range.
_SAMPLE = 100_000
#: Values at a time. On the host, a chunk and its scratch arrays should stay in the cache.
_HOST_CHUNK = 1 << 16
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
    low, high, total, squares, non_finite = math.inf, -math.inf, 0.0, 0.0, 0
    for chunk in _chunks(array, dtype):
        least, most = float(reduce(chunk, "min")), float(reduce(chunk, "max"))
        if not (math.isfinite(least) and math.isfinite(most)):
            before, chunk = chunk.size, chunk[xp.isfinite(chunk)]
            non_finite += before - chunk.size
            if not chunk.size:
                continue
            least, most = float(reduce(chunk, "min")), float(reduce(chunk, "max"))
        low, high = min(low, least), max(high, most)
        # Squares leave the range of float32 long before the values do.
        safe = chunk if 1e-15 < max(-least, most) < 1e15 else chunk.astype(np.float64)
        total += float(np.einsum("i->", safe) if xp is np else reduce(safe, "sum"))
        squares += _squares(safe)
    if low > high:
        return Buckets(np.zeros(0), np.zeros(0), 0.0, 0.0, 0.0, 0.0, non_finite)
    centre = low if low == high else _centre(array, dtype, xp)
    if xp is np and array.size >= 2 * _SAMPLE and not non_finite:
        sampled = _by_code(_take(array, _SAMPLE), dtype, centre, False)
        counts = _steps(np.rint(sampled.cumsum() * ((array.size - 2) / _SAMPLE)))
        counts += _by_code(np.array([low, high]), dtype, centre, False)
    else:
        counts = _by_code(array, dtype, centre, non_finite > 0)
    limits, counts = _compact(centre, counts, low, high)
    return Buckets(limits, counts, low, high, total, squares, non_finite)


def _by_code(array: Any, dtype: np.dtype[Any], centre: float, has_non_finite: bool) -> Array:
    """The count of each code, in rising order of value."""
    xp, by_code = module_of(array), None
    for chunk in _chunks(array, dtype):
        chunk = chunk[xp.isfinite(chunk)] if has_non_finite else chunk
        if chunk.size:
            codes = (chunk - dtype.type(centre)).astype(np.float32, copy=False).view(np.uint32)
            codes >>= _SHIFT
            more = xp.bincount(codes.astype(np.intp), minlength=_CODES)
            by_code = more if by_code is None else by_code + more
    counts: Array = to_host(by_code).take(_ORDER)
    return counts


def _chunks(array: Any, dtype: np.dtype[Any]) -> Iterator[Any]:
    is_host = isinstance(array, np.ndarray)
    if is_host and not array.flags.c_contiguous:
        # nditer casts and gathers a chunk at a time, where ravel would copy the whole array.
        flags: Any = ["external_loop", "buffered", "zerosize_ok"]
        yield from np.nditer(
            array, flags, op_dtypes=[dtype], casting="unsafe", buffersize=_HOST_CHUNK
        )
    else:
        flat, size = array.ravel(), _HOST_CHUNK if is_host else _DEVICE_CHUNK
        for start in range(0, flat.size, size):
            yield flat[start : start + size].astype(dtype, copy=False)


def _take(array: Any, count: int) -> Any:
    """One value from each of `count` equal stretches. A stride would fall in step with channels."""
    places = _places(count, array.size) if count < array.size else np.arange(array.size)
    if isinstance(array, np.ndarray) and not array.flags.c_contiguous:
        return array.flat[places]
    return array.take(module_of(array).asarray(places))


@functools.lru_cache(maxsize=8)  # The layers of a model have few sizes, side by side.
def _places(count: int, size: int) -> Array:
    return (_fractions(count) * size).astype(np.intp)


@functools.lru_cache(maxsize=None)
def _fractions(count: int) -> Array:
    return (np.arange(count) + np.random.RandomState(0).rand(count)) / count


def _centre(array: Any, dtype: np.dtype[Any], xp: Any) -> float:
    sample = _take(array, _CENTRE_SAMPLE).astype(dtype)
    sample = xp.sort(sample[xp.isfinite(sample)])
    return float(sample[sample.size // 2]) if sample.size else 0.0


def _compact(centre: float, counts: Array, low: float, high: float) -> tuple[Array, Array]:
    """Joins runs of empty buckets, and buckets whose width vanishes in TensorBoard's float32."""
    used = counts > 0
    kept = used.copy()
    kept[:-1] |= used[1:]
    (keep,) = kept.nonzero()
    below = counts[keep].cumsum()
    # The dashboard drops a bucket with no width, so each used one grows by a float32 step.
    outwards = np.where(used[keep], np.float32(np.inf), np.float32(-np.inf))
    limits = (_UPPER[keep] + centre).astype(np.float32)
    edges = np.maximum.accumulate(np.nextafter(limits, outwards))
    inner = (np.float32(low) < edges) & (edges < np.float32(high))
    inner[:-1] &= edges[:-1] < edges[1:]  # The last of each value.
    joined = _steps(np.concatenate([below[inner], below[-1:]]))
    return np.concatenate([edges[inner].astype(float), [high]]), joined


def _steps(running_total: Array) -> Array:
    running_total[1:] -= running_total[:-1].copy()
    return running_total


def sum_of_squares(array: Any) -> float:
    """NaN or Inf if the array holds any."""
    with reducing(array):
        total = 0.0
        for chunk in _chunks(array, _working_type(array)):
            squares = _squares(chunk)
            if not 1e-30 < squares < 1e30:  # Squares leave float32 long before the values do.
                squares = _squares(chunk.astype(np.float64))
            total += squares
        return total


def _squares(flat: Any) -> float:
    return float(flat.dot(flat) if isinstance(flat, np.ndarray) else reduce(flat * flat, "sum"))


def count_non_finite(array: Any) -> int:
    with reducing(array):
        return int(array.size - reduce(module_of(array).isfinite(array), "sum"))


def _working_type(array: Any) -> np.dtype[Any]:
    return np.dtype(np.float32 if array.dtype.kind == "f" and array.itemsize <= 4 else np.float64)
