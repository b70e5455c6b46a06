"""Pictures, batches of them and label maps."""

from __future__ import annotations

from typing import Any

import numpy as np
import PIL.ImageDraw

from .._events.points import Kind
from . import pixels
from .base import Array, Value, on_host, resolve, shape_error


class Image(Value):
    """A picture, or a batch of pictures shown as one grid.

    Args:
        data: An array or Variable of shape (C, H, W), (H, W) or (N, C, H, W), or a function
            that returns one. C is 1, 3 or 4. Floats span 0..1 and uint8 spans 0..255. Other
            integers are a label map of shape (H, W) or (N, H, W).
        layout: Another order of axes, such as ``"HWC"``, ``"NHWC"`` or ``"NHW"``.
        value_range: The values to show as black and white. The rest is clipped.
        mean, std: Shows ``data * std + mean``. Each is a number, one number a channel, or an
            array shaped like one picture.
        bgr: The channels are in BGR or BGRA order.
        label_map: Says whether the data are labels, where the dtype would mislead.
        boxes: Shape (R, 4), as ``(y_min, x_min, y_max, x_max)`` in pixels like ChainerCV's.
            For a batch, one such array a picture.
        box_labels: A caption for each box, nested like `boxes`.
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

    def _encode(self, tag: str) -> bytes:
        sheet = pixels.grid(self._batch(), self._columns)
        return pixels.image_body(tag, pixels.save(pixels.to_pillow(sheet), compress_level=3))

    def _batch(self) -> Array:
        """The pictures as (N, H, W, C) bytes."""
        data = on_host(self._data)
        batch, layout = self._labels(data) if self._is_label_map(data) else self._colours(data)
        if self._boxes is None:
            return batch
        boxes, captions = resolve(self._boxes), resolve(self._box_labels)
        if "N" not in layout:
            boxes, captions = [boxes], [captions]
        elif captions is None:
            captions = [None] * len(batch)
        if not len(boxes) == len(captions) == len(batch):
            raise ValueError(
                f"boxes and box_labels need one item for each of {len(batch)} pictures"
            )
        return np.stack([_draw_boxes(*parts) for parts in zip(batch, boxes, captions)])

    def _is_label_map(self, data: Array) -> bool:
        if self._label_map is not None:
            return self._label_map
        scaled = any(option is not None for option in (self._value_range, self._mean, self._std))
        return data.dtype.kind in "iu" and data.dtype != np.uint8 and not scaled

    def _labels(self, data: Array) -> tuple[Array, str]:
        batch, layout = pixels.arrange(data, self._layout, ["HW", "NHW", "NCHW"], "NHWC")
        if batch.shape[-1] != 1:
            accepted = "(H, W), (N, H, W) or (N, 1, H, W); for integer pixels give value_range="
            raise shape_error("the label map", data.shape, accepted)
        return pixels.colour_labels(batch), layout

    def _colours(self, data: Array) -> tuple[Array, str]:
        batch, layout = pixels.arrange(data, self._layout, ["HW", "CHW", "NCHW"], "NHWC")
        if self._std is not None:
            batch = batch * pixels.per_channel(self._std, "std", batch, layout)
        if self._mean is not None:
            batch = batch + pixels.per_channel(self._mean, "mean", batch, layout)
        batch = pixels.to_bytes(batch, self._value_range, data.dtype == np.uint8)
        return pixels.from_bgr(batch) if self._bgr else batch, layout


def _draw_boxes(picture: Array, boxes: Any, captions: Any) -> Array:
    corners = on_host(boxes, "boxes")
    if corners.size and (corners.ndim != 2 or corners.shape[1] != 4):
        raise shape_error("boxes", corners.shape, "(R, 4) for each picture")
    captions = resolve(captions)
    if captions is not None and len(captions) != len(corners):
        raise ValueError(f"there are {len(corners)} boxes but {len(captions)} box_labels")
    canvas = pixels.to_pillow(picture).convert("RGBA" if picture.shape[-1] == 4 else "RGB")
    draw = PIL.ImageDraw.Draw(canvas)
    reach = 2 * max(canvas.size)
    for number, box in enumerate(corners.astype(float)):
        if np.isfinite(box).all():
            box = np.clip(box, -reach, reach)
            (top, bottom), (left, right) = sorted(box[::2]), sorted(box[1::2])
            draw.rectangle((left, top, right, bottom), outline="red", width=1 + reach // 600)
            if captions is not None:
                draw.text((left + 2, top + 1), str(captions[number]), fill="red")
    return np.asarray(canvas)
