"""Turns whatever was reported into what a run can write."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._events import encoding
from .._numbers import as_number
from .audio import Audio
from .base import Value, resolve
from .embedding import Embedding, EmbeddingFiles
from .figure import Figure
from .histogram import Histogram
from .image import Image
from .mesh import Mesh
from .pr_curve import PRCurve
from .text import Text
from .video import Video

KINDS = (Audio, Embedding, Figure, Histogram, Image, Mesh, PRCurve, Text, Video)
NUMBER = "a number"

#: Pictures, sound and graphs are served one at a time.
MOST_MEDIA_BYTES = 64 << 20
#: Of other values, TensorBoard passes up to 100 steps in one message of at most 256 MiB.
MOST_TENSOR_BYTES = 2_500_000


class Rendered(NamedTuple):
    tag: str
    kind: str
    data: float | bytes | EmbeddingFiles


def render(key: str, value: object) -> Rendered:
    """Raises ValueError for a value that cannot be shown, and whatever its functions raise."""
    tag = encoding.valid_text(key)
    number = as_number(value)
    if number is not None:
        return Rendered(tag, NUMBER, number)
    with np.errstate(all="ignore"):
        if isinstance(value, Embedding):
            files = value._files()
            _check_size(max(map(len, files.files.values())), 4 * MOST_MEDIA_BYTES)
            return Rendered(tag, "an Embedding", files)
        if isinstance(value, Value):
            body = value._encode(tag)
            _check_size(len(body), MOST_MEDIA_BYTES)
            if len(body) > MOST_TENSOR_BYTES and isinstance(
                value, (Histogram, Mesh, PRCurve, Text)
            ):
                _check_size(max(encoding.value_sizes(body)), MOST_TENSOR_BYTES)
            return Rendered(tag, _kind(value), body)
        value = resolve(value)
    number = as_number(value)
    if number is None:
        shape = f" of shape {value.shape}" if hasattr(value, "shape") else ""
        raise ValueError(
            f"a {type(value).__name__}{shape} is not a number of shape (). Say what it is by "
            f"wrapping it in one of {', '.join(kind.__name__ for kind in KINDS)}"
        )
    return Rendered(tag, NUMBER, number)


def _kind(value: Value) -> str:
    if isinstance(value, (Figure, Image, Video)):
        return "a picture"
    return next((kind.__name__ for kind in KINDS if isinstance(value, kind)), "a graph")


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise ValueError(
            f"it takes {size:,} bytes, and the limit for TensorBoard to serve this kind is "
            f"{most:,}. Report a part of it"
        )
