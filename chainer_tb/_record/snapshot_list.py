"""The file in a run's folder that lists the snapshots which its trainer or its loop took."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from crc32c import crc32c

from .state import RunState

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
    #: It holds the whole trainer, and not one model. Version 0.1.0 did not say.
    is_of_trainer: bool = False
    #: For an unedited loop, what a resume needs. `_chainer/loops/checkpoints.py` writes it.
    loop: dict[str, Any] | None = None

    @classmethod
    def of(
        cls, path: Path, folder: Path, iteration: int, epoch: int | None, state: RunState
    ) -> Snapshot:
        """Raises LookupError if the run had no events."""
        by_epoch = sorted(state.steps) if state.is_by_epoch else []
        relative = Path(os.path.relpath(path, folder)).as_posix()
        return cls(relative, iteration, epoch, by_epoch, state.history[-1], signature_of(path))

    def step_of(self, tag: str) -> int | None:
        return self.epoch if tag in self.by_epoch else self.iteration

    def file_in(self, folder: Path) -> Path | None:
        """The file, if it is unchanged."""
        path = Path(os.path.normpath(folder / self.path))
        with contextlib.suppress(OSError, ValueError):
            if path.is_file() and signature_of(path) == self.signature:
                return path
        return None


def append(folder: Path, snapshot: Snapshot) -> None:
    with (folder / NAME).open("ab") as file:
        # The line end comes first, in case a full disk has cut the last line short.
        file.write(b"\n" + json.dumps(snapshot._asdict()).encode())


def rebase(old: Path, new: Path) -> None:
    """The run's folder has moved from `old` to `new`, and the files have not."""
    for each in list(read(new)):
        path = Path(os.path.relpath(os.path.normpath(old / each.path), new)).as_posix()
        append(new, each._replace(path=path))


def read(folder: Path) -> Iterator[Snapshot]:
    """Oldest first."""
    with contextlib.suppress(OSError):
        for line in (folder / NAME).read_bytes().split(b"\n"):
            with contextlib.suppress(ValueError, AttributeError, TypeError):
                saved = Snapshot(
                    **{k: v for k, v in json.loads(line).items() if k in Snapshot._fields}
                )
                file_id, length = saved.position
                yield saved._replace(
                    path=str(saved.path),
                    iteration=int(saved.iteration),
                    epoch=None if saved.epoch is None else int(saved.epoch),
                    by_epoch=list(saved.by_epoch),
                    position=(str(file_id), int(length)),
                )


def signature_of(path: Path) -> list[int]:
    with path.open("rb") as file:
        size = file.seek(0, 2)
        file.seek(max(0, size - _TAIL))
        return [size, crc32c(file.read())]
