"""A log as a CSV file that is whole at every moment."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import json
import os
from pathlib import Path
from typing import Any, Iterable, Iterator, Sequence

import numpy as np

from .._events import encoding
from .._files import replacing, write_all
from .._numbers import as_number
from .._run.curves import Entry
from .._selection import Selection
from .._warnings import say

_FIRST = ("epoch", "iteration")
_FORMULA_STARTS = ("=", "+", "-", "@")


def claim(path: Path) -> None:
    """Marks `path` as ours, beside it because a CSV file has no place for a comment."""
    marker = path.with_name(f".{path.name}.chainer_tb")
    if path.is_dir() or (path.exists() and path.stat().st_size and not marker.exists()):
        raise FileExistsError(
            f"{path} exists, and chainer_tb did not write it. Move it or choose another filename."
        )
    marker.touch()


class Table:
    """Appends rows, and replaces the whole file only to start, to add a column or after a failure.

    It needs no saved state: the log that a snapshot restores is all that the file should hold.
    """

    def __init__(self, path: Path, selection: Selection) -> None:
        self.path = path
        self._selection = selection
        self._delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
        self._keys: set[str] = set()
        self._columns: list[str] = []
        self._file: io.FileIO | None = None
        self._has_started = False
        #: The number of entries that `update` last tried to write.
        self.rows = 0

    def update(self, log: Sequence[Entry]) -> None:
        """Makes the file hold one row for each entry. Raises OSError, and can be called again."""
        new = log[self.rows :]
        file, self._file = self._file, None  # Until this is undone, the next call rewrites.
        try:
            grew = self._add_columns(new)
            self.rows = len(log)
            if file is None or grew:
                self._rewrite(log)
                self._file = io.FileIO(self.path, "a")
            else:
                self._append(file, new)
                self._file = file
        finally:
            if file is not None and file is not self._file:
                file.close()

    def sync(self) -> None:
        if self._file is not None:
            os.fsync(self._file.fileno())

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def _add_columns(self, entries: Iterable[Entry]) -> bool:
        before = len(self._columns)
        for entry in entries:
            if not self._keys.issuperset(map(str, entry)):
                fresh = [k for k in map(str, entry) if k not in self._keys and k in self._selection]
                fresh.sort(key=lambda key: (self._selection.rank(key), key not in _FIRST))
                self._columns += fresh
                self._keys.update(map(str, entry))
        return len(self._columns) > before

    def _append(self, file: io.FileIO, entries: Sequence[Entry]) -> None:
        size = file.tell()
        try:
            write_all(file, self._lines(map(self._row, entries)))
        except OSError:
            with contextlib.suppress(OSError):
                file.truncate(size)
            raise

    def _rewrite(self, log: Sequence[Entry]) -> None:
        data = self._lines(itertools.chain([map(_cell, self._columns)], map(self._row, log)))
        if (
            not self._has_started
            and self.path.exists()
            and not data.startswith(self.path.read_bytes())
        ):
            self._set_aside()
        self._has_started = True
        with replacing(self.path) as file:
            file.write(data)

    def _set_aside(self) -> None:
        names = (f"{self.path.name}.set-aside-{number}" for number in itertools.count(1))
        target = next(path for path in map(self.path.with_name, names) if not path.exists())
        with replacing(target) as file:
            file.write(self.path.read_bytes())
        say(f"the earlier {self.path.name} is set aside as {target}")

    def _row(self, entry: Entry) -> Iterator[str]:
        by_name = {str(key): value for key, value in entry.items()}
        return (_cell(by_name.get(column)) for column in self._columns)

    def _lines(self, rows: Iterable[Iterable[str]]) -> bytes:
        text = io.StringIO()
        if self._columns:
            csv.writer(text, delimiter=self._delimiter).writerows(rows)
        return encoding.valid_text(text.getvalue()).encode()


def _cell(value: Any) -> str:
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
