"""The DataFrame of `compare`. Only this module imports pandas at once."""

from __future__ import annotations

import html
from typing import Any, ClassVar, Mapping, Sequence

import pandas

from ..._record.tfevents.encoding import valid_text


class Ranking(pandas.DataFrame):  # type: ignore[misc]
    """In a notebook, it says above the table what it is ranked by."""

    _metadata: ClassVar[list[str]] = ["_caption"]
    _caption = ""

    @classmethod
    def of(
        cls, columns: Mapping[str, Sequence[Any]], types: Mapping[str, Any], caption: str
    ) -> Ranking:
        series = {
            k: pandas.Series(v, dtype=types.get(k) or _type_of(v)) for k, v in columns.items()
        }
        frame = cls(series)
        frame._caption = caption
        return frame

    @property
    def _constructor(self) -> type:
        return Ranking

    def _repr_html_(self) -> str | None:
        table = pandas.DataFrame._repr_html_(self)
        return table and valid_text(f"<p>{html.escape(self._caption)}</p>\n{table}")

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle holds a plain DataFrame, and so opens without this package."""
        plain = pandas.DataFrame(self)
        plain.attrs = self.attrs
        return pandas.DataFrame, (), plain.__getstate__()


def _type_of(cells: Sequence[Any]) -> type | None:
    """pandas would round a long integer beside a gap, and refuse a path that is not UTF-8."""
    is_long = any(type(cell) is int and abs(cell) > 2**53 for cell in cells)
    is_raw = any(
        type(cell) is str and not cell.isascii() and valid_text(cell) != cell for cell in cells
    )
    return object if is_long or is_raw else None
