"""The folder that TensorBoard serves: a link to each run, under the run's name."""

from __future__ import annotations

import contextlib
import enum
import os
import shutil
import tempfile
from pathlib import Path
from typing import List, Sequence, Tuple

from ..._base.files import Stamp, stamps_in
from ..._record.dashboards.projector import PROJECTOR_CONFIG
from ..._record.store.folder import CONFIG_SUFFIX, TRAINING, is_by
from ..._record.store.set_aside import SET_ASIDE
from ..logfiles.discovery import ListFolder
from ..reading.folders import find_runs, name_outermost

#: The event files of a run.
_Files = List[Tuple[str, Stamp]]


class Change(enum.IntEnum):
    """What happened to the runs' files. TensorBoard needs a restart after all but the first."""

    #: There are only new runs and appended bytes, which TensorBoard reads by itself.
    FOLLOWED = 0
    #: A copy has replaced a file, which TensorBoard keeps open, or has added to an earlier one.
    COPIED = 1
    #: Points or runs have gone, or have new names. TensorBoard goes on showing the old ones.
    REMOVED = 2


class Shelf:
    """Follows the runs under `folders`, which need not exist. `label` names a run at their root.

    Attributes:
        scratch: A temporary folder, which `close` removes.
        logdir: What to serve. Where links cannot be made, it is `root`.
    """

    def __init__(self, folders: Sequence[Path], label: str) -> None:
        self.folders = [Path(os.path.abspath(folder)) for folder in folders]
        self._label = label
        self.root = Path(os.path.commonpath(self.folders))
        self.scratch = Path(tempfile.mkdtemp(prefix="chainer_tb-"))
        self.logdir = self.scratch if _can_link(self.scratch) else self.root
        self._links: dict[Path, str] = {}
        self._files: dict[Path, _Files] = {}
        self._set_aside: dict[Path, set[Path]] = {}

    def __len__(self) -> int:
        return len(self._files)

    def file_sizes(self) -> list[int]:
        return [stamp.size for files in self._files.values() for _, stamp in files]

    def has_embeddings(self) -> bool:
        return any(os.path.exists(folder / PROJECTOR_CONFIG) for folder in self._files)

    def update(self) -> Change:
        """Links the runs that are new. Returns the highest `Change` since the last call."""
        found = {
            run: stamps_in(run, names)
            for run, names in find_runs(self.folders, ListFolder()).items()
        }
        names = name_outermost(found, self.root, self._label)
        changes = [Change.FOLLOWED if self._links.items() <= names.items() else Change.REMOVED]
        if self.logdir == self.scratch:
            self._link(names)
        before, self._files = self._files, found
        changes += (_change(before[run], found.get(run, [])) for run in before)
        for run in (run for run in found if found[run] != before.get(run)):
            # A file may have grown and been cut between two calls. What was cut is set aside.
            known = self._set_aside.get(run)
            with contextlib.suppress(OSError):
                self._set_aside[run] = set((run / SET_ASIDE).glob("*/*"))
                if known is not None and self._set_aside[run] - known:
                    changes.append(Change.REMOVED)
        return max(changes)

    def close(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _link(self, names: dict[Path, str]) -> None:
        if not self._links.items() <= names.items():
            self.close()
            self.scratch.mkdir(0o700)
            self._links = {}
        for folder, name in names.items():
            if folder not in self._links:
                (self.scratch / name).parent.mkdir(parents=True, exist_ok=True)
                (self.scratch / name).symlink_to(folder, target_is_directory=True)
                self._links[folder] = name


def _can_link(folder: Path) -> bool:
    """Windows allows it only in its developer mode."""
    try:
        (folder / "link").symlink_to(folder, target_is_directory=True)
    except OSError:
        return False
    (folder / "link").unlink()
    return True


def _change(before: _Files, now: _Files) -> Change:
    pairs = [(old, new) for (name, old), (same, new) in zip(before, now) if name == same]
    if len(pairs) < len(before) or any(old.size > new.size for old, new in pairs):
        return Change.REMOVED
    # We append only to the newest file, but a copy may fill them in any order.
    ours = [pair for (name, _), pair in zip(before, pairs) if _is_our_history(name)]
    is_filled = any(old.size != new.size for old, new in ours[:-1])
    is_replaced = any(old.inode != new.inode for old, new in pairs)
    return Change.COPIED if is_filled or is_replaced else Change.FOLLOWED


def _is_our_history(name: str) -> bool:
    return is_by(TRAINING, name) and not name.endswith(CONFIG_SUFFIX)
