"""`--images`: puts the pictures that a script saves on the board."""

from __future__ import annotations

import os
import re
import time
import zlib
from pathlib import Path
from typing import Sequence

import chainer
from chainer.training import Trainer

from ..._base.files import Stamp
from ..._base.warnings import WarnOnce
from ..._record import snapshots
from ..._record.values import image_file
from ..trainer import log_follower, reporting
from ..trainer.loop import Listener, Loop
from ..trainer.triggers import every_iteration
from .changed_files import ChangedFiles
from .timeline import Timeline

#: A file that cannot be read is taken as half written, until it has not changed for this long.
_WAIT_SECONDS = 10


class SavedImages(Listener, chainer.training.Extension):  # type: ignore[misc]
    """Looks for pictures at the end of each iteration."""

    trigger = staticmethod(every_iteration)
    priority = log_follower.PRIORITY + 5

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns
        self._files: PictureFiles | None = None
        self._has_snapshot = False

    def initialize(self, trainer: Trainer) -> None:
        self.loop = Loop.join(trainer, self)

    def __call__(self, trainer: Trainer) -> None:
        """`end` does the work, after all other extensions."""

    def finalize(self) -> None:
        if hasattr(self, "loop"):
            self.loop.leave(self)

    def serialize(self, serializer: chainer.AbstractSerializer) -> None:
        if snapshots.is_saving(serializer):
            self._has_snapshot = True  # So all files are scanned, or a resume would lose some.
        else:
            self._files = None

    def begin(self) -> None:
        if self._files is not None:
            return
        if reporting.is_wanted(self.loop.trainer):
            out = Path(os.path.abspath(self.loop.trainer.out))
            self._files = PictureFiles(self._patterns, [out])
        else:
            self.loop.leave(self)

    def end(self) -> None:
        self._look(must_scan=self._has_snapshot)

    def stop(self, error: BaseException | None) -> None:
        self._look(must_scan=True)
        files, self._files = self._files, None
        if error is None and files is not None:
            files.warn_of_the_rest()

    def _look(self, must_scan: bool) -> None:
        if self._files is not None:
            self._has_snapshot = False
            for tag, due in self._files.look(self.loop.step, must_scan).items():
                reporting.deliver(self.loop.trainer, {tag: reporting.Backdated(due)})


class PictureFiles:
    """Reads the files that have changed. A pattern is relative to each of `folders`.

    They are given out once no earlier change can still be found, since a tag's steps must rise.
    Those of one tag and step become one value.
    """

    def __init__(self, patterns: Sequence[str], folders: Sequence[Path]) -> None:
        self._folders = folders
        places = {
            (pattern, folder / _relative(pattern, folder)): folder
            for pattern in patterns
            for folder in folders
        }
        self._watched = [
            (pattern, ChangedFiles(folder, _relative(pattern, folder)))
            for (pattern, _), folder in places.items()
        ]
        self._unmatched, self._timeline = set(patterns), Timeline(folders[0])
        self._warn = WarnOnce()
        #: The stamp and the checksum with which each file was last read.
        self._read: dict[str, tuple[object, int]] = {}
        #: For each file that could not be read: since when, its tag, and the cause.
        self._waiting: dict[str, tuple[float, str, str]] = {}
        #: The pictures to write, by tag, step and path.
        self._ready: dict[str, dict[int, dict[str, bytes]]] = {}
        self._written_at: dict[str, int] = {}

    def look(self, now: int, must_scan: bool) -> dict[str, dict[int, image_file.ImageFiles]]:
        """The pictures to write, by tag and step. The step `now` has just ended."""
        self._timeline.end(now)
        # One pattern's scan is of no use alone, as nothing is given out until all are complete.
        must_scan = must_scan or any(files.is_due() for _, files in self._watched)
        for pattern, files in self._watched:
            found = files.poll(must_scan)
            for path in sorted(found, key=lambda path: (len(path), path)):
                self._unmatched.discard(pattern)
                # A file's time lags by up to a tick of the clock, so it is the second choice.
                step = self._timeline.step_at(found[path].nanoseconds)
                step = now if path in files.just_saved else step
                self._take(path, found[path], self._tag(files, path), step)
        if self._waiting:
            self._give_up(time.monotonic() - _WAIT_SECONDS)
        if not all(files.is_complete for _, files in self._watched):
            return {}
        self._timeline.forget()
        return self._due_at(now)

    def warn_of_the_rest(self) -> None:
        """Training has ended."""
        self._give_up(time.monotonic())
        for pattern in sorted(self._unmatched):
            where = self._folders[-1] / _relative(pattern, self._folders[-1])
            self._warn(pattern, f"--images: no file that matches {where} was saved.")

    def _take(self, path: str, stamp: Stamp, tag: str, step: int) -> None:
        try:
            if not os.path.isfile(path):
                return
            data = image_file.read_bytes(Path(path))
            before, self._read[path] = self._read.get(path), (stamp, zlib.crc32(data))
            if before != self._read[path]:
                picture = image_file.checked(data)
                step = max(step, self._written_at.get(tag, -1) + 1)
                self._ready.setdefault(tag, {}).setdefault(step, {})[path] = picture
                self._waiting.pop(path, None)
        except Exception as error:  # Pillow raises many kinds.
            self._waiting[path] = time.monotonic(), tag, str(error)

    def _due_at(self, now: int) -> dict[str, dict[int, image_file.ImageFiles]]:
        """A tag takes one value a step, so any more wait for the next."""
        due = {}
        for tag, by_step in list(self._ready.items()):
            steps = sorted(step for step in by_step if step <= now)
            if steps:
                self._written_at[tag] = steps[-1]
                due[tag] = {s: image_file.ImageFiles(list(by_step.pop(s).values())) for s in steps}
            if not by_step:
                del self._ready[tag]
        return due

    def _give_up(self, before: float) -> None:
        for path, (since, tag, cause) in list(self._waiting.items()):
            if since <= before:
                del self._waiting[path]
                if os.path.exists(path):  # If not, it was a temporary file.
                    self._warn(("broken", tag), f"--images: {path} is skipped: {cause}.")

    def _tag(self, files: ChangedFiles, path: str) -> str:
        """`preview/image_0100.png` gives `images/preview/image`."""
        root = Path(files.root)
        out = next((each for each in self._folders if each in (root, *root.parents)), None)
        fixed = [root.name] if out is None else root.relative_to(out).parts
        names = Path(os.path.splitext(os.path.relpath(path, root))[0]).parts
        plain = (re.sub(r"[-_. ]*[0-9]+", "", name).strip("-_. ") for name in names)
        return "/".join(filter(None, ["images", *fixed, *plain]))


def _relative(pattern: str, folder: Path) -> Path:
    """A pattern is relative to `folder`, unless it leads there from the working directory."""
    given = Path(os.path.expanduser(pattern))
    typed = Path(os.path.abspath(given))
    return typed.relative_to(folder) if folder in typed.parents else given
