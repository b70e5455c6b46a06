"""Points for the projector, which reads files instead of events."""

from __future__ import annotations

import io
import math
import re
from typing import Any, Mapping

import numpy as np
import PIL.ImageOps

from ..._base.arrays import is_array
from ..._base.files import token
from ..._base.names import LABELS, SPRITE, VECTORS
from ..tfevents import encoding
from ..tfevents.contents import Kind, embedding_marker
from . import pixels
from .base import EmbeddingFiles, Note, Rendered, Value, check_size, on_host, resolve, shape_error
from .image import Image

#: The widest sprite that the projector loads.
_SPRITE_SIDE = 8192
_MAX_SPRITE_VALUES = 4 * _SPRITE_SIDE**2
#: As text, these take about 256 MiB.
_MAX_NUMBERS = 20_000_000


class Embedding(Value):
    """Vectors to explore in the Projector dashboard.

    Each argument may be a Variable or a function.

    Args:
        vectors: Shape (N, D).
        labels: N labels of any type, or a dict of such columns by name.
        images: N thumbnails of shape (N, C, H, W) or (N, H, W), or an `Image` of N pictures.

    Example::

        chainer_tb.report({"latent": chainer_tb.Embedding(z, labels=t, images=x)}, self)
    """

    def __init__(self, vectors: Any, labels: Any = None, images: Any = None) -> None:
        self._vectors = vectors
        self._labels = labels
        self._images = images

    def _render(self, tag: str, note: Note) -> Rendered:
        vectors = on_host(self._vectors, "vectors", _MAX_NUMBERS).astype(np.float32)
        if vectors.ndim != 2 or not vectors.size:
            raise shape_error("vectors", vectors.shape, "(N, D)")
        if not np.isfinite(vectors).all():
            raise ValueError("vectors has NaN or Inf, which the projector cannot place")
        # Text, because TensorBoard takes binary data that happens to be valid UTF-8 for text.
        table = io.BytesIO()
        np.savetxt(table, vectors, fmt="%.9g", delimiter="\t")
        files, thumbnail = {VECTORS: table.getvalue()}, None
        if self._labels is not None:
            files[LABELS] = _label_table(resolve(self._labels), len(vectors))
        if self._images is not None:
            files[SPRITE], thumbnail = _sprite(resolve(self._images), len(vectors), note)
        embedding = EmbeddingFiles(files, list(vectors.shape), thumbnail, token())
        return Rendered(Kind.EMBEDDING, embedding_marker(tag), embedding)


def _label_table(labels: Any, count: int) -> bytes:
    named = labels if isinstance(labels, Mapping) else {"labels": labels}
    columns = []
    for name, column in named.items():
        column = resolve(column)
        if is_array(column):
            column = column if isinstance(column, np.ndarray) else on_host(column)
            column = list(column[:, 0] if column.shape[1:] == (1,) else column)
        if len(column) != count:
            raise shape_error(str(name), (len(column),), f"({count},), one for each vector")
        # The projector expects a header if, and only if, there are several columns.
        columns.append([name, *column] if len(named) > 1 else list(column))
    size = sum(len(label) for each in columns for label in each if isinstance(label, (str, bytes)))
    check_size("labels", size, _MAX_NUMBERS, "characters")
    return "".join("\t".join(map(_cell, row)) + "\n" for row in zip(*columns)).encode()


def _cell(label: object) -> str:
    """Tabs and line ends would split a row, and the projector skips a blank one."""
    text = label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
    if re.fullmatch(r"[\s\ufeff]*", text):
        return repr(text)
    breaks = r"[\x00-\x1f\x85\u2028\u2029]"
    return encoding.valid_text(re.sub(breaks, lambda found: repr(found[0])[1:-1], text))


def _sprite(images: Any, count: int, note: Note) -> tuple[bytes, list[int]]:
    if not isinstance(images, Image):
        array = on_host(images, "images", _MAX_SPRITE_VALUES)
        images = Image(array, layout="NHW" if array.ndim == 3 else "NCHW")
    # Image is public, and its pictures are not part of the API.
    batch = images._pictures(note, _MAX_SPRITE_VALUES)  # noqa: SLF001
    if len(batch) != count:
        raise ValueError(f"there are {count} vectors but {len(batch)} images")
    # The projector needs a square sheet of square cells.
    side = math.ceil(math.sqrt(count))
    cell = min(max(max(picture.shape[:2]) for picture in batch), _SPRITE_SIDE // side)
    if any(picture.shape[:2] != (cell, cell) for picture in batch):
        fitted = [PIL.ImageOps.pad(pixels.to_pillow(picture), (cell, cell)) for picture in batch]
        batch = [np.asarray(picture).reshape(cell, cell, -1) for picture in fitted]
    sheet = pixels.grid(batch, side, gap=0, rows=side, most=_MAX_SPRITE_VALUES)
    return pixels.png(sheet), [cell, cell]
