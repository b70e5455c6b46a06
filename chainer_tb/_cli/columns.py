"""A table as lines that fit a terminal."""

from __future__ import annotations

import textwrap
import unicodedata
from typing import Any, Collection, Mapping, Sequence

from .._base.cells import short_text
from .._base.numbers import is_number
from .console import printable

_GAP = "  "
_CUT = ".."
#: Text is shortened to the first of these before a column is left out, and to the second after.
_NARROW, _NARROWEST = 16, 6


def fitted(
    title: str,
    columns: Mapping[str, Sequence[Any]],
    needed: Collection[str],
    sentence: str,
    paths: Collection[str],
    width: int,
) -> tuple[list[str], list[str]]:
    """Shortens text, then leaves out columns from the right. Returns the lines and the columns.

    The columns `needed` and `sentence` are left out last. The latter loses its end, not its
    middle. Numbers and `paths` are never shortened.
    """
    table = {name: _Column(name, values, name == sentence) for name, values in columns.items()}

    def needs(limit: int) -> int:
        return sum(each.width(limit) + len(_GAP) for each in table.values()) - len(_GAP)

    def fits(limit: int) -> bool:
        return needs(limit) <= width

    for name in reversed([name for name in table if name in paths]):
        if not fits(width):
            del table[name]
    others, excess = [n for n in table if n not in needed and n != sentence], needs(_NARROW) - width
    while others and excess > 0:
        excess -= table.pop(others.pop()).width(_NARROW) + len(_GAP)
    while len(table) > 1 and not others and not fits(_NARROWEST):
        # The last value tells less than the sentence, which tells less than the best value.
        del table["last" if "last" in table else list(table)[-1]]
    longest = min(width, max(each.width(width) for each in table.values()))
    limit = next((limit for limit in range(longest, 2, -1) if fits(limit)), 3)
    rows = zip(*(each.cells(limit) for each in table.values()))
    left_out = len(columns.keys() - table.keys() - set(paths))
    note = f"No room for {left_out} more of the columns. --csv has them all." if left_out else ""
    lines = [_GAP.join(row).rstrip() for row in rows]
    return [*wrapped(title, width), *lines, *wrapped(note, width)], list(table)


class _Column:
    def __init__(self, name: str, values: Sequence[Any], is_sentence: bool) -> None:
        self._is_sentence = is_sentence
        self._texts = [printable(short_text(value)) for value in (name, *values)]
        self._is_numeric = all(value is None or is_number(value) for value in values)
        widths = [_width(text) for text in self._texts]
        self._most = max(widths)
        self._least = max(widths[1:]) if self._is_numeric else 0

    def width(self, limit: int) -> int:
        return max(self._least, min(self._most, 2 * limit if self._is_sentence else limit))

    def cells(self, limit: int) -> list[str]:
        width = self.width(limit)
        texts = [_shortened(text, width, self._is_sentence) for text in self._texts]
        padded = ((text, " " * (width - _width(text))) for text in texts)
        return [pad + text if self._is_numeric else text + pad for text, pad in padded]


def _shortened(text: str, width: int, at_end: bool) -> str:
    """Cuts the middle unless `at_end`, because names of runs tend to differ at one end."""
    if _width(text) <= width:
        return text
    room = width - len(_CUT)
    most = room if at_end else room // 2
    head, tail = text[:most], "" if at_end else text[-room:]
    while _width(head) > most:
        head = head[:-1]
    while _width(head + _CUT + tail) > width:
        tail = tail[1:]
    return head + _CUT + tail


def wrapped(text: str, width: int) -> list[str]:
    text = printable(text)
    return textwrap.wrap(text, width if _width(text) <= len(text) else max(1, width // 2))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    shown = (char for char in text if not unicodedata.combining(char))
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in shown)
