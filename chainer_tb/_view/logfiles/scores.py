"""ChainerRL's `scores.txt`: tab-separated, under a header whose first column is the step."""

from __future__ import annotations

import csv
import io
from pathlib import Path
from typing import Any

from ..._base.numbers import whole_step
from .parsing import BadFileError, NotALogError, Parsed, read_text

SCORES_NAME = "scores.txt"

_NOTHING = ("", "None")
#: A cut cannot turn another cell into one of these.
_WHOLE_CELLS = ("None", "nan", "inf", "-inf")


def is_scores(path: Path) -> bool:
    return path.name.startswith("scores") and path.suffix in (".txt", ".tsv")


def read_scores(path: Path) -> Parsed:
    """The first key of each entry is the step."""
    text = read_text(path)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter="\t", strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise BadFileError(f"line {reader.line_num}: {error}") from None
    last_line = reader.line_num if not text.endswith(("\n", "\r")) else None
    rows = [(line, cells) for line, cells in rows if any(cells)]
    if not rows:
        return Parsed([])
    line, header = rows[0]
    names = _names(header, line, may_be_cut=line == last_line)
    entries: list[dict[str, Any]] = []
    cut_at = None
    for line, cells in rows[1:]:
        if line == last_line and len(cells) < len(names):
            return Parsed(entries, line)
        if len(cells) < len(names) or any(cells[len(names) :]):
            raise BadFileError(f"line {line}: {len(cells)} cells under {len(names)} column names")
        if cells[: len(names)] == names:  # A resumed script wrote its header again.
            continue
        if line == last_line and len(cells) == len(names) and cells[-1] not in _WHOLE_CELLS:
            cells[-1], cut_at = "", line  # With no line end, 12 may be the start of 12.5.
        entry = {name: _value(cell) for name, cell in zip(names, cells) if cell not in _NOTHING}
        if whole_step(entry.get(names[0])) is None:
            raise BadFileError(f"line {line}: the step {cells[0]!r:.30} is not a whole number")
        entries.append(entry)
    return Parsed(entries, cut_at)


def _names(header: list[str], line: int, may_be_cut: bool) -> list[str]:
    names = "\t".join(header).rstrip("\t").split("\t")
    are_names = all(name and isinstance(_value(name), str) for name in names)
    if not are_names or (len(names) < 2 and not (may_be_cut and names[0].isidentifier())):
        raise NotALogError(
            f"line {line}: not a table of scores: it does not start with tab-separated column names"
        )
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise BadFileError(f"line {line}: two columns are called {twice!r:.30}")
    return names


def _value(cell: str) -> Any:
    try:
        return float(cell)
    except ValueError:
        return cell
