"""Finds the folders that hold event files, and names them."""

from __future__ import annotations

import collections
import os
from pathlib import Path
from typing import Collection, Iterable, Sequence, Tuple

from ..._base.names import suffix_of
from ..._record import status
from ..logfiles.discovery import ListFolder, walk

#: Those of a path. They are much quicker to compare than a `Path`.
_Parts = Tuple[str, ...]


def find_runs(tops: Sequence[Path], list_folder: ListFolder) -> dict[Path, list[str]]:
    """The names of the event files in each run's folder, in the order of loading.

    It follows links, as TensorBoard does. rsync keeps a file hidden until it is whole.
    """
    runs: dict[Path, list[str]] = {}
    absolute = (Path(os.path.abspath(top)) for top in tops)
    for folder, _, files in walk(absolute, list_folder, follows_links=True):
        events = [name for name in files if "tfevents" in name and name[0] != "."]
        if events or status.NAME in files:
            runs[Path(folder)] = events
    return runs


def name_outermost(folders: Iterable[Path], root: Path, label: str = "") -> dict[Path, str]:
    """Names the runs that are inside no other. No name is, as a path, inside another.

    A run is named after its result folder, from `root` down. `label` stands for `root` itself.
    Where that would be ambiguous, it keeps the name of its own folder.
    """
    known = {folder.parts: folder for folder in folders}
    names = {
        known[parts]: _short_name(parts, root.parts, label)
        for parts in sorted(known)
        if _top_of(parts, known) == parts
    }
    while True:
        paths = [name.split("/") for name in names.values()]
        starts = ("/".join(path[: end + 1]) for path in paths for end in range(len(path)))
        uses = collections.Counter(starts)
        clashing = (folder for folder, name in names.items() if uses[name] > 1)
        longer = {folder: folder.relative_to(root).as_posix() for folder in clashing}
        if longer.items() <= names.items():
            return names
        names.update(longer)


def name_all(folders: Collection[Path], root: Path) -> dict[Path, str]:
    """The same names, and those that TensorBoard then gives to the runs inside."""
    outermost = {folder.parts: name for folder, name in name_outermost(folders, root).items()}
    tops = ((folder, _top_of(folder.parts, outermost)) for folder in folders)
    return {folder: "/".join([outermost[top], *folder.parts[len(top) :]]) for folder, top in tops}


def _top_of(parts: _Parts, known: Collection[_Parts]) -> _Parts:
    """The outermost known folder that is or holds the given one."""
    return next(parts[:end] for end in range(1, len(parts) + 1) if parts[:end] in known)


def _short_name(folder: _Parts, root: _Parts, label: str) -> str:
    suffix = suffix_of(folder[-1])
    home = folder if suffix is None else folder[:-1]
    name = "/".join(home[len(root) :]) or label or "".join(home[1:][-1:])
    return (name or "".join(folder[1:][-1:])) + (f" ({suffix})" if suffix else "")
