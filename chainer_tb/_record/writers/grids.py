"""The grids of pictures that tb_chainer makes."""

from __future__ import annotations

import functools
from typing import Any, Callable

import numpy as np

from ..values.base import Array, on_host, shape_error
from ..values.image import Image
from ..values.pixels import MAX_VALUES


def make_grid(
    tensor: Any,
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0,
) -> Array:
    """Lays a batch of pictures out as one, of shape (3, H, W).

    Args:
        tensor: (N, C, H, W) or a list of pictures. A single picture gets no padding.
        nrow: Pictures in each row.
        padding, pad_value: The width and the value of the space around each picture.
        normalize: Maps `range`, or else the least and the greatest value, to 0..1.
        scale_each: Takes those two values from each picture by itself.

    Example::

        writer.add_image("samples", make_grid(x, normalize=True), step)
    """
    batch = on_host(tensor, "tensor")
    if not 0 < batch.ndim <= 4:
        raise shape_error("tensor", batch.shape, "(N, C, H, W), (C, H, W), (H, W) or (W,)")
    padding = padding if batch.ndim == 4 else 0
    batch = batch.reshape((1,) * (4 - batch.ndim) + batch.shape)
    if normalize:
        batch, axes = batch.astype(np.float32), (1, 2, 3) if scale_each else None
        low, high = range or (batch.min(axes, keepdims=True), batch.max(axes, keepdims=True))
        batch = np.clip((batch - low) / np.where(high > low, high - low, 1), 0, 1)
    count, channels, height, width = batch.shape
    columns, down, across = min(nrow, count), height + padding, width + padding
    size = max(3, channels), -(-count // columns) * down + padding, columns * across + padding
    sheet = np.full(size, pad_value, batch.dtype)
    for number, picture in enumerate(batch):
        top, left = number // columns * down + padding, number % columns * across + padding
        sheet[:, top : top + height, left : left + width] = picture
    return sheet


def pictures_of(name: str, array: Any) -> dict[str, Callable[[], Image]]:
    """A picture of an array by tag, or of a batch one for each example."""
    if array.ndim == 4:
        return {f"{name}/{n}": functools.partial(_picture, each) for n, each in enumerate(array)}
    return {name: functools.partial(_picture, array)} if array.ndim else {}


def _picture(array: Any) -> Image:
    """Three channels are colours. Any other number of them makes a grid."""
    data = on_host(array, most=MAX_VALUES)
    has_channels = data.ndim == 3 and len(data) not in (1, 3)
    return Image(make_grid(data[:, None] if has_channels else data, normalize=True))
