"""What a table needs of one run. It is kept current by reading only what was appended."""

from __future__ import annotations

import contextlib
import math
import os
import time
from typing import Any, Iterable

import numpy as np

from ..._base.files import Stamp, stamps_in
from ..._base.masking import mask_stored
from ..._base.names import CRASH_PAGE
from ..._base.selection import Selection
from ..._base.warnings import KeptWarnings, WarnOnce
from ..._record import restarts, status
from ..._record.dashboards.configuration import CONFIG_NAME, flatten, sections_in
from ..._record.migrations import upgrade_status
from ..._record.store.folder import CONFIG_SUFFIX
from ..logfiles.log_file import read_args
from .foreign_hparams import LIGHTNING_NAME, foreign_hparams
from .points import NO_POINTS, Curve, CurveSet, Points
from .retraining import without_stale_points
from .runs import StoredRun
from .tag_summary import TagSummary

_ALL = Selection(None)
#: By this many seconds, the clock of another machine may be ahead.
_CLOCK_ERROR = 3600


class RunSummary:
    """Call `refresh` first. Points from before a retraining are left out.

    Attributes:
        points: All but the curves, which are not kept. None for a log that cannot be read.
        retrained: The tags that have points from before a retraining.
        began_at: The wall time of the earliest point.
        version: Rises whenever the points change.
        changed_at: The latest time of change of the run's files, by the file system's clock.
    """

    run: StoredRun

    def __init__(self, warn: WarnOnce) -> None:
        self.tags: dict[str, TagSummary] = {}
        self.points: Points | None = None
        self.retrained: set[str] = set()
        self.hparams: dict[str, Any] = {}
        self.status: status.Status | None = None
        self.version, self.changed_at, self.began_at = 0, -math.inf, math.inf
        self._warn, self._warn_of_hparams = KeptWarnings(warn), KeptWarnings(warn)
        self._was_readable = True
        self._files: list[tuple[str, Stamp]] | None = None
        #: Where the whole records of the last file end.
        self._offset = 0
        self._config: object = None
        self._code: object = None
        #: Any new point may show that what looked like a batch index was a retraining.
        self._is_unsettled = False
        #: The few that have been asked for.
        self._curves: dict[str, Curve] = {}

    def refresh(self, run: StoredRun) -> None:
        # The status comes first, so a run that has ended is never seen without its last points.
        self.run, self.status = run, status.read(run.folder)
        names = run.files if run.source is None else [run.source.log.name]
        # Our hyperparameters are quicker to read from config.json.
        files = stamps_in(run.home, [name for name in names if not name.endswith(CONFIG_SUFFIX)])
        if not self._was_readable and self._is_readable(files):  # No stamp shows a chmod.
            self._files = None
        if files != self._files:
            if run.source is not None or not self._read_more(files):
                self._read_all(files)
            self._files, self.version = files, self.version + 1
            self._was_readable = not self._warn.messages or self._is_readable(files)
        self.changed_at = max((stamp.nanoseconds / 1e9 for _, stamp in files), default=-math.inf)
        if self.status is not None and run.source and self.status.time < self.changed_at:
            self.status = None  # It is that of an earlier run than the log's.
        if self.status is not None and self.points is not None and CRASH_PAGE in self.points.pages:
            self.status = upgrade_status(self.status, self.points.pages[CRASH_PAGE][1])
        self._refresh_hparams()

    @property
    def code(self) -> dict[str, str]:
        """The checksum of each of the user's modules."""
        found = self._code or (self.status and self.status.code)
        return {name: str(each) for name, each in found.items()} if isinstance(found, dict) else {}

    @property
    def warnings(self) -> list[str]:
        """Those that hold for its files as they are now."""
        return self._warn.messages + self._warn_of_hparams.messages

    @property
    def written_at(self) -> float:
        """When it last started or wrote, by the writer's clock, which a copy does not change."""
        times = self.points.last_time if self.points else 0, self.status and self.status.began_at
        # A script may give its events any time that it likes.
        limit = time.time() + _CLOCK_ERROR
        return max((each for each in times if each and each < limit), default=-math.inf)

    def curve(self, tag: str) -> Curve:
        """The first call for a tag reads the run again. From then on, its curve is kept."""
        if tag not in self._curves:
            self._curves[tag] = NO_POINTS
            self._read_all(self._files or [])
        return self._curves[tag]

    def _is_readable(self, files: list[tuple[str, Stamp]]) -> bool:
        return all(os.access(self.run.home / name, os.R_OK) for name, _ in files)

    def _refresh_hparams(self) -> None:
        run, record = self.run, self.points.hparams if self.points else b""
        names = [name for name in (CONFIG_NAME, LIGHTNING_NAME) if name in run.names]
        config = self.version if run.source else (stamps_in(run.folder, names), record)
        if config == self._config:
            return
        self._config, self.hparams, warn = config, {}, self._warn_of_hparams
        warn.forget()
        sections = {} if run.source or CONFIG_NAME not in names else sections_in(run.folder)
        self._code = sections.get("code")
        with contextlib.suppress(RecursionError):
            if run.source:
                self.hparams = dict(flatten(read_args(run.source.log, warn) or {}))
            elif sections:
                self.hparams = dict(flatten(mask_stored(sections["hparams"])))
            elif record or LIGHTNING_NAME in names:
                self.hparams = dict(flatten(foreign_hparams(run.folder, record, warn)))

    def _read_all(self, files: list[tuple[str, Stamp]]) -> None:
        self.tags, self.retrained, self.began_at = {}, set(), math.inf
        self._is_unsettled = False
        self._warn.forget()
        self._curves = dict.fromkeys(self._curves, NO_POINTS)
        if self.run.source is None:
            self.points = Points(_ALL)
            self._read(self.points, [name for name, _ in files], 0)
        else:
            self.points = self.run.read(_ALL, self._warn)
        if self.points is not None:
            self._add(self._without_stale_points(self.points))

    def _without_stale_points(self, points: Points) -> list[CurveSet]:
        sets = points.take_sets()
        if not points.restarts and restarts.NAME not in self.run.names:
            return sets
        found = restarts.read(self.run.folder)
        for tag, seen in points.restarts.items():
            found[tag] = found.get(tag, []) + seen
        curves = dict(pair for each in sets for pair in each.curves())
        left = without_stale_points(curves, found)
        self._is_unsettled, left = left is None, left or {}
        self.retrained = set(left)
        kept = ((tag, curve) for tag, curve in {**curves, **left}.items() if len(curve.steps))
        return [CurveSet([tag], *c[:2], c.values[:, None]) for tag, c in kept] if left else sets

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
        sets = self.points.take_sets()
        if self._is_unsettled or not all(map(self._only_continues, sets)):
            return False
        self._add(sets)
        return True

    def _only_continues(self, curves: CurveSet) -> bool:
        """Whether the new points replace no others, and cannot change which are stale."""
        is_in_parts = self.points is not None and len(self.points.files) > 1
        has_restarted = is_in_parts or restarts.NAME in self.run.names
        for tag in curves.tags:
            old = self.tags.get(tag)
            if tag in self.retrained or (old is not None and curves.steps[0] <= old.last_step):
                return False
            if has_restarted and (old is None or old.first_step == old.last_step):
                return False
        return True

    def _read(self, points: Points, names: list[str], offset: int) -> None:
        for name in names:
            self._offset, offset = points.add_file(self.run.folder / name, self._warn, offset), 0

    def _add(self, sets: Iterable[CurveSet]) -> None:
        for curves in sets:
            self.began_at = min(self.began_at, float(curves.wall_times[0]))
            for tag, new in zip(curves.tags, TagSummary.each_of(curves)):
                self.tags[tag] = self.tags[tag].followed_by(new) if tag in self.tags else new
            for tag, curve in curves.curves() if self._curves else ():
                if tag in self._curves:
                    self._curves[tag] = Curve(*map(np.concatenate, zip(self._curves[tag], curve)))
