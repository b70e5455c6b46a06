"""What a table needs of one run. It is kept current by reading only what was appended."""

from __future__ import annotations

import math
from typing import Any

from ..._base.files import Stamp, stamps_in
from ..._base.names import CRASH_PAGE
from ..._base.selection import Selection
from ..._base.warnings import WarnOnce
from ..._record import status
from ..._record.dashboards.configuration import CONFIG_NAME, flatten
from ..._record.migrations import upgrade_status
from ..._record.store.folder import CONFIG_SUFFIX
from .points import Points
from .runs import StoredRun
from .tag_summary import TagSummary

_ALL = Selection(None)


class RunSummary:
    """Call `refresh` first.

    Attributes:
        points: All but the curves, which are not kept. None for a log that cannot be read.
        version: Rises whenever the points change.
        changed_at: The latest time of change of the run's files.
    """

    run: StoredRun

    def __init__(self, warn: WarnOnce) -> None:
        self.tags: dict[str, TagSummary] = {}
        self.points: Points | None = None
        self.hparams: dict[str, Any] = {}
        self.status: status.Status | None = None
        self.version, self.changed_at = 0, -math.inf
        self._warn = warn
        self._files: list[tuple[str, Stamp]] | None = None
        #: Where the whole records of the last file end.
        self._offset = 0
        self._config: object = None

    def refresh(self, run: StoredRun) -> None:
        # The status comes first, so a run that has ended is never seen without its last points.
        self.run, self.status = run, status.read(run.folder)
        names = run.files if run.source is None else [run.source.log.name]
        # Our hyperparameters are quicker to read from config.json.
        files = stamps_in(run.home, [name for name in names if not name.endswith(CONFIG_SUFFIX)])
        if files != self._files:
            if run.source is not None or not self._read_more(files):
                self._read_all(files)
            self._files, self.version = files, self.version + 1
        self.changed_at = max((stamp.nanoseconds / 1e9 for _, stamp in files), default=-math.inf)
        if self.status is not None and run.source and self.status.time < self.changed_at:
            self.status = None  # It is that of an earlier run than the log's.
        if self.status is not None and self.points is not None and CRASH_PAGE in self.points.pages:
            self.status = upgrade_status(self.status, self.points.pages[CRASH_PAGE][1])
        config = self.version if run.source else stamps_in(run.folder, [CONFIG_NAME])
        if config != self._config:
            self.hparams, self._config = dict(flatten(run.hparams(self._warn) or {})), config

    def _read_all(self, files: list[tuple[str, Stamp]]) -> None:
        self.tags = {}
        if self.run.source is None:
            self.points = Points(_ALL)
            self._read(self.points, [name for name, _ in files], 0)
        else:
            self.points = self.run.read(_ALL, self._warn)
        if self.points is not None:
            self._add(self.points)

    def _read_more(self, files: list[tuple[str, Stamp]]) -> bool:
        """Returns False unless the files only grew at their end, with steps that only rise."""
        if not self._files or self.points is None or len(files) < len(self._files):
            return False
        last = len(self._files) - 1
        (old_name, old), (name, new) = self._files[last], files[last]
        if files[:last] != self._files[:last] or name != old_name:
            return False
        if new != old and (new.inode != old.inode or new.size <= old.size):
            return False
        self._read(self.points, [name for name, _ in files[last:]], self._offset)
        return self._add(self.points)

    def _read(self, points: Points, names: list[str], offset: int) -> None:
        for name in names:
            self._offset, offset = points.add_file(self.run.folder / name, self._warn, offset), 0

    def _add(self, points: Points) -> bool:
        """Returns False if a new point replaces an old one."""
        for curves in points.take_sets():
            for tag, new in zip(curves.tags, TagSummary.each_of(curves)):
                old = self.tags.get(tag)
                if old is not None and curves.steps[0] <= old.last_step:
                    return False
                self.tags[tag] = new if old is None else old.followed_by(new)
        return True
