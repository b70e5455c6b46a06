"""Turns whatever was reported into what a run can write."""

from __future__ import annotations

from typing import Any, Iterable, NamedTuple

import chainer
import numpy as np

from .._events import encoding
from .._events.points import Kind
from .._numbers import as_number
from .._warnings import ChainerTBWarning, WarnOnce
from . import parameters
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

#: Pictures, sound and graphs are served one at a time.
MOST_MEDIA_BYTES = 64 << 20
#: Of other values, TensorBoard passes up to 100 steps in one message of at most 256 MiB.
MOST_TENSOR_BYTES = 2_500_000


class Rendered(NamedTuple):
    key: str
    kind: Kind
    data: float | bytes | EmbeddingFiles

    @property
    def size(self) -> int:
        if isinstance(self.data, EmbeddingFiles):
            return sum(map(len, self.data.files.values()))
        return len(self.data) if isinstance(self.data, bytes) else 0


def render(values: Iterable[tuple[Any, object]], warn: WarnOnce) -> list[Rendered]:
    """The values that can be shown. Each of the others gets a warning."""
    rendered = []
    for key, value in values:
        try:
            if isinstance(value, chainer.Link):
                rendered += render(parameters.of_link(str(key), value, warn).items(), warn)
            else:
                rendered.append(_render(str(key), value))
        except ChainerTBWarning:  # The user has made errors of them.
            raise
        except Exception as error:
            skip(key, str(error) if type(error) is ValueError else repr(error), warn)
    return rendered


def skip(key: str, problem: str, warn: WarnOnce) -> None:
    warn(("value", key), f"The value {key!r} is skipped: {problem}.")


def _render(key: str, value: object) -> Rendered:
    """Raises ValueError for a value that cannot be shown, and whatever its functions raise."""
    tag = encoding.valid_text(key)
    number = as_number(value)
    if number is not None:
        return Rendered(tag, Kind.NUMBER, number)
    with np.errstate(all="ignore"):
        if isinstance(value, Embedding):
            files = value._files()
            _check_size(max(map(len, files.files.values())), 4 * MOST_MEDIA_BYTES)
            return Rendered(tag, Kind.EMBEDDING, files)
        if isinstance(value, Value):
            body = value._encode(tag)
            _check_size(len(body), MOST_MEDIA_BYTES)
            if len(body) > MOST_TENSOR_BYTES and isinstance(
                value, (Histogram, Mesh, PRCurve, Text)
            ):
                _check_size(max(encoding.value_sizes(body)), MOST_TENSOR_BYTES)
            return Rendered(tag, value._kind, body)
        value = resolve(value)
    if isinstance(value, (Value, Embedding)):  # A function has made it.
        return _render(key, value)
    number = as_number(value)
    if number is None:
        shape = f" of shape {value.shape}" if hasattr(value, "shape") else ""
        raise ValueError(
            f"a {type(value).__name__}{shape} is not a number of shape (). Say what it is by "
            f"wrapping it in one of {', '.join(kind.__name__ for kind in KINDS)}"
        )
    return Rendered(tag, Kind.NUMBER, number)


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise ValueError(
            f"it takes {size:,} bytes, and the limit for TensorBoard to serve this kind is "
            f"{most:,}. Report a part of it"
        )
