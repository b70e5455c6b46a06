"""Labels in a picture: their colours, label maps, boxes and captions."""

from __future__ import annotations

import colorsys
import re
import zlib
from typing import Any

import numpy as np
import PIL.ImageDraw
import PIL.ImageFont

from ..._base.numbers import as_number
from . import pixels
from .base import Array, on_host, resolve, shape_error

_LONGEST_CAPTION = 200


class Colours:
    """A fixed colour for each label. Negative labels, which Chainer ignores, are black."""

    def __init__(self, palette: Any) -> None:
        self._palette: Array | None = None
        if palette is not None:
            array = on_host(palette, "palette")
            if array.ndim != 2 or array.shape[1] not in (3, 4) or not array.size:
                raise shape_error("palette", array.shape, "(K, 3), a colour for each label")
            is_unit = array.dtype.kind == "f" and array.max() <= 1
            self._palette = pixels.to_bytes(array[:, :3], (0, 1 if is_unit else 255))

    def of(self, label: int) -> tuple[int, ...]:
        if label < 0:
            return 0, 0, 0
        if self._palette is None:
            return _spread(label)
        if label >= len(self._palette):
            raise ValueError(
                f"there is a label {label}, but only {len(self._palette)} colours in palette"
            )
        return tuple(self._palette[label].tolist())

    def of_map(self, labels: Array) -> Array:
        """(H, W) labels as (H, W, 3) colours."""
        present, index = np.unique(labels, return_inverse=True)
        table = np.array([self.of(int(label)) for label in present], np.uint8)
        colours: Array = table[index.reshape(labels.shape)]
        return colours

    def of_caption(self, label: object) -> tuple[int, ...]:
        """A class's number has the colour that it has in a map. A name's score does not count."""
        number = as_number(label)
        if number is not None and number >= 0 and number.is_integer():
            return self.of(int(number))
        name = re.sub(r"(?<=\S)[\s:]+\(?(\d*\.\d+%?|\d+%)\)?$", "", str(label)[:_LONGEST_CAPTION])
        return _spread(zlib.crc32(ascii(name).encode()) >> 8)


def lay_over(picture: Array, overlay: Any, colours: Colours) -> Array:
    """Half the picture and half its label map. Where a label is negative, all the picture."""
    labels = on_host(overlay, "overlay", pixels.MAX_VALUES)
    labels = labels[0] if labels.ndim == 3 and len(labels) == 1 else labels
    if labels.shape != picture.shape[:2]:
        raise shape_error("overlay", labels.shape, f"{picture.shape[:2]} for each picture")
    mixed = np.array(_in_colour(picture))
    known = labels >= 0
    mixed[known, :3] = (mixed[known, :3].astype(np.uint16) + colours.of_map(labels)[known]) // 2
    return mixed


def draw_boxes(picture: Array, boxes: Any, captions: Any, colours: Colours) -> Array:
    corners = on_host(boxes, "boxes", 400_000)
    if corners.size and (corners.ndim != 2 or corners.shape[1] != 4):
        raise shape_error("boxes", corners.shape, "(R, 4) for each picture")
    captions = resolve(captions)
    if captions is not None and len(captions) != len(corners):
        raise ValueError(f"there are {len(corners)} boxes but {len(captions)} box_labels")
    canvas = _in_colour(picture)
    draw, font = PIL.ImageDraw.Draw(canvas), PIL.ImageFont.load_default()
    reach = 2 * max(canvas.size)
    for number, box in enumerate(corners.astype(float)):
        if np.isfinite(box).all():
            box = np.clip(box, -reach, reach)
            (top, bottom), (left, right) = sorted(box[::2]), sorted(box[1::2])
            colour = (255, 0, 0) if captions is None else colours.of_caption(captions[number])
            draw.rectangle((left, top, right, bottom), outline=colour, width=1 + reach // 600)
            if captions is not None:
                text = _drawable(captions[number])
                room = canvas.width - font.getmask(text).size[0] if text else 0
                draw.text((max(0, min(left + 2, room)), max(0, top + 1)), text, colour, font)
    return np.asarray(canvas)


def _drawable(label: object) -> str:
    """Pillow's own font has little but ASCII. It raises on the rest, or draws it all alike."""
    text = str(label)[:_LONGEST_CAPTION].encode("unicode_escape").decode()
    return re.sub(r"^ | $", r"\\x20", text)


def _in_colour(picture: Array) -> PIL.Image.Image:
    return pixels.to_pillow(picture).convert("RGBA" if picture.shape[-1] == 4 else "RGB")


def _spread(label: int) -> tuple[int, ...]:
    # Irrational strides keep neighbouring labels far apart and distant ones from coinciding.
    hue = (0.6 + label * 0.6180339887) % 1
    saturation = 0.95 - 0.5 * ((label * 0.4142135624) % 1)
    value = 0.55 + 0.45 * ((label * 0.7320508076) % 1)
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, saturation, value))
