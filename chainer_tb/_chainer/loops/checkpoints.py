"""Notes at which step a script saved each file, and knows that file again when it is loaded.

A file is known by its content, so it may be renamed or copied in between.
"""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable, NamedTuple

from crc32c import crc32c

from ..._base.files import names_in, stamp_of
from ..._base.names import suffix_of
from ..._record import snapshot_list
from ..._record.snapshot_list import Snapshot
from ..._record.state import RunState

if TYPE_CHECKING:
    from .loop_run import LoopRun

_numbers = itertools.count()


class File(NamedTuple):
    """A file that a serializer used. `path` is None if it is in memory."""

    path: Path | None
    checksum: str

    @classmethod
    def of(cls, given: Any) -> File:
        """Takes what a serializer was given. The checksum is empty if that cannot be read."""
        if isinstance(given, io.BytesIO):
            return cls(None, _checksum([given.getvalue()]))
        with contextlib.suppress(OSError, TypeError, AttributeError, ValueError):
            is_path = isinstance(given, (str, bytes, os.PathLike))
            path = Path(os.path.abspath(os.fsdecode(given if is_path else given.name)))
            if not is_path:
                given.flush()
            elif not (path.exists() or isinstance(given, str)):  # NumPy adds this to a Path.
                path = path.with_name(f"{path.name}.npz")
            if path.is_file():
                with path.open("rb") as file:
                    return cls(path, _checksum(iter(functools.partial(file.read, 1 << 20), b"")))
        return cls(None, "")


class SavedFile:
    """A file that this process has saved, at these steps of a run's models."""

    def __init__(self, file: File, step: int, steps: dict[str, int]) -> None:
        self.file, self.step, self.steps = file, step, steps
        self._stamp = file.path and stamp_of(file.path)
        self.signature = snapshot_list.signature_of(file.path) if file.path else []

    def follow_rename(self) -> bool:
        """Scripts save under a temporary name, and rename. Returns whether it has found that."""
        path = self.file.path
        if path is None or path.exists():
            return False
        beside = (path.with_name(name) for name in names_in(path.parent))
        found = next((each for each in beside if stamp_of(each) == self._stamp), None)
        self.file = self.file._replace(path=found)
        return found is not None

    def note(self, folder: Path, state: RunState | None, curves: dict[str, Any]) -> None:
        """Lists it with the run as it is now. A later line for the same file replaces this one."""
        if state is None or not state.history:
            return
        place = {"history": state.history, "waiting": state.waiting, "complete": False}
        loop = {"checksum": self.file.checksum, "steps": self.steps, "place": place}
        with contextlib.suppress(OSError, ValueError):
            path = Path(os.path.relpath(self.file.path or folder, folder)).as_posix()
            listed = Snapshot(path, self.step, None, [], state.history[-1], self.signature)
            snapshot_list.append(folder, listed._replace(loop={**loop, "curves": curves}))


class LoadedFile(NamedTuple):
    """A file that the script has loaded into a model."""

    file: File
    number: int
    #: Its run's folder and its line there, if we saw it saved.
    folder: Path | None = None
    snapshot: Snapshot | None = None
    #: That run, if this process has it.
    run: LoopRun | None = None

    @classmethod
    def find(cls, file: File, outs: Iterable[Path]) -> LoadedFile:
        """Runs with the same seed save equal files, so the one saved at this path is preferred."""
        runs = [out / name for out in outs for name in names_in(out) if suffix_of(name) is not None]
        runs.sort(key=lambda folder: stamp_of(folder / snapshot_list.NAME) or ())
        found = [
            (folder, each)
            for folder in runs
            for each in snapshot_list.read(folder)
            if each.loop and each.loop.get("checksum") == file.checksum
        ]
        here = [
            each for each in found if Path(os.path.normpath(each[0] / each[1].path)) == file.path
        ]
        folder, snapshot = (here or found)[-1] if found else (None, None)
        return cls(file, next(_numbers), folder, snapshot)

    @property
    def saved(self) -> dict[str, Any]:
        """What `SavedFile.note` wrote. It is empty for a file that we do not know."""
        return (self.snapshot and self.snapshot.loop) or {}

    def step_of(self, model: str) -> int:
        return int(self.saved["steps"].get(model, self.snapshot.iteration)) if self.snapshot else 0


def _checksum(parts: Iterable[bytes]) -> str:
    size = crc = 0
    for part in parts:
        size, crc = size + len(part), crc32c(part, crc)
    return f"{size}-{crc:08x}"
