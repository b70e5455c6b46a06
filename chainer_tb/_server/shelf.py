"""The folder that TensorBoard serves: a link to each run, under the run's name."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import List, Sequence, Tuple

from .._dashboards.projector import PROJECTOR_CONFIG
from .._reading.folders import find_runs, name_outermost
from .._store.folder import CONFIG_SUFFIX

#: The name, the inode and the size of each event file of a run.
_Files = List[Tuple[str, int, int]]


class Shelf:
    """Follows the runs under `folders`, which need not exist. `label` names a run at their root.

    Attributes:
        scratch: A temporary folder, which `close` removes.
        logdir: What to serve. Where links cannot be made, it is `root`.
    """

    def __init__(self, folders: Sequence[Path], label: str) -> None:
        self._folders = [Path(os.path.abspath(folder)) for folder in folders]
        self._label = label
        self.root = Path(os.path.commonpath(self._folders))
        self.scratch = Path(tempfile.mkdtemp(prefix="chainer_tb-"))
        self.logdir = self.scratch if _can_link(self.scratch) else self.root
        self._links: dict[Path, str] = {}
        self._files: dict[Path, _Files] = {}

    @property
    def runs(self) -> list[list[Path]]:
        return [[folder / name for name, _, _ in files] for folder, files in self._files.items()]

    def has_embeddings(self) -> bool:
        return any(os.path.exists(folder / PROJECTOR_CONFIG) for folder in self._files)

    def update(self) -> bool:
        """Links the runs that are new. Returns whether a TensorBoard that is running is misled.

        It follows new runs and appended bytes, and nothing else: it keeps the handle of a file
        that was replaced, and the points of one that was cut.
        """
        found = {folder: _stat(folder, names) for folder, names in find_runs(self._folders).items()}
        names = name_outermost(found, self.root, self._label)
        is_renamed = not self._links.items() <= names.items()
        if self.logdir == self.scratch:
            self._link(names)
        before, self._files = self._files, found
        return is_renamed or not all(_only_grew(before[run], found.get(run, [])) for run in before)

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


def _stat(folder: Path, names: list[str]) -> _Files:
    files = []
    for name in names:
        with contextlib.suppress(OSError):
            status = (folder / name).stat()
            files.append((name, status.st_ino, status.st_size))
    return files


def _only_grew(before: _Files, now: _Files) -> bool:
    """A further file is a further start, which may have cut what we never saw."""
    has_begun = any(not name.endswith(CONFIG_SUFFIX) for name, _, _ in before)
    if len(now) < len(before) or (has_begun and len(now) > len(before)):
        return False
    return all(old[:2] == new[:2] and old[2] <= new[2] for old, new in zip(before, now))
