"""Appends to a history, and keeps what the disk will not take yet."""

from __future__ import annotations

import contextlib
import io
import itertools
import time
from typing import Callable, Iterable

from .. import _files
from .._tfevents import encoding, records
from .backlog import Backlog, Chunk
from .folder import RunFolder
from .history import History
from .rewinding import Position
from .set_aside import pieces_of


class Appender:
    """A synchronous writer. The caller holds the folder's lock.

    A write that fails goes to `on_error`, and waits in the backlog for a later one that works.

    Attributes:
        written: The number of bytes that have reached the operating system.
    """

    def __init__(self, folder: RunFolder, author: str, on_error: Callable[[OSError], None]) -> None:
        self.backlog = Backlog()
        self.written = 0
        self._folder = folder
        self._author = author
        self._on_error = on_error
        self._retry = _files.Retry()
        self._lengths: dict[str, int] = {}
        self._highest = self._highest_before = -1
        self._file: io.FileIO | None = None
        self._file_id, self._end = "", 0
        #: A file that ends in the part of a failed write.
        self._torn_id = ""

    @property
    def history(self) -> History:
        """All that has reached the operating system."""
        return list(self._lengths.items())

    def go_to(self, position: Position) -> None:
        """Goes on from a history that is in place, in a new file."""
        self.end_file()
        self._lengths = dict(position.history)
        self._highest = max(position.highest, self._highest if self.backlog.size else -1)
        self._highest_before = position.highest

    def continue_last_file(self) -> None:
        """Appends to the newest file instead of starting one, if that harms no reader or copy."""
        last = "".join(self._folder.own_ids()[-1:])
        is_whole = last in self._lengths and not any(pieces_of(self._folder, last))
        if is_whole and self._folder.file(last).stat().st_nlink <= 1:
            self._open(last)

    def write(self, step: int, chunks: list[Chunk]) -> None:
        """Hands the backlog, then records with steps up to `step`, to the operating system."""
        if step > self._highest:
            self._highest = step
        if self._file is not None and not self.backlog.size:
            try:
                self._append(b"".join([data for _, data in chunks]))
                return
            except OSError as error:
                failure: OSError | None = error
        else:
            failure = None
        self.backlog.add(chunks)
        failure = self._drain(self._retry.is_due()) or failure
        if failure is not None:
            self._on_error(failure)

    def flush(self, sync: bool = False) -> None:
        """Tries the whole backlog now. With `sync`, what is written survives a power cut."""
        failure = self._drain(True)
        if sync and self._file is not None:
            try:
                _files.sync(self._file.fileno())
            except OSError as error:
                failure = error
        if failure is not None:
            self._on_error(failure)

    def write_what_fits(self) -> None:
        """The last try. Each heavy value is on its own, so that one cannot hold up the rest."""
        for chunk in self.backlog.take_heavy():
            try:
                self._start_file([chunk[1]])
            except OSError:
                self.backlog.add([chunk])

    def is_gone(self) -> bool:
        """Whether the open file was deleted or moved away."""
        return self._file is not None and not self._folder.file(self._file_id).exists()

    def put_back(self) -> None:
        """Saves the open file, which is gone, under its name again."""
        assert self._file is not None
        _files.copy_open(self._file, self._folder.file(self._file_id))

    def end_file(self) -> None:
        """Makes the next write start a new file. A later sync would not cover this one."""
        if self._file is not None:
            with contextlib.suppress(OSError):
                _files.sync(self._file.fileno())
        self.close_file()

    def close_file(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            self._highest_before = self._highest
            with contextlib.suppress(OSError):
                file.close()

    def _drain(self, with_heavy: bool) -> OSError | None:
        """Writes the backlog in its order if it can, and else at least the light part."""
        failure = None
        if with_heavy and self.backlog.has_heavy():
            started = time.monotonic()
            try:
                self._start_file(self.backlog.in_order())
                self.backlog.clear()
            except OSError as error:
                failure = error
                self._retry.failed(started)
        try:
            while self._file is None or self.backlog.has_light():
                batch = self.backlog.next_light()
                if self._file is None:
                    self._start_file(batch)
                else:
                    self._append(b"".join(batch))
                self.backlog.remove_light(len(batch))
        except OSError as error:
            failure = error
        return failure

    def _append(self, data: bytes) -> None:
        assert self._file is not None
        try:
            _files.write_all(self._file, data)
        except OSError:
            # A live reader may have seen a part of it, so the file gets no more.
            self._torn_id = self._file_id
            self.close_file()
            with contextlib.suppress(OSError):
                self._mend()
            raise
        if data:
            self._lengths[self._file_id] = self._end = self._end + len(data)
            self.written += len(data)

    def _start_file(self, parts: Iterable[bytes]) -> None:
        self._mend()
        file_id = self._folder.new_id(self._author, after=self._lengths)
        purge_from = 1 + (self._highest_before if self._file is None else self._highest)
        header = records.frame(encoding.file_header(time.time(), purge_from))
        # Through a temporary name, so that retries on a full disk leave no event files behind.
        with _files.replacing(self._folder.file(file_id)) as file:
            file.writelines(itertools.chain([header], parts))
            size = file.tell()
        if size > len(header):
            self._lengths[file_id] = size
            self.written += size
        self.end_file()
        self._open(file_id)

    def _open(self, file_id: str) -> None:
        # Readable too, for `put_back`.
        file = io.FileIO(str(self._folder.file(file_id)), "a+")
        self._file_id, self._end = file_id, file.seek(0, io.SEEK_END)
        self._file = file

    def _mend(self) -> None:
        """Drops what a failed write left in a file, since the backlog repeats it."""
        if self._torn_id:
            with contextlib.suppress(FileNotFoundError):
                length = self._lengths.get(self._torn_id, 0)
                _files.shorten(self._folder.file(self._torn_id), length)
            self._torn_id = ""
