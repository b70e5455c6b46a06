"""Finds the folders that hold event files, and names them."""

from __future__ import annotations

import collections
import os
from pathlib import Path, PurePosixPath
from typing import Callable, Iterable, Sequence

from ..._base.names import suffix_of
from ..._record import status
from ..logfiles.discovery import walk


def find_runs(
    tops: Sequence[Path], on_error: Callable[[OSError], None] = lambda error: None
) -> dict[Path, list[str]]:
    """The names of the event files in each run's folder, in the order of loading.

    It follows links, as TensorBoard does. rsync keeps a file hidden until it is whole.
    """
    runs: dict[Path, list[str]] = {}
    absolute = (Path(os.path.abspath(top)) for top in tops)
    for folder, _, files in walk(absolute, on_error, follows_links=True):
        events = [name for name in files if "tfevents" in name and name[0] != "."]
        if events or status.NAME in files:
            runs[Path(folder)] = events
    return runs


def name_outermost(folders: Iterable[Path], root: Path, label: str = "") -> dict[Path, str]:
    """Names the runs that are inside no other. No name is, as a path, inside another.

    A run is named after its result folder, from `root` down. `label` stands for `root` itself.
    Where that would be ambiguous, it keeps the name of its own folder.
    """
    known = set(folders)
    names = {
        folder: _short_name(folder, root, label)
        for folder in sorted(known)
        if known.isdisjoint(folder.parents)
    }
    while True:
        paths = map(PurePosixPath, names.values())
        uses = collections.Counter(str(each) for path in paths for each in (path, *path.parents))
        clashing = (folder for folder, name in names.items() if uses[name] > 1)
        longer = {folder: folder.relative_to(root).as_posix() for folder in clashing}
        if longer.items() <= names.items():
            return names
        names.update(longer)


def name_all(folders: Iterable[Path], root: Path) -> dict[Path, str]:
    """The same names, and those that TensorBoard then gives to the runs inside."""
    folders = list(folders)
    outermost, names = name_outermost(folders, root), {}
    for folder in folders:
        top = next(each for each in (folder, *folder.parents) if each in outermost)
        names[folder] = PurePosixPath(outermost[top], *folder.relative_to(top).parts).as_posix()
    return names


def _short_name(folder: Path, root: Path, label: str) -> str:
    suffix = suffix_of(folder.name)
    home = folder if suffix is None else folder.parent
    name = home.relative_to(root).as_posix() if root in home.parents else label or home.name
    return (name or folder.name) + (f" ({suffix})" if suffix else "")
