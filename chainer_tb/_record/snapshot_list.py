"""The file in a run's folder that lists the snapshots which its trainer took."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import Iterator, NamedTuple

from crc32c import crc32c

from .state import RunState
from .store.folder import RunFolder

NAME = "snapshots.chainer_tb.jsonl"

#: The end of an npz file has the checksums of its arrays.
_TAIL = 1 << 16


class Snapshot(NamedTuple):
    #: From the run's folder.
    path: str
    iteration: int
    #: Set only if an epoch had just ended.
    epoch: int | None
    #: The tags that have the epoch as their step.
    by_epoch: list[str]
    #: The last event file at that time, and its length.
    position: tuple[str, int]
    #: The file's size and the checksum of its end, which tell if it was overwritten.
    signature: list[int]

    @classmethod
    def of(
        cls, path: Path, folder: Path, iteration: int, epoch: int | None, state: RunState
    ) -> Snapshot:
        """Raises LookupError if the run had no events."""
        by_epoch = sorted(state.steps) if state.is_by_epoch else []
        relative = Path(os.path.relpath(path, folder)).as_posix()
        return cls(relative, iteration, epoch, by_epoch, state.history[-1], _signature(path))

    def step_of(self, tag: str) -> int | None:
        return self.epoch if tag in self.by_epoch else self.iteration

    def file_in(self, folder: Path) -> Path | None:
        """The file, if it is unchanged and no restart has taken its steps off the charts."""
        path, (file_id, length) = Path(os.path.normpath(folder / self.path)), self.position
        with contextlib.suppress(OSError, ValueError):
            is_on_charts = RunFolder(folder).file(file_id).stat().st_size >= length
            if is_on_charts and path.is_file() and _signature(path) == self.signature:
                return path
        return None


def append(folder: Path, snapshot: Snapshot) -> None:
    with (folder / NAME).open("ab") as file:
        # The line end comes first, in case a full disk has cut the last line short.
        file.write(b"\n" + json.dumps(snapshot._asdict()).encode())


def read(folder: Path) -> Iterator[Snapshot]:
    """Oldest first."""
    with contextlib.suppress(OSError):
        for line in (folder / NAME).read_bytes().split(b"\n"):
            with contextlib.suppress(ValueError, LookupError, TypeError):
                path, iteration, epoch, by_epoch, (file_id, length), signature = map(
                    json.loads(line).__getitem__, Snapshot._fields
                )
                steps = int(iteration), None if epoch is None else int(epoch)
                position = str(file_id), int(length)
                yield Snapshot(str(path), *steps, list(by_epoch), position, signature)


def _signature(path: Path) -> list[int]:
    with path.open("rb") as file:
        size = file.seek(0, 2)
        file.seek(max(0, size - _TAIL))
        return [size, crc32c(file.read())]
