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
    """Looks for pictures at the end of each iteration, and reads the files that changed.

    They are delivered once no earlier change can still be found, since a tag's steps must rise.
    Those of one tag and step become one value.
    """

    trigger = staticmethod(every_iteration)
    priority = log_follower.PRIORITY + 5

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns
        self._watched: dict[str, ChangedFiles] = {}
        self._unmatched: set[str] = set()
        self._warn = WarnOnce()
        #: The stamp and the checksum with which each file was last read.
        self._read: dict[str, tuple[object, int]] = {}
        #: For each file that could not be read: since when, its tag, and the cause.
        self._waiting: dict[str, tuple[float, str, str]] = {}
        #: The pictures to write, by tag, step and path.
        self._ready: dict[str, dict[int, dict[str, bytes]]] = {}
        self._written_at: dict[str, int] = {}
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
            self._watched, self._ready, self._written_at = {}, {}, {}

    def begin(self) -> None:
        if self._watched:
            return
        if not reporting.is_wanted(self.loop.trainer):
            self.loop.leave(self)
            return
        self._out = Path(os.path.abspath(self.loop.trainer.out))
        self._watched = {p: ChangedFiles(self._out, self._from_out(p)) for p in self._patterns}
        self._unmatched = set(self._patterns)
        self._timeline = Timeline(self._out)

    def end(self) -> None:
        self._look(must_scan=self._has_snapshot)
        if self._waiting:
            self._give_up(time.monotonic() - _WAIT_SECONDS)

    def stop(self, error: BaseException | None) -> None:
        self._look(must_scan=True)
        self._watched = {}
        if error is None:
            self._give_up(time.monotonic())
            for pattern in sorted(self._unmatched):
                where = self._out / self._from_out(pattern)
                self._warn(pattern, f"--images: no file that matches {where} was saved.")

    def _from_out(self, pattern: str) -> Path:
        """A pattern is relative to `out`, unless it leads there from the working directory."""
        given = Path(os.path.expanduser(pattern))
        typed = Path(os.path.abspath(given))
        return typed.relative_to(self._out) if self._out in typed.parents else given

    def _look(self, must_scan: bool) -> None:
        if not self._watched:
            return
        self._has_snapshot = False
        self._timeline.end(self.loop.step)
        # One pattern's scan is of no use alone, as nothing is delivered until all are complete.
        must_scan = must_scan or any(files.is_due() for files in self._watched.values())
        for pattern, files in self._watched.items():
            found = files.poll(must_scan)
            for path in sorted(found, key=lambda path: (len(path), path)):
                self._unmatched.discard(pattern)
                # A file's time lags by up to a tick of the clock, so it is the second choice.
                step = self._timeline.step_at(found[path].nanoseconds)
                step = self.loop.step if path in files.just_saved else step
                self._take(path, found[path], self._tag(files, path), step)
        if all(files.is_complete for files in self._watched.values()):
            self._timeline.forget()
            self._deliver()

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

    def _deliver(self) -> None:
        """A tag takes one value an iteration, so any more wait for the next."""
        for tag, by_step in list(self._ready.items()):
            steps = sorted(step for step in by_step if step <= self.loop.step)
            due = {step: image_file.ImageFiles(list(by_step.pop(step).values())) for step in steps}
            if due:
                self._written_at[tag] = steps[-1]
                reporting.deliver(self.loop.trainer, {tag: reporting.Backdated(due)})
            if not by_step:
                del self._ready[tag]

    def _give_up(self, before: float) -> None:
        for path, (since, tag, cause) in list(self._waiting.items()):
            if since <= before:
                del self._waiting[path]
                if os.path.exists(path):  # If not, it was a temporary file.
                    self._warn(("broken", tag), f"--images: {path} is skipped: {cause}.")

    def _tag(self, files: ChangedFiles, path: str) -> str:
        """`preview/image_0100.png` gives `images/preview/image`."""
        root, out = Path(files.root), self._out
        fixed = root.relative_to(out).parts if out in (root, *root.parents) else [root.name]
        names = Path(os.path.splitext(os.path.relpath(path, root))[0]).parts
        plain = (re.sub(r"[-_. ]*[0-9]+", "", name).strip("-_. ") for name in names)
        return "/".join(filter(None, ["images", *fixed, *plain]))
