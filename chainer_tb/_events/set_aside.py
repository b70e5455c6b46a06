"""Keeps what leaves the charts, where TensorBoard does not look.

An event file is never appended to after a cut, so an id and an offset name the same bytes for
ever. A set-aside piece carries both in its name, which is how a later resume finds it again.
"""

from __future__ import annotations

import itertools
import os
import re
import shutil
from pathlib import Path
from typing import Iterator, NamedTuple

from .._files import replacing, sync_folder
from .._warnings import say
from . import encoding, records
from .folder import RunFolder

_FOLDER = "set-aside"


class Piece(NamedTuple):
    start: int
    end: int
    path: Path


def pieces_of(folder: RunFolder, file_id: str) -> Iterator[Piece]:
    """The parts of an event file that earlier resumes cut off."""
    for path in (folder.path / _FOLDER).glob(f"*/{file_id}.*.records"):
        span = re.search(r"\.(\d+)-(\d+)\.records$", path.name)
        if span:
            yield Piece(int(span[1]), int(span[2]), path)


class SetAside:
    """What one start of a run sets aside. Its folder appears with the first thing in it."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._path: Path | None = None

    def cut(self, file_id: str, keep: int) -> None:
        """Shortens an event file to `keep` bytes, once the rest is safe on disk."""
        source = self._folder.file(file_id)
        size = source.stat().st_size
        if size <= keep:
            return
        end, has_data = keep, False
        for event in records.read(source, keep):
            end += len(event) + records.OVERHEAD
            has_data = has_data or not encoding.is_header(event)
        if has_data:
            self._copy(source, keep, end, f"{file_id}.{keep}-{end}.records")
        if not records.is_torn(source, end):
            self._copy(source, end, size, f"{file_id}.{end}-{size}.damaged")
        # Not renamed or deleted, even when empty: that would stop a live TensorBoard.
        with source.open("r+b") as file:
            file.truncate(keep)
            os.fsync(file.fileno())

    def copy(self, source: Path) -> None:
        self._copy(source, 0, source.stat().st_size, source.name)

    def announce(self) -> None:
        if self._path is not None and any(self._path.iterdir()):
            say(f"what left the charts is set aside in {self._path}")

    def _copy(self, source: Path, start: int, end: int, name: str) -> None:
        with source.open("rb") as reader, replacing(self._make_folder() / name) as writer:
            reader.seek(start)
            shutil.copyfileobj(reader, writer, 1 << 20)
            writer.truncate(end - start)

    def _make_folder(self) -> Path:
        if self._path is None:
            paths = (self._folder.path / _FOLDER / f"{n:04d}" for n in itertools.count(1))
            path = next(path for path in paths if not (path.exists() and any(path.iterdir())))
            path.mkdir(parents=True, exist_ok=True)
            sync_folder(path.parent)
            sync_folder(self._folder.path)
            self._path = path
        return self._path
