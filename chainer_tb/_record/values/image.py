"""Pictures, batches of them and label maps."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._base.arrays import is_array
from ..tfevents.contents import Kind
from . import labels, pixels, ranges
from .base import Array, Note, Value, check_size, on_host, resolve, shape_error


class Image(Value):
    """A picture, or a batch of pictures shown as one grid.

    Args:
        data: An array or Variable of shape (C, H, W), (H, W) or (N, C, H, W), or a function
            that returns one. C is 1, 3 or 4. Floats span 0..1 and uint8 spans 0..255. Other
            integers are a label map of shape (H, W) or (N, H, W). The pictures in a list may
            differ in size.
        layout: Another order of axes, such as ``"HWC"``, ``"NHWC"`` or ``"NHW"``.
        value_range: The values to show as black and white. The rest is clipped.
        mean, std: Shows ``data * std + mean``. Each is a number, one number a channel, or an
            array shaped like one picture.
        bgr: The channels are in BGR or BGRA order.
        label_map: Says whether the data are labels, where the dtype would mislead.
        boxes: Shape (R, 4), as ``(y_min, x_min, y_max, x_max)`` in pixels like ChainerCV's.
            For a batch, one such array a picture.
        box_labels: A caption for each box, nested like `boxes`. It also gives the box's colour.
        overlay: A label map of shape (H, W) to lay over the picture. For a batch, one a picture.
        palette: Shape (K, 3): the colour of each label, in a map or on a box.
        columns: Pictures in a row of the grid. By default the grid is square.

    Example::

        chainer_tb.report({"input": chainer_tb.Image(x[:16], value_range=(-1, 1))}, self)
    """

    _kind = Kind.PICTURE

    def __init__(
        self,
        data: Any,
        *,
        layout: str | None = None,
        value_range: tuple[float, float] | None = None,
        mean: Any = None,
        std: Any = None,
        bgr: bool = False,
        label_map: bool | None = None,
        boxes: Any = None,
        box_labels: Any = None,
        columns: int | None = None,
        overlay: Any = None,
        palette: Any = None,
    ) -> None:
        self._data = data
        self._layout = layout
        self._value_range = value_range
        self._mean = mean
        self._std = std
        self._bgr = bgr
        self._label_map = label_map
        self._boxes = boxes
        self._box_labels = box_labels
        self._columns = columns
        self._overlay = overlay
        self._palette = palette

    def _encode(self, tag: str, note: Note) -> bytes:
        sheet = pixels.grid(self._pictures(note), self._columns)
        return pixels.image_body(tag, pixels.png(sheet))

    def _pictures(self, note: Note, most: int = pixels.MAX_VALUES) -> list[Array]:
        """Each picture as (H, W, C) bytes."""
        parts, layout = self._parts(most)
        colours = labels.Colours(self._palette)
        if self._is_label_map(parts[0]):
            check_size("in colour, it", 3 * sum(part.size for part in parts), most, "values")
            batches = [self._labels(part, layout) for part in parts]
            pictures = [colours.of_map(each[..., 0]) for batch, _ in batches for each in batch]
        else:
            batches = [self._values(part, layout) for part in parts]
            value_range = ranges.checked(self._value_range, pixels.usual_range(parts[0]))
            ranges.note_clipping([batch for batch, _ in batches], value_range, note)
            in_bytes = (pixels.to_bytes(batch, value_range) for batch, _ in batches)
            pictures = [each for batch in in_bytes for each in batch]
            pictures = [pixels.from_bgr(each) for each in pictures] if self._bgr else pictures

        def for_each(given: Any, name: str) -> Any:
            given = resolve(given)
            if given is None or (len(parts) == 1 and "N" not in batches[0][1]):
                return [given] * len(pictures)
            if len(given) != len(pictures):
                raise ValueError(f"{name} needs one item for each of {len(pictures)} pictures")
            return given

        if self._overlay is not None:
            overlays = for_each(self._overlay, "overlay")
            pictures = [labels.lay_over(*each, colours) for each in zip(pictures, overlays)]
        if self._boxes is not None:
            marks = for_each(self._boxes, "boxes"), for_each(self._box_labels, "box_labels")
            pictures = [labels.draw_boxes(*each, colours) for each in zip(pictures, *marks)]
        return pictures

    def _parts(self, most: int) -> tuple[list[Array], str | None]:
        """The data as one array, or as one a picture if those differ in size, and their layout."""
        data = resolve(self._data)
        items = [resolve(item) for item in data] if isinstance(data, (list, tuple)) else []
        if all(map(is_array, items)) and len({i.shape for i in items}) > 1:
            check_size("data", sum(item.size for item in items), most, "values")
            return [on_host(item) for item in items], self._layout and self._layout.replace("N", "")
        array, layout = on_host(items or data, most=most), self._layout
        lacks_n = items and isinstance(layout, str) and array.ndim == len(layout) + 1
        return [array], f"N{layout}" if lacks_n else layout

    def _is_label_map(self, data: Array) -> bool:
        if self._label_map is not None:
            return self._label_map
        options = self._value_range, self._mean, self._std, self._overlay
        is_scaled = any(option is not None for option in options)
        return data.dtype.kind in "iu" and data.dtype != np.uint8 and not is_scaled

    def _labels(self, data: Array, layout: str | None) -> tuple[Array, str]:
        batch, layout = pixels.arrange(data, layout, ["HW", "NHW", "NCHW"], "NHWC")
        if batch.shape[-1] != 1:
            accepted = "(H, W), (N, H, W) or (N, 1, H, W); for integer pixels give value_range="
            raise shape_error("the label map", data.shape, accepted)
        return batch, layout

    def _values(self, data: Array, layout: str | None) -> tuple[Array, str]:
        batch, layout = pixels.arrange(data, layout, ["HW", "CHW", "NCHW"], "NHWC")
        if self._std is not None:
            batch = batch * pixels.per_channel(self._std, "std", batch, layout)
        if self._mean is not None:
            batch = batch + pixels.per_channel(self._mean, "mean", batch, layout)
        return batch, layout
