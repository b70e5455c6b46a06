"""A log as a CSV file that is whole at every moment."""

from __future__ import annotations

import csv
import io
import itertools
from pathlib import Path
from typing import Iterable, Iterator, Sequence

from .._base import files as _files
from .._base.cells import cell
from .._base.selection import Selection
from .._base.warnings import say
from .curves import Entry
from .store.lock import Lock
from .tfevents import encoding

_FIRST = ("epoch", "iteration")
#: Rows in one append. It is small, so that a retry costs little however many rows wait.
_BATCH = 2


def check_table(path: Path) -> None:
    """Says why no table could be written at `path`. Changes nothing."""
    Lock.check(_marker(path), path)
    _files.check_writable(path.parent, "filename")


class CSVFile:
    """Appends rows, and replaces the whole file only to start or to add a column.

    The log itself is the queue of the rows that wait. A hidden file beside the table is its lock,
    and marks it as ours, since CSV has no comments.
    """

    def __init__(self, path: Path, selection: Selection, log: Sequence[Entry]) -> None:
        self._path = path
        self._selection = selection
        self._delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
        self._keys: set[str] = set()
        self._columns: list[str] = []
        self._file: io.FileIO | None = None
        #: How many entries were searched for columns, and how many the open file holds.
        self._seen = self._rows = 0
        self._has_started = False
        is_taken = path.exists() and path.stat().st_size and not _marker(path).exists()
        if path.is_dir() or (is_taken and not self._starts_with(log)):
            raise FileExistsError(
                f"{path} exists, and chainer_tb did not write it. Move it or choose another "
                "filename."
            )
        self._lock = Lock.take(_marker(path), path)

    def update(self, log: Sequence[Entry], sync: bool) -> None:
        """Makes the file hold one row for each entry. After an OSError, it can be called again."""
        is_deleted = sync and not self._path.exists()
        if self._add_columns(log[self._seen :]) or is_deleted:
            self.close_file()  # Windows cannot replace a file that is open.
        self._seen = len(log)
        file = self._file or self._rewrite(log)
        while self._rows < len(log):
            entries, size = log[self._rows : self._rows + _BATCH], file.tell()
            try:
                _files.write_all(file, self._lines(map(self._row, entries)))
            except OSError:
                self._file = None  # If the partial row cannot be cut off, the file is rewritten.
                file.seek(file.truncate(size))
                self._file = file
                raise
            self._rows += len(entries)
        if sync:
            _files.sync(file.fileno())

    def close_file(self) -> None:
        """The next update writes the whole file again."""
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def close(self) -> None:
        self.close_file()
        self._lock.release()

    def _rewrite(self, log: Sequence[Entry]) -> io.FileIO:
        if not self._has_started:
            self._set_aside(log)
            self._has_started = True
        if not _marker(self._path).exists():
            self._lock.release()
            self._lock = Lock.take(_marker(self._path), self._path)
        with _files.replacing(self._path) as file:
            file.write(self._lines([map(cell, self._columns)]))
            for start in range(0, len(log), 100):
                file.write(self._lines(map(self._row, log[start : start + 100])))
        self._rows, self._file = len(log), io.FileIO(str(self._path), "a")
        return self._file

    def _add_columns(self, entries: Iterable[Entry]) -> bool:
        before = len(self._columns)
        for entry in entries:
            if not self._keys.issuperset(map(str, entry)):
                fresh = [k for k in map(str, entry) if k not in self._keys and k in self._selection]
                fresh.sort(key=lambda key: (self._selection.rank(key), key not in _FIRST))
                self._columns += fresh
                self._keys.update(map(str, entry))
        return len(self._columns) > before

    def _starts_with(self, log: Sequence[Entry]) -> bool:
        """A copy that left out hidden files is ours if its first row is the log's first entry."""
        header, *rows = [*itertools.islice(self._read(), 2)] or [[]]
        return bool(log and rows and any(rows[0])) and _is_in(header, rows[0], log[0])

    def _set_aside(self, log: Sequence[Entry]) -> None:
        """Keeps the rows of the file that `log` does not have, under their header."""
        if not self._path.exists():
            return
        header, *rows = [*self._read()] or [[]]
        chosen = ({k: v for k, v in each.items() if str(k) in self._selection} for each in log)
        pairs = zip(rows, itertools.chain(chosen, itertools.repeat({})))
        dropped = [row for row, entry in pairs if not _is_in(header, row, entry)]
        if dropped:
            names = (f"{self._path.name}.set-aside-{number}" for number in itertools.count(1))
            target = next(path for path in map(self._path.with_name, names) if not path.exists())
            with _files.replacing(target) as file:
                file.write(self._encode([header, *dropped]))
            say(f"the rows that left {self._path.name} are set aside in {target}")

    def _read(self) -> Iterator[list[str]]:
        with self._path.open(newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
            try:
                yield from csv.reader(file, delimiter=self._delimiter)
            except csv.Error:  # Such as a huge cell. Then nothing matches, and all is kept.
                file.seek(0)
                yield from ([line.rstrip("\r\n")] for line in file)

    def _row(self, entry: Entry) -> Iterator[str]:
        by_name = {str(key): value for key, value in entry.items()}
        return (cell(by_name.get(column)) for column in self._columns)

    def _lines(self, rows: Iterable[Iterable[str]]) -> bytes:
        return self._encode(rows if self._columns else [])

    def _encode(self, rows: Iterable[Iterable[str]]) -> bytes:
        text = io.StringIO()
        csv.writer(text, delimiter=self._delimiter).writerows(rows)
        return encoding.valid_text(text.getvalue()).encode()


def _marker(path: Path) -> Path:
    return path.with_name(f".{path.name}.chainer_tb")


def _is_in(header: list[str], row: list[str], entry: Entry) -> bool:
    """Whether `entry` has all that `row` says."""
    cells = {cell(str(key)): cell(value) for key, value in entry.items()}
    named = itertools.zip_longest(header, row, fillvalue="")
    return all(cells.get(name) == text for name, text in named if text)
