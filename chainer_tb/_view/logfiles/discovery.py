"""Finds log files, and the run that each one becomes."""

from __future__ import annotations

import contextlib
import os
import zlib
from pathlib import Path
from typing import Callable, Iterable, Iterator, NamedTuple, Sequence

from ..._base.names import RUN_FOLDER, run_folder
from ..._base.selection import Selection
from ..._record.dashboards.configuration import CONFIG_NAME
from ..._record.dashboards.projector import EMBEDDINGS
from ..._record.state import POSTSCRIPTS
from ..._record.store.folder import TRAINING, RunFolder
from ..._record.store.set_aside import SET_ASIDE
from .log_file import ARGS_NAMES
from .parsing import BadFileError
from .scores import SCORES_NAME, is_scores

DEFAULT_LOG_NAME = "log"
LOG_NAMES = [DEFAULT_LOG_NAME, SCORES_NAME]

_OUR_FOLDERS = (EMBEDDINGS, POSTSCRIPTS, SET_ASIDE)


class Source(NamedTuple):
    log: Path
    #: The folder in which its run goes.
    home: Path
    #: The user gave the file itself.
    is_named: bool
    #: It has the first claim to the name `tb`.
    is_main: bool

    @property
    def author(self) -> str:
        """Marks its event files. It survives a move of the log together with its run."""
        return f"log{zlib.crc32(os.fsencode(os.path.relpath(self.log, self.home))):08x}"


def root_of(paths: Sequence[Path]) -> Path:
    """The deepest folder that holds all of `paths`."""
    folders = [os.path.abspath(path if path.is_dir() else path.parent) for path in paths]
    return Path(os.path.commonpath(folders))


def find_sources(
    paths: Sequence[Path], names: Selection, out: Path | None, list_folder: ListFolder
) -> list[Source]:
    by_folder: dict[Path, dict[str, tuple[Path, bool]]] = {}
    for path in paths:
        is_named = not path.is_dir()
        for log in [path] if is_named else _logs_under(path, names, list_folder):
            logs = by_folder.setdefault(Path(os.path.abspath(log.parent)), {})
            if is_named or log.name not in logs:
                logs[log.name] = log, is_named
    root = root_of(paths)
    return [
        Source(
            log,
            log.parent if out is None else out / folder.relative_to(root),
            is_named,
            is_main=name == DEFAULT_LOG_NAME
            or (len(logs) == 1 and not (folder / DEFAULT_LOG_NAME).is_file()),
        )
        for folder, logs in by_folder.items()
        for name, (log, is_named) in logs.items()
    ]


def choose_run(source: Source) -> RunFolder | None:
    """The run for a log, or None if a training run has written the events itself."""
    plain = RunFolder(source.home / RUN_FOLDER)
    own = RunFolder(source.home / run_folder(source.log.name))
    for folder in (plain, own):
        if folder.authors() == {source.author} and not folder.foreign_names():
            return folder
    is_main = source.is_main
    if is_main and _has_trained_run(source.home):
        if not is_scores(source.log):
            return None
        is_main = False  # A step hook's Writer does not write the scores.
    for folder in (plain, own) if is_main else (own,):
        if folder.foreign_names() or TRAINING in folder.authors():
            return None
        if not folder.authors():
            return folder
    raise BadFileError(f"{own.path} already holds another log's run; choose another --out")


def _has_trained_run(home: Path) -> bool:
    """`tensorboard_out` may have any name."""
    folders = [home, *home.iterdir()] if home.is_dir() else []
    return any(
        TRAINING in RunFolder(folder).authors()
        for folder in folders
        if os.access(folder, os.R_OK | os.X_OK)
        and (folder is home or not (folder / DEFAULT_LOG_NAME).exists())
    )


def _logs_under(top: Path, names: Selection, list_folder: ListFolder) -> Iterator[Path]:
    for folder, subfolders, files in walk([top], list_folder, follows_links=False):
        if files == ["log.json"] and not subfolders and Path(folder[:-8]).is_file():
            continue  # LogReport's temporary folder: its log's name and eight random characters.
        others = [name for name in files if ".chainer_tb." not in name]
        if others != files:  # A pattern such as *.json must not take our own files for logs.
            files = [name for name in others if name != CONFIG_NAME]
        for name in files:
            is_wanted = names.names(name) if name in ARGS_NAMES else name in names
            if is_wanted and Path(folder, name).is_file():
                yield Path(folder, name)


def walk(
    tops: Iterable[Path], list_folder: ListFolder, follows_links: bool
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Like `os.walk`, but sorted. It skips hidden folders, and those that we keep inside a run."""
    seen: set[tuple[int, int]] = set()
    left = [os.fspath(top) for top in tops][::-1]
    while left:
        folder = left.pop()
        if not follows_links or _is_new(folder, seen):
            folders, links, files = list_folder(folder)
            yield folder, folders + links, files
            below = folders + links if follows_links else folders
            left += (os.path.join(folder, name) for name in reversed(below))


class ListFolder:
    """Gives a folder's subfolders, its links to folders, and its files. It lists each only once."""

    def __init__(self, on_error: Callable[[OSError], None] = lambda error: None) -> None:
        self._on_error = on_error
        self._known: dict[str, tuple[list[str], list[str], list[str]]] = {}

    def __call__(
        self, folder: str, is_needed: bool = True
    ) -> tuple[list[str], list[str], list[str]]:
        key = folder if os.path.isabs(folder) else os.path.join(os.getcwd(), folder)
        if key not in self._known:
            self._known[key] = self._list(folder, is_needed)
        return self._known[key]

    def _list(self, folder: str, is_needed: bool) -> tuple[list[str], list[str], list[str]]:
        entries: list[os.DirEntry[str]] = []
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except FileNotFoundError:  # LogReport makes and removes a temporary folder at every entry.
            pass
        except OSError as error:
            if is_needed:
                self._on_error(error)
        folders: list[str] = []
        links: list[str] = []
        files = []
        for entry in entries:
            if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):
                files.append(entry.name)
            elif entry.name[0] != ".":
                (links if entry.is_symlink() else folders).append(entry.name)
        ours = _OUR_FOLDERS if folders and any(".chainer_tb." in name for name in files) else ()
        return [name for name in folders if name not in ours], links, files


def _is_new(folder: str, seen: set[tuple[int, int]]) -> bool:
    """A link may lead to a folder twice, or in a circle."""
    count = len(seen)
    with contextlib.suppress(OSError):
        found = os.stat(folder)
        seen.add((found.st_dev, found.st_ino or hash(os.path.realpath(folder))))
    return len(seen) > count
