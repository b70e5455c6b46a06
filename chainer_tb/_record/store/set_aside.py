"""Keeps what leaves the charts, where TensorBoard does not look.

An event file is never appended to after a cut, so an id and an offset name the same bytes for
ever. A set-aside piece carries both in its name, which is how a later resume finds it again.
"""

from __future__ import annotations

import itertools
import re
from pathlib import Path
from typing import Iterator

from ..._base.files import copy_part, shorten, sync_folder
from ..._base.warnings import say
from ..tfevents import encoding, records
from .folder import RunFolder
from .history import is_torn, read_records

SET_ASIDE = "set-aside"


def pieces_of(folder: RunFolder, file_id: str) -> Iterator[tuple[int, int, Path]]:
    """The start, the end and the path of each part that a resume has cut off an event file."""
    for path in (folder.path / SET_ASIDE).glob(f"*/{file_id}.*.records"):
        span = re.search(r"\.(\d+)-(\d+)\.records$", path.name)
        if span:
            yield int(span[1]), int(span[2]), path


class SetAside:
    """What one start of a run sets aside. Its folder appears with the first thing in it."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._path: Path | None = None
        self._filled: Path | None = None
        self._announced: Path | None = None

    def cut(self, file_id: str, keep: int) -> None:
        """Shortens an event file to `keep` bytes, once the rest is safe on disk."""
        self.copy_tail(file_id, keep)
        # Not renamed or deleted, even when empty: that would stop a live TensorBoard.
        shorten(self._folder.file(file_id), keep)

    def copy_tail(self, file_id: str, keep: int) -> None:
        source = self._folder.file(file_id)
        size = source.stat().st_size
        if size <= keep:
            return
        end, has_data = keep, False
        for event in read_records(source, keep):
            end += len(event) + records.OVERHEAD
            has_data = has_data or not encoding.is_header(event)
        if has_data:
            self._copy(source, keep, end, f"{file_id}.{keep}-{end}.records")
        if not is_torn(source, end):
            self._copy(source, end, size, f"{file_id}.{end}-{size}.damaged")

    def copy(self, source: Path) -> None:
        self._copy(source, 0, source.stat().st_size, source.name)

    def announce(self) -> None:
        """Says where things went, once for each folder."""
        if self._filled != self._announced:
            self._announced = self._filled
            say(f"what left the charts is set aside in {self._filled}")

    def _copy(self, source: Path, start: int, end: int, name: str) -> None:
        copy_part(source, start, end, self._make_folder() / name)
        self._filled = self._path

    def _make_folder(self) -> Path:
        if self._path is None or not self._path.exists():
            paths = (self._folder.path / SET_ASIDE / f"{n:04d}" for n in itertools.count(1))
            path = next(path for path in paths if not (path.exists() and any(path.iterdir())))
            path.mkdir(parents=True, exist_ok=True)
            sync_folder(path.parent)
            sync_folder(self._folder.path)
            self._path = path
        return self._path
