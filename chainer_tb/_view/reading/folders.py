"""Finds the folders that hold event files, and names them."""

from __future__ import annotations

import collections
import contextlib
import os
import re
from pathlib import Path, PurePosixPath
from typing import Callable, Iterable, Sequence

from ..._record import status
from ..logfiles.discovery import OUR_FOLDERS

_OUR_NAME = re.compile(r"tb(?:-(.+))?", re.DOTALL)


def find_runs(
    tops: Sequence[Path], on_error: Callable[[OSError], None] | None = None
) -> dict[Path, list[str]]:
    """The names of the event files in each run's folder, in the order of loading.

    It follows links, as TensorBoard does. rsync keeps a file hidden until it is whole.
    """
    runs: dict[Path, list[str]] = {}
    seen: set[tuple[int, int]] = set()
    for top in tops:
        for folder, below, files in os.walk(os.path.abspath(top), True, on_error, followlinks=True):
            if not _is_new(folder, seen):
                below.clear()
                continue
            events = sorted(name for name in files if "tfevents" in name and name[0] != ".")
            ours = OUR_FOLDERS if any(".chainer_tb." in name for name in events) else ()
            below[:] = sorted(name for name in below if name[0] != "." and name not in ours)
            below.sort(key=lambda name: os.path.islink(os.path.join(folder, name)))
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
    ours = _OUR_NAME.fullmatch(folder.name)
    home = folder.parent if ours else folder
    name = home.relative_to(root).as_posix() if root in home.parents else label or home.name
    return (name or folder.name) + (f" ({ours[1]})" if ours and ours[1] else "")


def _is_new(folder: str, seen: set[tuple[int, int]]) -> bool:
    """A link may lead to a folder twice, or in a circle."""
    count = len(seen)
    with contextlib.suppress(OSError):
        found = os.stat(folder)
        seen.add((found.st_dev, found.st_ino or hash(os.path.realpath(folder))))
    return len(seen) > count
