"""Precision-recall curves."""

from __future__ import annotations

from typing import Any

import numpy as np
from tensorboardX.proto.plugin_pr_curve_pb2 import PrCurvePluginData
from tensorboardX.summary import compute_curve

from ..tfevents import encoding
from ..tfevents.contents import Kind
from .base import (
    MAX_TENSOR_BYTES,
    Array,
    Note,
    Value,
    check_size,
    float_tensor,
    on_host,
    shape_error,
)

_MAX_THRESHOLDS = MAX_TENSOR_BYTES // 24


class PRCurve(Value):
    """Precision against recall, from labels and scores or from ready counts.

    Each array may be a Variable or a function.

    Args:
        labels: 1 for a positive and 0 for a negative. -1 is ignored, as in Chainer's losses.
        scores: A probability in 0..1 for each label.
        thresholds: How many thresholds to spread evenly over 0..1.
        tp, fp, tn, fn: Instead of labels and scores, the counts at each such threshold.

    Example::

        chainer_tb.report({"pr": chainer_tb.PRCurve(t, lambda: F.sigmoid(y))}, self)
    """

    _kind = Kind.PR_CURVE
    _max_bytes = MAX_TENSOR_BYTES

    def __init__(
        self,
        labels: Any = None,
        scores: Any = None,
        *,
        thresholds: int = 127,
        tp: Any = None,
        fp: Any = None,
        tn: Any = None,
        fn: Any = None,
    ) -> None:
        self._labels = labels
        self._scores = scores
        self._thresholds = thresholds
        self._counts = {"tp": tp, "fp": fp, "tn": tn, "fn": fn}

    def _encode(self, tag: str, note: Note) -> bytes:
        given = [part is not None for part in (self._labels, self._scores, *self._counts.values())]
        if given == [True] * 2 + [False] * 4:
            curve = self._from_scores()
        elif given == [False] * 2 + [True] * 4:
            curve = self._from_counts()
        else:
            raise ValueError("give either labels and scores, or tp, fp, tn and fn")
        content = PrCurvePluginData(num_thresholds=curve.shape[1]).SerializeToString()
        value = encoding.plugin_value(tag, "pr_curves", float_tensor(curve), content)
        return encoding.summary_body(value)

    def _from_scores(self) -> Array:
        labels, scores = on_host(self._labels, "labels"), on_host(self._scores, "scores")
        if labels.squeeze().shape != scores.squeeze().shape:
            raise shape_error("scores", scores.shape, f"{labels.shape}, like labels")
        if self._thresholds < 2:
            raise ValueError(f"thresholds must be at least 2, not {self._thresholds!r}")
        check_size("the curve", self._thresholds, _MAX_THRESHOLDS, "thresholds")
        counted = labels.ravel() != -1
        weights = self._weights(labels.size)[counted]
        labels, scores = labels.ravel()[counted], scores.ravel()[counted].astype(float)
        if not self._are_labels(labels):
            raise ValueError("labels must be 0, 1 or -1; for one class of many, pass t == k")
        if not ((scores >= 0) & (scores <= 1)).all():
            raise ValueError("scores must be in 0..1; pass logits through a sigmoid or softmax")
        curve: Array = compute_curve(labels, scores, self._thresholds, weights)
        return curve

    def _are_labels(self, labels: Array) -> bool:
        return bool(np.isin(labels, (0, 1)).all())

    def _weights(self, count: int) -> Array:
        return np.ones(count)

    def _from_counts(self) -> Array:
        counts = {
            name: on_host(data, name, _MAX_THRESHOLDS).astype(float)
            for name, data in self._counts.items()
        }
        tp, fp, tn, fn = counts.values()
        for name, array in counts.items():
            if array.ndim != 1 or len(array) < 2 or array.shape != tp.shape:
                raise shape_error(name, array.shape, "(T,) for all four, with T at least 2")
        precision, recall = tp / np.maximum(tp + fp, 1e-7), tp / np.maximum(tp + fn, 1e-7)
        return np.stack([tp, fp, tn, fn, precision, recall])
