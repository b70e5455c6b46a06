"""Rewinds a folder to a history, then appends to it."""

from __future__ import annotations

import contextlib
import io
import os
import time
from typing import Callable, Iterable, Iterator

from .._files import TEMPORARY, replacing, write_all
from . import encoding, records
from .folder import RunFolder
from .history import History, HistoryGoneError, Span, data_events, locate, recall
from .set_aside import SetAside, pieces_of

_BATCH_BYTES = 4 << 20


class EventWriter:
    """A synchronous writer. The caller holds the folder's lock, and calls `rewind` first.

    A write that fails raises OSError. Its events wait in a backlog, and go into a new file
    with the next write that works.
    """

    def __init__(self, folder: RunFolder, author: str) -> None:
        self._folder = folder
        self._author = author
        self._lengths: dict[str, int] = {}
        self._earlier_ids: list[str] = []
        self._uncut: set[str] = set()
        self._highest_step = -1
        self._file: io.FileIO | None = None
        self._file_id: str | None = None
        self._file_length = 0
        self._backlog: list[bytes] = []
        self.backlog_bytes = 0

    @property
    def history(self) -> History:
        """All that has reached the operating system."""
        return list(self._lengths.items())

    def rewind(
        self, history: History, aside: SetAside, keep: Callable[[bytes], bool] | None = None
    ) -> bool:
        """Makes the folder hold `history` and nothing else. Safe to repeat after a crash.

        Args:
            history: What a writer's `history` once was.
            aside: Takes what is cut.
            keep: Chooses the events to keep, if not all.

        Returns:
            False if only the start of the history could be found.
        """
        folder = self._folder
        for leftover in folder.path.glob(TEMPORARY):
            leftover.unlink(missing_ok=True)
        self._earlier_ids = [file_id for file_id, _ in history]
        if keep is None:
            in_place, missing, self._highest_step = locate(folder, history)
        else:
            in_place, missing = [], [Span(file_id, 0, length) for file_id, length in history]
        self._lengths = dict(in_place)
        self._uncut = {i for i, length in in_place if folder.file(i).stat().st_size == length}
        for file_id in reversed(folder.history_ids()):
            aside.cut(file_id, self._lengths.get(file_id, 0))
        try:
            self._restore(filter(keep, recall(folder, missing)))
        except HistoryGoneError:
            return False
        return True

    def continue_last_file(self) -> None:
        """Appends to the newest file instead of starting one, if live readers would follow."""
        ids = self._folder.own_ids()
        if ids and ids[-1] in self._uncut and not any(pieces_of(self._folder, ids[-1])):
            self._file_id, self._file_length = ids[-1], self._lengths[ids[-1]]
            self._file = io.FileIO(self._folder.file(ids[-1]), "a")

    def start_file(self, events: list[bytes]) -> None:
        """Moves on to a new file. A live Python loader reads the newest file only."""
        self.close()
        self.write(events)

    def events(self) -> Iterator[bytes]:
        """Reads back all that was written, then the backlog."""
        for file_id, length in self.history:
            yield from (event for event, _ in data_events(self._folder, file_id, length))
        yield from self._backlog

    def write(self, events: list[bytes]) -> None:
        """Hands the backlog and `events` to the operating system."""
        self._backlog += events
        self.backlog_bytes += sum(map(len, events))
        try:
            if self._file is None:
                self._open()
            elif self._backlog:
                data = records.frame(self._backlog)
                write_all(self._file, data)
                self._advance(len(data))
        except OSError:
            with contextlib.suppress(OSError):
                self._retire_file()
            raise

    def sync(self) -> None:
        self.write([])
        assert self._file is not None
        os.fsync(self._file.fileno())

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with contextlib.suppress(OSError):
                file.close()

    def _restore(self, events: Iterable[bytes]) -> None:
        for event in events:
            self._backlog.append(event)
            self.backlog_bytes += len(event)
            if self.backlog_bytes > _BATCH_BYTES:
                self.write([])

    def _open(self) -> None:
        self._retire_file()
        file_id = self._folder.new_id(self._author, after=self._earlier_ids)
        path = self._folder.file(file_id)
        header = encoding.file_header(time.time(), purge_from=self._highest_step + 1)
        data = records.frame(header + self._backlog)
        # Through a temporary name, so that retries on a full disk leave no event files behind.
        with replacing(path) as file:
            file.write(data)
        self._file_id, self._file_length = file_id, 0
        self._advance(len(data))
        self._file = io.FileIO(path, "a")

    def _advance(self, size: int) -> None:
        assert self._file_id is not None
        self._file_length += size
        if self._backlog:
            self._lengths[self._file_id] = self._file_length
        self._backlog, self.backlog_bytes = [], 0

    def _retire_file(self) -> None:
        """Drops what a failed write left in the file, since the backlog will repeat it."""
        self.close()
        if self._file_id is not None:
            length = self._lengths.get(self._file_id, 0)
            with contextlib.suppress(FileNotFoundError):
                os.truncate(self._folder.file(self._file_id), length)
            for event, _ in data_events(self._folder, self._file_id, length):
                self._highest_step = max(self._highest_step, encoding.step_of(event))
            self._file_id = None
