"""Values from the arguments of tensorboardX's methods, where its conventions differ from ours."""

from __future__ import annotations

import contextlib
from typing import Any, Mapping, Sequence

import numpy as np

from ..._base.numbers import as_number, whole_step
from ..dashboards import charts
from ..values import binning
from ..values.base import Array, on_device, on_host
from ..values.embeddings import Embedding
from ..values.histogram import Histogram
from ..values.image import Image
from ..values.mesh import Mesh
from ..values.pixels import MAX_VALUES
from ..values.pr_curve import PRCurve
from ..values.video import Video


def scalar(value: Any) -> Any:
    """Any array or list of one element counts."""
    while isinstance(value, (list, tuple)) and len(value) == 1:
        (value,) = value
    if getattr(value, "ndim", 0) and getattr(value, "size", 0) == 1:
        return lambda: on_device(value).reshape(())
    if hasattr(value, "numel") and value.shape and value.numel() == 1:  # As PyTorch says it.
        return value.reshape(())
    return value


def number(value: Any) -> float | None:
    """The number in what `scalar` takes. None if there is none."""
    with contextlib.suppress(ValueError):
        found = scalar(value)
        return as_number(found() if callable(found) and found is not value else found)
    return None


def step(value: Any) -> int | None:
    """A fraction, as in `epoch_detail`, is cut off. None for what cannot be a step."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        return whole_step(int(value if isinstance(value, (int, str)) else number(value)))  # type: ignore[arg-type]
    return None


def histogram(values: Any, bins: Any = "tensorflow") -> Histogram:
    """A number of bins or their edges are followed. A named method gives our own buckets."""
    if bins is None or isinstance(bins, str):
        return Histogram(values)
    data = on_host(values).astype(float)
    data, bins = data[np.isfinite(data)], on_host(bins, "bins")
    counts, edges = np.histogram(data, bins if bins.ndim else int(bins))
    counted = data[(edges[0] <= data) & (data <= edges[-1])]
    if not counted.size:
        return Histogram(counts=counts, edges=edges)
    statistics = counted.min(), counted.max(), counted.sum(), counted @ counted
    return RawHistogram(edges[1:], counts, *statistics)


def image(data: Any, dataformats: str, boxes: Any = None, labels: Any = None) -> Image:
    array, layout = on_host(data, most=MAX_VALUES), dataformats.upper()
    if array.ndim == len(layout) + 1 and "N" not in layout:
        layout = "N" + layout
    elif array.ndim == 2:
        layout = layout.replace("C", "")
    if boxes is not None:
        boxes = on_host(boxes, "box_tensor")  # A fifth column, such as a score, is not drawn.
        columns = boxes.shape[-1] if boxes.ndim > 1 and boxes.size else 4
        boxes = boxes.reshape(-1, columns)[:, [1, 0, 3, 2]]
        labels = [labels] if isinstance(labels, str) else labels
        labels = labels if labels is not None and len(labels) == len(boxes) else None
    return Image(array, layout=layout, label_map=False, boxes=boxes, box_labels=labels, columns=8)


def video(data: Any, fps: float, dataformats: str) -> Video:
    """tb_chainer's order is (N, C, T, H, W). It is taken where tensorboardX's cannot be meant."""
    array, layout = on_host(data, most=4 * MAX_VALUES), dataformats.upper()
    if layout == "NTCHW" and array.ndim == 5 and array.shape[2] not in (1, 3, 4):
        layout = "NCTHW" if array.shape[1] in (1, 3) else layout
    return Video(array, fps=fps, layout=layout)


def embedding(vectors: Any, rows: Any, images: Any, header: Sequence[str] | None) -> Embedding:
    if header and rows is not None:
        if any(len(row) != len(header) for row in rows):
            raise ValueError(f"each row of metadata needs {len(header)} cells, like its header")
        rows = dict(zip(header, zip(*rows)))
    return Embedding(vectors, rows, images)


def mesh(vertices: Any, faces: Any, colors: Any, config: Mapping[str, Any] | None) -> Mesh:
    """Colours span 0..255, floats too."""
    scaled = None if colors is None else on_host(colors, "colors") / 255
    return Mesh(vertices, faces=faces, colors=scaled, config=config)


def custom_charts(layout: Mapping[str, Mapping[str, Sequence[Any]]]) -> charts.Drawn:
    return {
        (group, title): charts.band(title, *tags)
        if kind == "Margin"
        else charts.matching(title, tags)
        for group, named in layout.items()
        for title, (kind, tags) in named.items()
    }


class RawHistogram(Histogram):
    def __init__(self, limits: Any, counts: Any, *statistics: Any) -> None:
        self._parts = limits, counts, statistics

    def _measure(self) -> binning.Buckets:
        limits, counts, statistics = (on_host(part).astype(float) for part in self._parts)
        if limits.ndim != 1 or limits.shape != counts.shape:
            raise ValueError("bucket_limits and bucket_counts must have the same length")
        return binning.Buckets(limits, counts, *statistics)


class WeightedPRCurve(PRCurve):
    def __init__(self, labels: Any, scores: Any, thresholds: int, weights: Any) -> None:
        super().__init__(labels, scores, thresholds=thresholds)
        self._given_weights = weights

    def _are_labels(self, labels: Array) -> bool:
        """A soft label counts as that share of a positive."""
        return bool(((labels >= 0) & (labels <= 1)).all())

    def _weights(self, count: int) -> Array:
        given = 1 if self._given_weights is None else self._given_weights
        return np.broadcast_to(on_host(given, "weights").astype(float).ravel(), count)
