"""matplotlib figures."""

from __future__ import annotations

import io
import sys
from typing import Any

from .._events.points import Kind
from . import pixels
from .base import Value, resolve


class Figure(Value):
    """A matplotlib figure, shown in the Images dashboard.

    Args:
        figure: The figure, or a function that draws and returns one. Prefer the function when
            the key is throttled: a figure that is not written is not closed either.
        close: Closes the figure in pyplot once it is written.

    Example::

        chainer_tb.report({"confusion": chainer_tb.Figure(lambda: plot_confusion(y, t))})
    """

    _kind = Kind.PICTURE

    def __init__(self, figure: Any, *, close: bool = True) -> None:
        self._figure = figure
        self._close = close

    def _encode(self, tag: str) -> bytes:
        figure = resolve(self._figure)
        if not hasattr(figure, "savefig"):
            raise ValueError(f"a matplotlib Figure is needed, not {type(figure).__name__}")
        buffer = io.BytesIO()
        try:
            figure.savefig(buffer, format="png")
        finally:
            pyplot = sys.modules.get("matplotlib.pyplot")
            if self._close and pyplot is not None:
                # A seaborn grid is not a figure, but has one.
                pyplot.close(getattr(figure, "figure", figure))
        return pixels.image_body(tag, buffer.getvalue())
