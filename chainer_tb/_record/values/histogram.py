"""Distributions of values."""

from __future__ import annotations

from typing import Any

import numpy as np
from tensorboardX.proto.summary_pb2 import HistogramProto

from ..tfevents import encoding
from ..tfevents.contents import Kind
from . import binning
from .base import MAX_TENSOR_BYTES, Note, Value, on_device, on_host, shape_error

# The numbers of fields in Event, Summary, Summary.Value and HistogramProto.
_SUMMARY, _VALUE, _TAG, _HISTO, _BUCKET_LIMIT, _BUCKET = 5, 1, 1, 5, 6, 7
_MAX_BUCKETS = MAX_TENSOR_BYTES // 16


class Histogram(Value):
    """The distribution of an array, or ready counts.

    NaN and Inf are left out. If no value is left, nothing is written, so the chart stops.

    Args:
        data: An array or Variable of any shape, or a function that returns one.
        counts: Instead of `data`, the count of each bucket.
        edges: With `counts`, the rising edges of the buckets: one more than there are counts.

    Example::

        chainer_tb.report({"hidden": chainer_tb.Histogram(h)}, self)
    """

    _kind = Kind.HISTOGRAM
    _max_bytes = MAX_TENSOR_BYTES

    def __init__(self, data: Any = None, *, counts: Any = None, edges: Any = None) -> None:
        self._data = data
        self._counts = counts
        self._edges = edges

    def _encode(self, tag: str, note: Note) -> bytes:
        buckets = self._measure()
        if not buckets.counts.any():
            return b""  # TensorBoard would draw it as values that are all 0.
        histogram = HistogramProto(
            min=buckets.low,
            max=buckets.high,
            num=float(buckets.counts.sum()),
            sum=buckets.total,
            sum_squares=buckets.squares,
        ).SerializeToString()
        # The arrays are packed by hand, because protobuf would take them a number at a time.
        for number, array in ((_BUCKET_LIMIT, buckets.limits), (_BUCKET, buckets.counts)):
            histogram += encoding.field(number, np.asarray(array, "<f8").tobytes())
        value = encoding.field(_TAG, tag.encode()) + encoding.field(_HISTO, histogram)
        return encoding.field(_SUMMARY, encoding.field(_VALUE, value))

    def _measure(self) -> binning.Buckets:
        given = [part is not None for part in (self._data, self._counts, self._edges)]
        if given == [True, False, False]:
            return binning.count(on_device(self._data))
        if given == [False, True, True]:
            return self._from_counts()
        raise ValueError("give either data, or counts and edges")

    def _from_counts(self) -> binning.Buckets:
        counts = on_host(self._counts, "counts", _MAX_BUCKETS).astype(float)
        edges = on_host(self._edges, "edges", _MAX_BUCKETS + 1).astype(float)
        if counts.ndim != 1:
            raise shape_error("counts", counts.shape, "(B,)")
        if edges.shape != (len(counts) + 1,):
            raise shape_error("edges", edges.shape, f"({len(counts) + 1},), one more than counts")
        if not (np.isfinite(edges).all() and (np.diff(edges) >= 0).all()):
            raise ValueError("edges must be finite and rising")
        if not (np.isfinite(counts).all() and (counts >= 0).all()):
            raise ValueError("counts must be finite and not negative")
        # TensorBoard stretches the outermost buckets that are not empty to the min and the max.
        used = np.flatnonzero(counts)
        low, high = (edges[used[0]], edges[used[-1] + 1]) if len(used) else (edges[0], edges[-1])
        middles = (edges[:-1] + edges[1:]) / 2
        return binning.Buckets(edges[1:], counts, low, high, counts @ middles, counts @ middles**2)
