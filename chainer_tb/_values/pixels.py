"""From arrays in any layout and range to 8-bit pictures."""

from __future__ import annotations

import colorsys
import io
import math
from typing import Any

import numpy as np
import PIL.Image
from tensorboardX.proto.summary_pb2 import Summary

from .._events import encoding
from .base import Array, on_host, shape_error

_GAP = 2


def arrange(array: Array, layout: str | None, defaults: list[str], axes: str) -> tuple[Array, str]:
    """Transposes `array` to the order of `axes`, adding the axes that it lacks.

    Without a `layout`, takes the default that has the right length. Returns the layout too.
    """
    if layout is not None and not (
        isinstance(layout, str)
        and set("HW") <= set(layout) <= set(axes)
        and len(set(layout)) == len(layout)
    ):
        raise ValueError(f"layout must be made of the letters {axes}, with H and W, not {layout!r}")
    options = defaults if layout is None else [layout]
    for option in options:
        if len(option) == array.ndim and array.size:
            full = option + "".join(axis for axis in axes if axis not in option)
            arranged = array.reshape(array.shape + (1,) * (len(axes) - array.ndim))
            arranged = arranged.transpose([full.index(axis) for axis in axes])
            if arranged.shape[-1] in (1, 3, 4):
                return arranged, option
    accepted = " or ".join(f"({', '.join(option)})" for option in options)
    raise shape_error(
        "data", array.shape, f"{accepted}, with C 1, 3 or 4; layout= names another order"
    )


def to_bytes(pixels: Array, value_range: tuple[float, float] | None, is_uint8: bool) -> Array:
    """Maps `value_range` to 0..255 and clips the rest. NaN becomes 0."""
    if value_range is None and pixels.dtype == np.uint8:
        return pixels
    low, high = (0, 255 if is_uint8 else 1) if value_range is None else map(float, value_range)
    if not -math.inf < low < high < math.inf:
        raise ValueError(f"value_range must be (low, high) with low < high, not {value_range!r}")
    wide = pixels.astype(np.promote_types(pixels.dtype, np.float32))
    scaled = np.nan_to_num((wide - low) * (255 / (high - low)))
    rounded: Array = np.rint(np.clip(scaled, 0, 255)).astype(np.uint8)
    return rounded


def from_bgr(pixels: Array) -> Array:
    return pixels if pixels.shape[-1] == 1 else pixels[..., [2, 1, 0, 3][: pixels.shape[-1]]]


def label_colour(label: int) -> tuple[int, int, int]:
    """A fixed colour for each label. Negative labels, which Chainer ignores, are black."""
    if label < 0:
        return 0, 0, 0
    # Irrational strides keep neighbouring labels far apart and distant ones from coinciding.
    hue = (0.6 + label * 0.6180339887) % 1
    saturation = 0.95 - 0.5 * ((label * 0.4142135624) % 1)
    value = 0.55 + 0.45 * ((label * 0.7320508076) % 1)
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, saturation, value))
    return red, green, blue


def colour_labels(labels: Array) -> Array:
    """(N, H, W, 1) labels as (N, H, W, 3) colours."""
    present, index = np.unique(labels, return_inverse=True)
    palette = np.array([label_colour(int(label)) for label in present], np.uint8)
    colours: Array = palette[index.reshape(labels.shape[:-1])]
    return colours


def grid(batch: Array, columns: int | None = None, gap: int = _GAP, rows: int = 0) -> Array:
    """(N, H, W, C) pictures as one, row by row."""
    count, height, width, channels = batch.shape
    if columns is not None and columns < 1:
        raise ValueError(f"columns must be at least 1, not {columns!r}")
    columns = min(count, columns or math.ceil(math.sqrt(count)))
    rows = max(rows, math.ceil(count / columns))
    size = (rows * (height + gap) - gap, columns * (width + gap) - gap, channels)
    sheet = np.full(size, 128, np.uint8)
    for number, picture in enumerate(batch):
        top, left = number // columns * (height + gap), number % columns * (width + gap)
        sheet[top : top + height, left : left + width] = picture
    return sheet


def to_pillow(picture: Array) -> PIL.Image.Image:
    return PIL.Image.fromarray(picture[..., 0] if picture.shape[-1] == 1 else picture)


def save(picture: PIL.Image.Image, file_format: str = "PNG", **options: Any) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, file_format, **options)
    return buffer.getvalue()


def image_body(tag: str, encoded: bytes) -> bytes:
    with PIL.Image.open(io.BytesIO(encoded)) as picture:
        image = Summary.Image(
            height=picture.height,
            width=picture.width,
            colorspace=3 if picture.mode == "P" else len(picture.getbands()),
            encoded_image_string=encoded,
        )
    return encoding.summary_body(Summary.Value(tag=tag, image=image))


def per_channel(statistic: Any, name: str, pixels: Array, layout: str) -> Array:
    """A mean or std, shaped to broadcast over (N, H, W, C) `pixels`."""
    array = on_host(statistic, name).astype(np.float32)
    channels = pixels.shape[-1]
    if array.size == 1 or (array.size == channels and channels in array.shape):
        return array.reshape(-1)
    order = layout.replace("N", "")
    shape = tuple(pixels.shape["NHWC".index(axis)] for axis in order)
    if array.shape != shape:
        raise shape_error(name, array.shape, f"(), ({channels},) or {shape}")
    return arrange(array, order, [], "NHWC")[0]
