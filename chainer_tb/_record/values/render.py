"""Turns whatever was reported into what a run can write."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

from ..._base.arrays import is_a
from ..._base.numbers import as_number
from ..._base.warnings import ChainerTBWarning, WarnOnce
from ..tfevents import encoding
from . import parameters
from .audio import Audio
from .base import Rendered, Value, Values, resolve
from .embeddings import Embedding
from .figure import Figure
from .histogram import Histogram
from .image import Image
from .mesh import Mesh
from .pr_curve import PRCurve
from .text import Text
from .video import Video

KINDS = (Audio, Embedding, Figure, Histogram, Image, Mesh, PRCurve, Text, Video)


def render(values: Mapping[Any, object], warn: WarnOnce) -> Values:
    """The values that can be shown. Each of the others gets a warning."""
    rendered: Values = {}
    for key, value in values.items():
        if type(value) is float and type(key) is str and key.isascii():
            rendered[key] = value
            continue
        try:
            if is_a(value, "chainer", "Link"):
                rendered.update(render(parameters.of_link(str(key), value, warn), warn))
            else:
                tag = encoding.valid_text(str(key))
                ready = _render(tag, value, warn)
                if not isinstance(ready, Rendered) or ready.body:
                    rendered[tag] = ready
        except ChainerTBWarning:  # The user has made errors of them.
            raise
        except Exception as error:
            skip(key, str(error) if type(error) is ValueError else repr(error), warn)
    return rendered


def skip(key: str, problem: str, warn: WarnOnce) -> None:
    warn(("value", key), f"The value {key!r} is skipped: {problem}.")


def _render(tag: str, value: object, warn: WarnOnce) -> float | Rendered:
    """Raises ValueError for a value that cannot be shown, and whatever its functions raise."""
    number = as_number(value)
    if number is not None:
        return number
    if type(value) is Rendered:
        return value

    def note(remark: str) -> None:
        warn(("note", tag), f"The value {tag!r} {remark}.")

    with np.errstate(all="ignore"):
        if isinstance(value, Value):
            # The kinds are public classes, and this method is not part of the API.
            return value._render(tag, note)  # noqa: SLF001
        value = resolve(value)
    if isinstance(value, Value):  # A function has made it.
        return _render(tag, value, warn)
    number = as_number(value)
    if number is None:
        shape = f" of shape {value.shape}" if hasattr(value, "shape") else ""
        raise ValueError(
            f"a {type(value).__name__}{shape} is not a number of shape (). Say what it is by "
            f"wrapping it in one of {', '.join(kind.__name__ for kind in KINDS)}"
        )
    return number
