"""A table as lines that fit a terminal."""

from __future__ import annotations

import textwrap
import unicodedata
from typing import Any, Mapping, Sequence

from .._numbers import is_number
from .console import printable

_GAP = "  "
_CUT = ".."
#: Text is shortened to the first of these before a column is left out, and to the second after.
_NARROW, _NARROWEST = 16, 6


def fitted(title: str, columns: Mapping[str, Sequence[Any]], needed: int, width: int) -> list[str]:
    """Shortens text, then leaves out columns from the right, the first `needed` of them last.

    A number is never shortened.
    """
    table = [_Column(name, values) for name, values in columns.items()]

    def fits(limit: int) -> bool:
        return sum(column.width(limit) + len(_GAP) for column in table) - len(_GAP) <= width

    while len(table) > 1 and not fits(_NARROW if len(table) > needed else _NARROWEST):
        table.pop()
    longest = min(width, max(column.width(width) for column in table))
    limit = next((limit for limit in range(longest, 2, -1) if fits(limit)), 3)
    lines = [_GAP.join(row).rstrip() for row in zip(*(column.cells(limit) for column in table))]
    left_out = len(columns) - len(table)
    note = f"No room for {left_out} more of the columns. --csv has them all." if left_out else ""
    return [*_wrapped(title, width), *lines, *_wrapped(note, width)]


class _Column:
    def __init__(self, name: str, values: Sequence[Any]) -> None:
        self._texts = [printable(_text(value)) for value in (name, *values)]
        self._is_numeric = all(value is None or is_number(value) for value in values)
        widths = [_width(text) for text in self._texts]
        self._most = max(widths)
        self._least = max(widths[1:]) if self._is_numeric else 0

    def width(self, limit: int) -> int:
        return max(self._least, min(self._most, limit))

    def cells(self, limit: int) -> list[str]:
        width = self.width(limit)
        texts = [_shortened(text, width) for text in self._texts]
        padded = ((text, " " * (width - _width(text))) for text in texts)
        return [pad + text if self._is_numeric else text + pad for text, pad in padded]


def _text(value: Any) -> str:
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def _shortened(text: str, width: int) -> str:
    """Cuts the middle, because names of runs tend to differ at one end."""
    if _width(text) <= width:
        return text
    head, tail = text[: (width - len(_CUT)) // 2], text[len(_CUT) - width :]
    while _width(head) > (width - len(_CUT)) // 2:
        head = head[:-1]
    while _width(head + _CUT + tail) > width:
        tail = tail[1:]
    return head + _CUT + tail


def _wrapped(text: str, width: int) -> list[str]:
    text = printable(text)
    return textwrap.wrap(text, width if _width(text) <= len(text) else max(1, width // 2))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    shown = (char for char in text if not unicodedata.combining(char))
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in shown)
