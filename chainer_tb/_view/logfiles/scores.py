"""ChainerRL's `scores.txt`: a table under a header, also with notes or from a spreadsheet."""

from __future__ import annotations

import csv
import re
from pathlib import Path
from typing import Any, NamedTuple

from ..._base.numbers import whole_step
from .parsing import BadFileError, NotALogError, Parsed, read_text

SCORES_NAME = "scores.txt"

#: A space stands for any number of them, as in a table that was copied from a terminal.
_SEPARATORS = "\t;, "
#: The first of these that a header has is the step. Without any, the first column is.
_STEP_NAMES = ("steps", "step", "timesteps", "iteration", "episodes", "episode", "epoch")
_USUAL_NAMES = (*_STEP_NAMES, "elapsed", "mean", "median", "stdev", "max", "min")
_NOTHING = ("", "None")
#: A cut cannot turn another cell into one of these.
_WHOLE_CELLS = ("None", "nan", "inf", "-inf")
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+([eE][-+]?[0-9]+)?")
#: As 12.500 or 1,200.5.
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([., \xa0\u202f'][0-9]{3})+([.,][0-9]+)?")


class _Header(NamedTuple):
    separator: str
    names: list[str]
    step: str


def is_scores(path: Path) -> bool:
    return path.name.startswith("scores") and path.suffix in (".txt", ".tsv", ".csv")


def read_scores(path: Path) -> Parsed:
    """The first key of each entry is the step."""
    lines = list(enumerate(re.split(r"\r\n|\r|\n", read_text(path)), 1))
    unended = len(lines)  # It is empty if the file has its last line end.
    lines = [(number, line) for number, line in lines if line.strip(_SEPARATORS)]
    first = _first_header(lines, unended)
    if first is None:
        return Parsed([])
    start, header = first
    entries: list[dict[str, Any]] = []
    cut_at, step = None, header.step
    for number, line in lines[start + 1 :]:
        names, cells = header.names, _split(line, header.separator, number)
        if number == unended and len(cells) < len(names):
            return Parsed(entries, number)
        if _is_text(cells, header):  # A note, or the header of a resumed script.
            header = _header_in(line, number) or header
            continue
        if len(cells) < len(names) or any(cells[len(names) :]):
            raise BadFileError(f"line {number}: {len(cells)} cells under {len(names)} column names")
        is_from_script = header.separator == "\t" and len(cells) == len(names)
        if number == unended and is_from_script and cells[-1] not in _WHOLE_CELLS:
            cells[-1], cut_at = "", number  # With no line end, 12 may be the start of 12.5.
            if header.step == names[-1]:
                break
        entry = _entry(cells, header, number)
        entries.append({step: entry.pop(header.step), **entry})
    return Parsed(entries, cut_at)


def _first_header(lines: list[tuple[int, str]], unended: int) -> tuple[int, _Header] | None:
    """Its place among the lines. None if the file ends before its header does."""
    for place, (number, line) in enumerate(lines):
        header = _header_in(line, number)
        if header is not None:
            return place, header
    for place, ((number, line), (_, below)) in enumerate(zip(lines, lines[1:])):
        header = _header_in(line, number, needs_step=False)
        if header is not None and _is_number(_split(below, header.separator, number + 1)[0]):
            return place, header
    if not lines or (len(lines) == 1 and _is_start_of_header(lines[0], unended)):
        return None
    raise NotALogError(
        f"line {lines[0][0]}: not a table of scores: no line has the column names, such as "
        "steps and mean"
    )


def _is_start_of_header(numbered: tuple[int, str], unended: int) -> bool:
    number, line = numbered
    names = line.split("\t")
    return names[0].isidentifier() and (len(names) > 1 or number == unended)


def _header_in(line: str, number: int, needs_step: bool = True) -> _Header | None:
    separator = next((each for each in _SEPARATORS if each in line.strip()), "\t")
    names = _split(line.lstrip("# "), separator, number)
    names = [name.lower() if name.lower() in _USUAL_NAMES else name for name in names]
    while names and not names[-1]:
        names.pop()
    named = list(filter(None, names))
    steps = [name for name in _STEP_NAMES if name in named]
    if len(named) < 2 or any(map(_is_number, named)) or (needs_step and not steps):
        return None
    if separator == " " and "mean" not in named:  # A sentence may speak of steps.
        return None
    for name in named if len(set(named)) < len(named) else ():
        if named.count(name) > 1:
            raise BadFileError(f"line {number}: two columns are called {name!r:.30}")
    return _Header(separator, names, (steps or named)[0])


def _split(line: str, separator: str, number: int) -> list[str]:
    if separator == " ":
        return line.split()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise BadFileError(f"line {number}: {error}") from None
    return [cell.strip() for cell in cells]


def _is_text(cells: list[str], header: _Header) -> bool:
    """A row whose step is mistyped is no note, since its other cells are numbers."""
    if _is_number(dict(zip(header.names, cells)).get(header.step, "")):
        return False
    words = [word for cell in cells for word in re.split(r"[\s;,]+", cell) if word]
    return 2 * sum(map(_is_number, words)) <= len(words)


def _entry(cells: list[str], header: _Header, number: int) -> dict[str, Any]:
    named = {name: cell for name, cell in zip(header.names, cells) if name and cell not in _NOTHING}
    step = named.get(header.step, "")
    with_comma = list(filter(_DECIMAL_COMMA.fullmatch, named.values()))
    # A spreadsheet separates cells by semicolons where numbers have a decimal comma.
    is_decimal = header.separator == ";" or not all(map(_GROUPED.fullmatch, with_comma))
    with_point = [cell for cell in named.values() if "." in cell]
    is_mixed = header.separator == ";" and any("," in cell for cell in cells)
    for cell in [step, *with_point] if is_mixed else [step]:
        if _GROUPED.fullmatch(cell):
            raise BadFileError(
                f"line {number}: {cell!r:.30} seems to have a thousands separator; save the "
                "numbers without one"
            )
    if with_comma and is_decimal and not with_point:
        named = {name: cell.replace(",", ".") for name, cell in named.items()}
    entry = {name: _value(cell) for name, cell in named.items()}
    if whole_step(entry.get(header.step)) is None:
        raise BadFileError(f"line {number}: the step {step!r:.30} is not a whole number")
    return entry


def _is_number(cell: str) -> bool:
    return isinstance(_value(cell), float)


def _value(cell: str) -> Any:
    try:
        return float(cell)
    except ValueError:
        return cell
