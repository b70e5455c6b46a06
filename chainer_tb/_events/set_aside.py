"""Keeps what leaves the charts, where TensorBoard does not look.

An event file is never appended to after a cut, so an id and an offset name the same bytes for
ever. A set-aside piece carries both in its name, which is how a later resume finds it again.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Iterator, NamedTuple

from . import encoding, records
from .files import replacing, sync_folder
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
        if self._path is not None:
            message = f"chainer_tb: what left the charts is set aside in {self._path}"
            print(message, file=sys.stderr)

    def _copy(self, source: Path, start: int, end: int, name: str) -> None:
        with source.open("rb") as reader, replacing(self._make_folder() / name) as writer:
            reader.seek(start)
            shutil.copyfileobj(reader, writer, 1 << 20)
            writer.truncate(end - start)

    def _make_folder(self) -> Path:
        numbers = itertools.count(1)
        while self._path is None:
            path = self._folder.path / _FOLDER / f"{next(numbers):04d}"
            with contextlib.suppress(FileExistsError):
                path.mkdir(parents=True)
                self._path = path
                sync_folder(path.parent)
                sync_folder(self._folder.path)
            if not path.parent.is_dir():
                raise NotADirectoryError(f"{path.parent} is not a folder")
        return self._path
