"""A log as a CSV file that is whole at every moment."""

from __future__ import annotations

import collections
import contextlib
import csv
import io
import itertools
import time
from pathlib import Path
from typing import Iterable, Iterator, Sequence

from .. import _files
from .._cells import cell
from .._selection import Selection
from .._store.lock import Lock
from .._tfevents import encoding
from .._warnings import say
from .curves import Entry

_FIRST = ("epoch", "iteration")


def check_table(path: Path) -> None:
    """Says why no table could be written at `path`. Changes nothing."""
    Lock.check(_marker(path), path)
    _files.check_writable(path.parent, "filename")


class Table:
    """Appends rows, and replaces the whole file only to start or to add a column.

    A hidden file beside it is its lock, and marks it as ours, since CSV has no comments.
    """

    def __init__(self, path: Path, selection: Selection, log: Sequence[Entry]) -> None:
        self._path = path
        self._selection = selection
        self._delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
        self._keys: set[str] = set()
        self._columns: list[str] = []
        self._file: io.FileIO | None = None
        #: Encoded lines that the disk has yet to take. With no file open, they are all of them.
        self._waiting: collections.deque[bytes] = collections.deque()
        self._rows = 0
        self._retry = _files.Retry()
        self._has_started = self._is_in_step = False
        is_taken = path.exists() and path.stat().st_size and not _marker(path).exists()
        if path.is_dir() or (is_taken and not self._starts_with(log)):
            raise FileExistsError(
                f"{path} exists, and chainer_tb did not write it. Move it or choose another "
                "filename."
            )
        self._lock = Lock.take(_marker(path), path)

    @property
    def is_behind(self) -> bool:
        return bool(self._waiting)

    def update(self, log: Sequence[Entry], sync: bool) -> None:
        """Makes the file hold one row for each entry. Raises OSError, and can be called again."""
        was_in_step, self._is_in_step = self._is_in_step, False  # Ctrl-C may strike anywhere.
        is_gone = sync and self._file is not None and not self._path.exists()
        new = log[self._rows if was_in_step else 0 :]
        if self._add_columns(new) or is_gone or not was_in_step:
            self._close_file()  # Windows cannot replace a file that is open.
            self._waiting = collections.deque([self._lines([map(cell, self._columns)])])
            new = log
        if new:
            self._waiting.append(self._lines(map(self._row, new)))
        self._rows, started = len(log), time.monotonic()
        try:
            if sync or self._retry.is_due():
                self._write(log)
            if sync and self._file is not None:
                _files.sync(self._file.fileno())
        except OSError:
            self._retry.failed(started)
            self._is_in_step = True
            raise
        self._is_in_step = True

    def close(self) -> None:
        self._close_file()
        self._lock.release()

    def _write(self, log: Sequence[Entry]) -> None:
        if self._file is None:
            if not self._has_started:
                self._set_aside(log)
                self._has_started = True
            if not _marker(self._path).exists():
                self._lock.release()
                self._lock = Lock.take(_marker(self._path), self._path)
            with _files.replacing(self._path) as file:
                file.writelines(self._waiting)
            self._file = io.FileIO(str(self._path), "a")
            self._waiting.clear()
        while self._waiting:
            size = self._file.tell()
            try:
                _files.write_all(self._file, self._waiting[0])
            except OSError:
                with contextlib.suppress(OSError):
                    self._file.truncate(size)
                    self._file.seek(size)
                raise
            self._waiting.popleft()

    def _close_file(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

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
        pairs = zip(rows, itertools.chain(log, itertools.repeat({})))
        dropped = [
            row
            for row, entry in pairs
            if not _is_in(
                header, row, {k: v for k, v in entry.items() if str(k) in self._selection}
            )
        ]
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
