"""From arrays in any layout and range to 8-bit pictures."""

from __future__ import annotations

import io
import math
from typing import Any, Sequence

import numpy as np
import PIL.Image
from tensorboardX.proto.summary_pb2 import Summary

from ..tfevents import encoding
from .base import Array, check_size, on_host, shape_error

#: Of a picture or a grid: height times width times channels. 8,192 squared.
MAX_VALUES = 1 << 26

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


def to_bytes(pixels: Array, value_range: tuple[float, float]) -> Array:
    """Maps `value_range` to 0..255 and clips the rest. NaN becomes 0."""
    low, high = value_range
    if pixels.dtype == np.uint8 and (low, high) == (0, 255):
        return pixels
    scaled = pixels.astype(np.promote_types(pixels.dtype, np.float32))
    scaled -= low
    scaled *= 255 / (high - low)
    np.minimum(np.fmax(scaled, 0, out=scaled), 255, out=scaled)
    rounded: Array = np.rint(scaled, out=scaled).astype(np.uint8)
    return rounded


def usual_range(pixels: Array) -> tuple[float, float]:
    return (0, 255) if pixels.dtype == np.uint8 else (0, 1)


def from_bgr(pixels: Array) -> Array:
    return pixels if pixels.shape[-1] == 1 else pixels[..., [2, 1, 0, 3][: pixels.shape[-1]]]


def grid(
    pictures: Sequence[Array] | Array,
    columns: int | None = None,
    gap: int = _GAP,
    rows: int = 0,
    most: int = MAX_VALUES,
) -> Array:
    """(H, W, C) pictures as one, row by row. Each stands at the top left of an equal cell."""
    count = len(pictures)
    height, width, channels = np.max([picture.shape for picture in pictures], axis=0).tolist()
    if columns is not None and columns < 1:
        raise ValueError(f"columns must be at least 1, not {columns!r}")
    columns = min(count, columns or math.ceil(math.sqrt(count)))
    rows = max(rows, math.ceil(count / columns))
    size = (rows * (height + gap) - gap, columns * (width + gap) - gap, channels)
    check_size("the grid", size[0] * size[1] * channels, most, "values")
    sheet = np.full(size, 128, np.uint8)
    for number, picture in enumerate(pictures):
        top, left = number // columns * (height + gap), number % columns * (width + gap)
        cell = sheet[top : top + picture.shape[0], left : left + picture.shape[1]]
        cell[..., 3:] = 255  # Opaque, if only other pictures have alpha.
        cell[..., : max(3, picture.shape[2])] = picture
    return sheet


def to_pillow(picture: Array) -> PIL.Image.Image:
    return PIL.Image.fromarray(picture[..., 0] if picture.shape[-1] == 1 else picture)


def save(picture: PIL.Image.Image, file_format: str = "PNG", **options: Any) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, file_format, **options)
    return buffer.getvalue()


def png(picture: Array) -> bytes:
    return save(to_pillow(picture), compress_level=3)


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
