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

from ..._base.warnings import WarnOnce
from ..._record import snapshots
from ..._record.values import image_file
from ..trainer import log_follower, reporting
from ..trainer.loop import Listener, Loop
from ..trainer.triggers import every_iteration
from .changed_files import ChangedFiles

#: A file that cannot be read is taken as half written, until it has not changed for this long.
_WAIT_SECONDS = 10


class SavedImages(Listener, chainer.training.Extension):  # type: ignore[misc]
    """Looks for pictures at the end of each iteration, and before each snapshot.

    It reads the files that changed, and delivers those of each tag as one value.
    """

    trigger = staticmethod(every_iteration)
    priority = log_follower.PRIORITY + 5

    def __init__(self, patterns: Sequence[str]) -> None:
        #: The last file of each tag, from `out`. A resumed script overwrites those that follow.
        self._latest: dict[str, str] = {}
        self._patterns = patterns
        self._watched: dict[str, ChangedFiles] = {}
        self._unmatched: set[str] = set()
        self._warn = WarnOnce()
        #: The stamp and the checksum with which each file was last read.
        self._read: dict[str, tuple[object, int]] = {}
        #: For each file that could not be read: since when, its tag, and the cause.
        self._waiting: dict[str, tuple[float, str, str]] = {}
        #: The pictures to write, by tag and path.
        self._ready: dict[str, dict[str, bytes]] = {}
        self._written_at: dict[str, int] = {}
        self._is_looking = False

    def initialize(self, trainer: Trainer) -> None:
        self.loop = Loop.join(trainer, self)

    def __call__(self, trainer: Trainer) -> None:
        """`end` does the work, after all other extensions."""

    def finalize(self) -> None:
        if hasattr(self, "loop"):
            self.loop.leave(self)

    def serialize(self, serializer: chainer.AbstractSerializer) -> None:
        if snapshots.is_saving(serializer):
            self._look()
            snapshots.save_state(serializer, {"latest": dict(self._latest)})
        else:
            self._load(snapshots.load_state(serializer).get("latest", {}))

    def _load(self, latest: dict[str, str]) -> None:
        self._latest, self._written_at = latest, {}
        for files in self._watched.values():
            paths = (os.path.normpath(self._out / path) for path in latest.values())
            # The snapshot's own iteration may have saved more files after the snapshot.
            files.expect((path for path in paths if path.startswith(files.root)), ahead=32)

    def begin(self) -> None:
        if self._watched:
            return
        if not reporting.is_wanted(self.loop.trainer):
            self.loop.leave(self)
            return
        self._out = Path(os.path.abspath(self.loop.trainer.out))
        self._watched = {p: ChangedFiles(self._out, self._from_out(p)) for p in self._patterns}
        self._unmatched = set(self._patterns)
        self._load(self._latest)

    def end(self) -> None:
        self._look()
        if self._ready:
            self._deliver()
        if self._waiting:
            self._give_up(time.monotonic() - _WAIT_SECONDS)

    def stop(self, error: BaseException | None) -> None:
        self._look()
        self._deliver()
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

    def _look(self) -> None:
        if self._is_looking:  # A signal handler is taking a snapshot.
            return
        self._is_looking = True
        try:
            for pattern, files in self._watched.items():
                found = files.poll(self._waiting)
                for path in sorted(found, key=lambda path: (len(path), path)):
                    self._unmatched.discard(pattern)
                    self._take(path, found[path], self._tag(files, path))
        finally:
            self._is_looking = False

    def _take(self, path: str, stamp: object, tag: str) -> None:
        try:
            if not os.path.isfile(path):
                return
            data = image_file.read_bytes(Path(path))
            before, self._read[path] = self._read.get(path), (stamp, zlib.crc32(data))
            if before != self._read[path]:
                picture = image_file.checked(data)
                self._ready.setdefault(tag, {})[path] = picture
                self._latest[tag] = os.path.relpath(path, self._out)
                self._waiting.pop(path, None)
        except Exception as error:  # Pillow raises many kinds.
            self._waiting[path] = time.monotonic(), tag, str(error)

    def _deliver(self) -> None:
        """A tag takes one value an iteration, so any more wait for the next."""
        iteration = self.loop.trainer.updater.iteration
        for tag in [tag for tag in self._ready if self._written_at.get(tag) != iteration]:
            pictures, self._written_at[tag] = list(self._ready.pop(tag).values()), iteration
            reporting.deliver(self.loop.trainer, {tag: image_file.ImageFiles(pictures)})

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
