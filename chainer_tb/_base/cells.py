"""Values as the cells of a table."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from .numbers import as_number

_FORMULA_STARTS = ("=", "+", "-", "@")


def short_text(value: Any) -> str:
    """For people to read."""
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def cell(value: Any) -> str:
    """For a CSV file. Numbers are exact, and text stays text in a spreadsheet."""
    if type(value) is float:
        return repr(value)
    if value is None:
        return ""
    if isinstance(value, (int, np.integer, np.bool_)):
        return str(value)
    number = as_number(value)
    if number is not None:
        return repr(number)
    if isinstance(value, (list, tuple, dict)):
        value = json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    text = str(value).replace("\0", "\\0")
    # A spreadsheet runs such text as a formula, unless an apostrophe leads.
    risky = text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r"))
    return "'" + text if risky else text


def escaped(text: str) -> str:
    """Spells out control characters, and the bytes of a name that is not UTF-8."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
