"""Appends records to the newest event file."""

from __future__ import annotations

import contextlib
import io
import math
import time

from ..._base import files as _files
from ..tfevents import encoding, records
from .folder import RunFolder
from .history import History
from .rewinding import Position
from .set_aside import pieces_of

#: This many of the newest files stay open, so that they can be saved if the folder is deleted.
_MAX_OPEN_FILES = 32
#: A mirror sends a changed file whole, so a file ends with the write that takes it past this size.
FILE_BYTES = 8 << 20


class Appender:
    """An append either happens whole, or raises OSError and leaves `history` as it was.

    The caller holds the folder's lock.

    Attributes:
        written: The number of bytes that have reached the operating system.
    """

    def __init__(self, folder: RunFolder, author: str) -> None:
        self.written = 0
        self._folder = folder
        self._author = author
        self._lengths: dict[str, int] = {}
        self._highest = -1
        self._open_files: dict[str, io.FileIO] = {}
        #: The file that takes appends. While it is None, the next write starts a new one.
        self._file: io.FileIO | None = None
        self._file_id, self._end, self._synced_end = "", 0, 0
        self._failed_size = math.inf
        self._has_partial_record = False

    @property
    def history(self) -> History:
        """All that has reached the operating system."""
        return list(self._lengths.items())

    def go_to(self, position: Position) -> None:
        """Continues from a history that is on disk, in a new file."""
        self.end_file()
        self.close()
        self._highest, self._has_partial_record = position.highest, False
        self._lengths = dict(position.history)

    def continue_last_file(self) -> None:
        """Appends to the newest file instead of starting one, if that harms no reader or copy."""
        last = "".join(self._folder.own_ids()[-1:])
        is_whole = last in self._lengths and not any(pieces_of(self._folder, last))
        if is_whole and self._folder.file(last).stat().st_nlink <= 1:
            self._open(last)

    def write(self, step: int, data: bytes) -> None:
        """Hands records with steps up to `step` to the operating system."""
        file, size = self._file, len(data)
        # A size that has failed is tried in a new file, so that another failure ends no file.
        if file is None or size >= self._failed_size:
            self._start_file(data)
        elif size:
            try:
                _files.write_all(file, data)
            except OSError:
                # A live reader may have seen a part of it, so the file gets no more.
                self._failed_size, self._has_partial_record = size, True
                self.end_file()
                with contextlib.suppress(OSError):
                    self._drop_partial_record()
                raise
            self._end += size
            self._lengths[self._file_id], self.written = self._end, self.written + size
        if step > self._highest:
            self._highest = step
        if self._end >= FILE_BYTES and size:
            # Not at the next write, because a reader takes a gap between files for a restart.
            self.end_file()
            with contextlib.suppress(OSError):  # The data is written, and the next write retries.
                self._start_file(b"")

    def sync(self) -> None:
        """Makes what was written survive a power cut."""
        if self._file is not None and self._end > self._synced_end:
            _files.sync(self._file.fileno())
            self._synced_end = self._end

    def is_appending(self) -> bool:
        return self._file is not None

    def end_file(self) -> None:
        """Makes the next write start a new file."""
        with contextlib.suppress(OSError):
            self.sync()
        self._file = None

    def has_lost_files(self) -> bool:
        """Whether any was deleted or moved away."""
        ids = {*self._lengths, *self._open_files}
        return not all(self._folder.file(file_id).exists() for file_id in ids)

    def save_lost_files(self) -> None:
        """Writes those that are still open back under their names."""
        for file_id, file in self._open_files.items():
            if not self._folder.file(file_id).exists():
                _files.copy_open(file, self._folder.file(file_id))

    def close(self, keep: int = 0) -> None:
        """Closes all but the newest `keep` files."""
        self._file = None
        while len(self._open_files) > keep:
            with contextlib.suppress(OSError):
                self._open_files.pop(next(iter(self._open_files))).close()

    def _start_file(self, data: bytes) -> None:
        self._drop_partial_record()
        file_id = self._folder.new_id(self._author, after=self._lengths)
        header = records.frame(encoding.file_header(time.time(), purge_from=self._highest + 1))
        # Through a temporary name, so that retries on a full disk leave no event files behind.
        with _files.replacing(self._folder.file(file_id)) as file:
            file.writelines([header, data])
        if data:
            size = len(header) + len(data)
            self._lengths[file_id], self.written = size, self.written + size
        if len(data) >= self._failed_size:
            self._failed_size = math.inf
        self.end_file()
        self.close(keep=_MAX_OPEN_FILES - 1)
        with contextlib.suppress(OSError):  # The data is written, so this must not raise.
            self._open(file_id)

    def _open(self, file_id: str) -> None:
        file = self._open_files[file_id] = io.FileIO(str(self._folder.file(file_id)), "a+")
        self._end = self._synced_end = file.seek(0, io.SEEK_END)
        self._file_id = file_id
        self._file = file

    def _drop_partial_record(self) -> None:
        if self._has_partial_record:
            with contextlib.suppress(FileNotFoundError):
                length = self._lengths.get(self._file_id, 0)
                _files.shorten(self._folder.file(self._file_id), length)
            self._has_partial_record = False
