"""Finds the new and changed files that match a glob pattern, cheaply enough for every iteration.

A folder may hold too many files to look at each every time. So only the newest are watched, and
all are scanned now and then. A late scan does no harm, since a file's time gives its step.
"""

from __future__ import annotations

import contextlib
import fnmatch
import heapq
import itertools
import os
import re
import time
from pathlib import Path
from typing import Iterator, Sequence

from ..._base.files import Stamp, stamp_of
from ..._record.store.lock import LOCK_NAME

#: Up to this many paths are all watched. Of more, only the newest few are.
_FEW, _NEWEST = 32, 5
#: With up to this many paths, a change to a watched one starts a scan at once.
_MANY = 2000
#: The pause between two scans, as a multiple of the time that one takes.
_REST = 200
#: A second change within a tick of the file system's clock leaves the time as it is.
_FINE_TICK, _COARSE_TICK = 0.02, 2.0


class ChangedFiles:
    """What is there when it is made counts as old.

    Args:
        pattern: A path from `folder` on, with ``*``, ``?``, ``[]`` and ``**`` as in `glob`.

    Attributes:
        root: The folder before the first wildcard.
        is_complete: The last poll has missed no change.
        just_saved: The paths that are known to have changed between the last two polls.
    """

    def __init__(self, folder: Path, pattern: Path) -> None:
        parts = [*pattern.parts, "*"] if pattern.name in ("**", "") else pattern.parts
        fixed = list(itertools.takewhile(lambda part: not re.search(r"[*?[]", part), parts[:-1]))
        self.root, self._parts = os.path.normpath(folder.joinpath(*fixed)), parts[len(fixed) :]
        self.is_complete = True
        self.just_saved: set[str] = set()
        #: Until when a path could change again and keep its stamp.
        self._unsettled: dict[str, float] = {}
        self._stamps: dict[str, Stamp | None] = {}
        self._saved = 0
        self._scan()
        recent, is_few = (time.time() - _COARSE_TICK) * 1e9, len(self._stamps) <= _FEW
        folders = ((path, s) for path, s in self._stamps.items() if is_few and _is_dir(path))
        self._unsettle({path: s for path, s in folders if s and s.nanoseconds > recent})

    def is_due(self) -> bool:
        """Whether it is time to scan."""
        return time.monotonic() >= self._scan_at

    def poll(self, must_scan: bool) -> dict[str, Stamp]:
        """The files that changed, with their stamps. Each comes again until its tick has passed."""
        now, before = time.monotonic(), self._stamps
        seen = {path: stamp_of(path) for path in (*self._watched, *self._unsettled)}
        changed = {path: stamp for path, stamp in seen.items() if stamp != before.get(path)}
        self.just_saved, is_cheap = set(changed), len(before) <= _MANY
        if must_scan or (is_cheap and (changed or any(map(_is_dir, self._unsettled)))):
            changed = self._scan()
            new = changed.keys() - before.keys() if is_cheap else ()
            self.just_saved.update(p for p in new if os.path.join(os.path.dirname(p), "") in seen)
            self.is_complete = True
        else:
            before.update(changed)
            self.is_complete = len(before) <= _FEW
        if not (changed or self._unsettled):
            return {}
        found = {**{path: seen[path] for path in self._unsettled}, **changed}
        self._unsettled = {path: end for path, end in self._unsettled.items() if now <= end}
        self._unsettle(changed)
        return {path: stamp for path, stamp in found.items() if stamp and not _is_dir(path)}

    def _unsettle(self, changed: dict[str, Stamp | None]) -> None:
        for path, stamp in changed.items():
            tick = _COARSE_TICK if stamp and not stamp.nanoseconds % 10**9 else _FINE_TICK
            self._unsettled[path] = time.monotonic() + tick

    def _scan(self) -> dict[str, Stamp | None]:
        """Returns the paths that are new or have changed."""
        began, before, root = time.monotonic(), self._stamps, os.path.join(self.root, "")
        self._stamps = stamps = {path: stamp_of(path) for path in _walk(root, self._parts, root)}
        changed = {path: stamp for path, stamp in stamps.items() if stamp != before.get(path)}
        if changed or len(stamps) != len(before):
            self._saved += len(changed) if before else 0  # The script may well overwrite those.
            count = _FEW if len(stamps) <= _FEW else min(_NEWEST + self._saved, _FEW)
            self._watched = {root, *heapq.nlargest(count, stamps, lambda path: stamps[path] or ())}
        self._scan_at = began + _REST * (time.monotonic() - began)
        return changed


def _walk(folder: str, parts: Sequence[str], root: str) -> Iterator[str]:
    """The matching files, and the folders that it looks in. Those end in a separator."""
    yield folder
    names: list[str] = []
    with contextlib.suppress(OSError):
        names = os.listdir(folder)
    if LOCK_NAME in names and folder != root:  # A run, whose embeddings have pictures.
        return
    part, rest = parts[0], parts[1:]
    if part == "**":  # It may stand for no folder at all.
        yield from _walk(folder, rest, root)
    for name in fnmatch.filter(names, part):
        path = folder + name
        if name[0] == "." != part[0]:
            continue
        if not rest:
            yield path
        elif os.path.isdir(path) and not (part == "**" and os.path.islink(path)):
            yield from _walk(path + os.sep, parts if part == "**" else rest, root)


def _is_dir(path: str) -> bool:
    return path.endswith(os.sep)
