"""Finds the new and changed files that match a glob pattern, cheaply enough for every iteration.

A new file changes the time of its folder, but an overwritten one does not, and a folder may hold
too many to look at each. Scripts overwrite the same file again, or numbered files in order. So
those are checked every time, and the others in rotation.
"""

from __future__ import annotations

import bisect
import fnmatch
import itertools
import os
import re
import time
from pathlib import Path
from typing import Iterable, Iterator

from ..._base.files import Stamp, stamp_of
from ..._record.store.lock import LOCK_NAME

#: Up to this many paths are all checked every time.
_FEW = 32
#: With more paths, only the likely files are checked, in at most this many series.
_MAX_SERIES = 8
#: The other paths are checked in rotation: the calls between two checks, and the paths in each.
_ROTATION_PERIOD, _ROTATION_SIZE = 10, 20
#: Up to this many paths are all checked at the start, and whenever one has changed.
_MANY = 1000
#: A second change within a tick of the file system's clock leaves the time as it is.
_FINE_TICK, _COARSE_TICK = 0.02, 2.0


class ChangedFiles:
    """What is there when it is made counts as old. A series is paths that differ only in digits.

    Args:
        pattern: A path from `folder` on, with ``*``, ``?``, ``[]`` and ``**`` as in `glob`.

    Attributes:
        root: The folder before the first wildcard.
    """

    def __init__(self, folder: Path, pattern: Path) -> None:
        parts = [*pattern.parts, "*"] if pattern.name in ("**", "") else pattern.parts
        fixed = list(itertools.takewhile(lambda part: not re.search(r"[*?[]", part), parts[:-1]))
        self.root, self._parts = os.path.normpath(folder.joinpath(*fixed)), parts[len(fixed) :]
        #: For the series that changed last: the last path, and how many after it to watch.
        self._latest: dict[bytes, tuple[str, int]] = {}
        self._stamps: dict[str, Stamp | None] = {self.root: None}
        #: For each folder, the parts of the pattern that apply in it, and the names seen in it.
        self._folders: dict[str, tuple[set[int], set[str]]] = {self.root: ({0}, set())}
        #: Sorted by length first, which puts 9 before 10.
        self._series: dict[bytes, list[tuple[int, str]]] = {}
        #: Until when a path could change again and keep its stamp.
        self._unsettled: dict[str, float] = {}
        #: The paths to check every time. It is empty when it has to be worked out again.
        self._likely: list[str] = []
        self._rotation: Iterator[str] = iter(())
        self._polls = 0
        #: Old paths that have no stamp yet. Their time will tell whether they have changed.
        self._unseen: set[str] = set()
        self._started = (time.time() - _FINE_TICK) * 1e9
        self._take_as_old()

    def expect(self, paths: Iterable[str], ahead: int = 1) -> None:
        """Takes `paths` as the last that were written, and watches `ahead` files after each."""
        self._likely = []
        for series, path in {_series_of(path): path for path in paths}.items():
            self._latest.pop(series, None)
            self._latest[series] = path, ahead
            if len(self._latest) > _MAX_SERIES:
                del self._latest[next(iter(self._latest))]

    def poll(self, also: Iterable[str] = ()) -> dict[str, Stamp]:
        """The files that changed, with their stamps. Each comes again until its tick has passed."""
        self._polls += 1
        if len(self._stamps) <= _FEW:
            found = self._check(self._stamps)
        else:
            # Most calls find nothing, and end with this loop.
            suspects = [*also, *self._unsettled]
            for path in self._likely or self._find_likely():
                if self._has_changed(path, stamp_of(path)):
                    suspects.append(path)
            found = self._check(filter(self._stamps.__contains__, suspects)) if suspects else {}
            is_surprised = self._polls % _ROTATION_PERIOD == 0 and self._has_another_changed()
            if is_surprised or (found and len(self._stamps) <= _MANY):
                found.update(self._check(self._stamps))
        if found:
            self.expect(sorted(found, key=lambda path: (len(path), path)))
        return found

    def _find_likely(self) -> list[str]:
        likely = {self.root}
        for series, (path, ahead) in self._latest.items():
            first = (each for _, each in self._series.get(series, [])[:1])
            likely.update([path, *self._after(path, ahead), *first])
        self._likely = list(filter(self._stamps.__contains__, likely))
        return self._likely

    def _has_another_changed(self) -> bool:
        others = list(itertools.islice(self._rotation, _ROTATION_SIZE))
        if not others:
            self._rotation = iter(list(self._stamps))
            return self._has_another_changed()
        return any(self._has_changed(path, stamp_of(path)) for path in others)

    def _take_as_old(self) -> None:
        folders = [self.root]
        old: dict[str, Stamp | None] = {}
        for folder in folders:
            self._unseen.discard(folder)
            stamp = self._stamps[folder] = stamp_of(folder)
            if stamp is not None and stamp.nanoseconds > self._started - _COARSE_TICK * 1e9:
                self._note_change(folder, stamp)
            added = self._add_children(folder)
            folders += filter(self._folders.__contains__, added)
            count = _MANY if len(added) <= _MANY else _FEW
            old.update((path, stamp_of(path)) for path in added[-count:])
            self._stamps.update((path, old[path]) for path in added[-count:])
            self._unseen.update(added[:-count])
        self.expect(sorted(old, key=lambda path: old[path] or ()))

    def _has_changed(self, path: str, stamp: Stamp | None) -> bool:
        if path in self._unseen:
            self._unseen.remove(path)
            if stamp is not None and stamp.nanoseconds < self._started:
                self._stamps[path] = stamp
        return stamp != self._stamps[path]

    def _note_change(self, path: str, stamp: Stamp | None) -> None:
        self._stamps[path] = stamp
        if stamp is not None:
            tick = _FINE_TICK if stamp.nanoseconds % 10**9 else _COARSE_TICK
            self._unsettled[path] = time.monotonic() + tick

    def _check(self, paths: Iterable[str]) -> dict[str, Stamp]:
        """Follows each change to the files of a folder, or to the next file of a series."""
        found, queue, done, now = {}, list(paths), set(), time.monotonic()
        while queue:
            path = queue.pop()
            if path in done:
                continue
            done.add(path)
            stamp, is_folder = stamp_of(path), path in self._folders
            if self._has_changed(path, stamp):
                self._note_change(path, stamp)
                queue += self._after(path)
            elif path not in self._unsettled:
                continue
            elif now > self._unsettled[path]:
                del self._unsettled[path]
            if stamp is not None and is_folder:
                queue += self._add_children(path)
                if path != self.root:
                    self.expect([path])
            elif stamp is not None:
                found[path] = stamp
        return found

    def _after(self, path: str, count: int = 1) -> list[str]:
        members = self._series.get(_series_of(path), [])
        place = bisect.bisect_right(members, (len(path), path))
        return [each for _, each in members[place : place + count]]

    def _add_children(self, folder: str) -> list[str]:
        """Returns the paths in `folder` that match and were not known."""
        places, seen = self._folders[folder]
        try:
            names = set(os.listdir(folder)) - seen
        except OSError:
            return []
        if LOCK_NAME in names and folder != self.root:  # A run, whose embeddings have pictures.
            return []
        seen |= names
        added, prefix, parts = [], os.path.join(folder, ""), self._parts
        for place in range(len(parts)):
            if place not in places:
                continue
            part = parts[place]
            if part == "**":  # It may stand for no folder at all.
                places.add(place + 1)
            matches = fnmatch.filter(names, part)
            paths = [prefix + name for name in matches if name[0] != "." or part[0] == "."]
            if place == len(parts) - 1:
                added += paths
                continue
            for path in filter(os.path.isdir, paths):
                if not (part == "**" and os.path.islink(path)):
                    self._folders.setdefault(path, (set(), set()))[0].add(place + (part != "**"))
                    added.append(path)
        added, grown = sorted(set(added)), set()
        self._stamps.update(dict.fromkeys(added))
        for series, group in itertools.groupby(added, _series_of):
            members = self._series.setdefault(series, [])
            members += ((len(path), path) for path in group)
            grown.add(series)
        for series in grown:
            self._likely = []
            self._series[series].sort()
        return added


def _series_of(path: str) -> bytes:
    return path.encode(errors="surrogatepass").translate(None, b"0123456789")
