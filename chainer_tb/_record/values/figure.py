"""matplotlib figures."""

from __future__ import annotations

import io
import sys
from typing import Any

import numpy as np
import PIL.Image

from ..tfevents.contents import Kind
from . import pixels
from .base import Note, Value, check_size, resolve


class Figure(Value):
    """A matplotlib figure, shown in the Images dashboard.

    Args:
        figure: A figure, an Axes, a list of them, or a function that draws and returns one.
            Prefer the function when the key is throttled: a figure that is not written is not
            closed either.
        close: Closes the figure in pyplot once it is written.

    Example::

        chainer_tb.report({"confusion": chainer_tb.Figure(lambda: plot_confusion(y, t))})
    """

    _kind = Kind.PICTURE

    def __init__(self, figure: Any, *, close: bool = True) -> None:
        self._figure = figure
        self._close = close

    def _encode(self, tag: str, note: Note) -> bytes:
        given = resolve(self._figure)
        items = given if isinstance(given, (list, tuple)) else [given]
        figures = []
        for item in given.flat if isinstance(given, np.ndarray) else items:
            figure = getattr(item, "figure", None) or item  # As an Axes or a seaborn grid has.
            if not hasattr(figure, "savefig"):
                raise ValueError(
                    f"a matplotlib Figure or Axes is needed, not {type(item).__name__}"
                )
            figures.append(figure)
        drawn = [self._draw(figure) for figure in {id(each): each for each in figures}.values()]
        if len(drawn) != 1:
            sheet = pixels.grid([np.asarray(PIL.Image.open(io.BytesIO(png))) for png in drawn])
            drawn = [pixels.png(sheet)]
        return pixels.image_body(tag, drawn[0])

    def _draw(self, figure: Any) -> bytes:
        buffer = io.BytesIO()
        try:
            if hasattr(figure, "get_size_inches"):  # Anything with `savefig` will do.
                dpi = sys.modules["matplotlib"].rcParams["savefig.dpi"]
                size = figure.get_size_inches() * (figure.dpi if dpi == "figure" else dpi)
                check_size("the figure", 4 * size.prod(), pixels.MAX_VALUES, "values")
            figure.savefig(buffer, format="png")
        finally:
            pyplot = sys.modules.get("matplotlib.pyplot")
            if self._close and pyplot is not None:
                pyplot.close(figure)
        return buffer.getvalue()
