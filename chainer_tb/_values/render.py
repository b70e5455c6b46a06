"""Turns whatever was reported into what a run can write."""

from __future__ import annotations

from typing import Any, Iterable, NamedTuple

import chainer
import numpy as np

from .._numbers import as_number
from .._tfevents import encoding
from .._tfevents.points import Kind
from .._warnings import ChainerTBWarning, WarnOnce
from . import parameters
from .audio import Audio
from .base import Value, check_size, resolve
from .embedding import Embedding, EmbeddingFiles
from .figure import Figure
from .histogram import Histogram
from .image import Image
from .mesh import Mesh
from .pr_curve import PRCurve
from .text import Text
from .video import Video

KINDS = (Audio, Embedding, Figure, Histogram, Image, Mesh, PRCurve, Text, Video)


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
                rendered.append(_render(str(key), value, warn))
        except ChainerTBWarning:  # The user has made errors of them.
            raise
        except Exception as error:
            skip(key, str(error) if type(error) is ValueError else repr(error), warn)
    return rendered


def skip(key: str, problem: str, warn: WarnOnce) -> None:
    warn(("value", key), f"The value {key!r} is skipped: {problem}.")


def _render(key: str, value: object, warn: WarnOnce) -> Rendered:
    """Raises ValueError for a value that cannot be shown, and whatever its functions raise."""
    tag = encoding.valid_text(key)
    number = as_number(value)
    if number is not None:
        return Rendered(tag, Kind.NUMBER, number)

    def note(remark: str) -> None:
        warn(("note", key), f"The value {key!r} {remark}.")

    with np.errstate(all="ignore"):
        if isinstance(value, Embedding):
            return Rendered(tag, Kind.EMBEDDING, value._files(note))
        if isinstance(value, Value):
            body = value._encode(tag, note)
            if len(body) > value._max_bytes:  # Each array of a mesh is served by itself.
                size = max(encoding.value_sizes(body), default=len(body))
                check_size("once encoded, it", size, value._max_bytes, "bytes")
            return Rendered(tag, value._kind, body)
        value = resolve(value)
    if isinstance(value, (Value, Embedding)):  # A function has made it.
        return _render(key, value, warn)
    number = as_number(value)
    if number is None:
        shape = f" of shape {value.shape}" if hasattr(value, "shape") else ""
        raise ValueError(
            f"a {type(value).__name__}{shape} is not a number of shape (). Say what it is by "
            f"wrapping it in one of {', '.join(kind.__name__ for kind in KINDS)}"
        )
    return Rendered(tag, Kind.NUMBER, number)
