"""The runs under some paths: folders of event files, and logs that are not converted."""

from __future__ import annotations

import contextlib
import errno
import os
from pathlib import Path
from typing import NamedTuple, Sequence

from ..._base.masking import MaskedNames
from ..._base.names import RUN_FOLDER, run_folder
from ..._base.selection import Selection
from ..._base.warnings import WarnOnce
from ..._record.store.folder import TRAINING, RunFolder, is_by
from ..._record.tfevents.encoding import valid_text
from ..logfiles.discovery import (
    DEFAULT_LOG_NAME,
    ListFolder,
    Source,
    choose_run,
    find_sources,
    root_of,
)
from ..logfiles.log_file import encode_log
from ..logfiles.parsing import BadFileError
from .folders import find_runs, name_all
from .points import Points


class StoredRun(NamedTuple):
    name: str
    #: Where its events are, or where `convert` would put them.
    folder: Path
    files: list[str]
    #: The log to read in place of the files.
    source: Source | None
    #: The names of all the files in `folder`, and of those beside it.
    names: Sequence[str]
    beside: Sequence[str]

    def read(self, selection: Selection, warn: WarnOnce) -> Points | None:
        """None for a log that cannot be read. If the user named it, that is an error."""
        points = Points(selection)
        if self.source is None:
            for name in self.files:
                points.add_file(self.folder / name, warn)
            return points
        log = self.source.log
        about_log = WarnOnce(lambda message: warn((log, message), f"{log}: {message}"))
        try:
            parsed, events, _ = encode_log(log, selection, "iteration", about_log)
        except (BadFileError, OSError) as error:
            if self.source.is_named:
                raise ValueError(f"{log}: {error}") from None
            about_log("unread", f"{error}. It is left out.")
            return None
        points.add_log(events, {key for entry in parsed.entries for key in entry})
        return points

    @property
    def home(self) -> Path:
        """The folder that holds its points."""
        return self.folder if self.source is None else Path(os.path.abspath(self.source.log.parent))


def stored_runs(paths: Sequence[Path], log_names: Sequence[str], warn: WarnOnce) -> list[StoredRun]:
    """By name. Raises FileNotFoundError for a path that does not exist."""

    def warn_of(error: OSError) -> None:
        warn(error.filename, f"Cannot read {error.filename}: {error.strerror}.")

    check_exist(paths)
    named = [path for path in paths if "tfevents" in path.name and path.is_file()]
    list_folder = ListFolder(warn_of)
    files = find_runs([path for path in paths if path.is_dir()], list_folder)
    for path in named:
        folder = Path(os.path.abspath(path.parent))
        files[folder] = sorted({*files.get(folder, ()), path.name})
    logs: dict[Path, Source] = {}
    others = [path for path in paths if path not in named]
    for source in find_sources(others, Selection(log_names), None, list_folder) if others else ():
        logs.update((folder, source) for folder in _place_of(source, files))
    masked = MaskedNames()  # Tuners name a trial's folder after its settings.
    runs = (
        StoredRun(
            masked[valid_text(name)],
            folder,
            files.get(folder, []),
            logs.get(folder),
            list_folder(str(folder))[2] if folder in files else (),
            list_folder(os.path.dirname(folder), is_needed=False)[2],
        )
        for folder, name in name_all({**files, **logs}, root_of(paths)).items()
    )
    return sorted(runs, key=lambda run: run.name)


def check_exist(paths: Sequence[Path]) -> None:
    for path in paths:
        if not path.exists():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))


def _place_of(source: Source, files: dict[Path, list[str]]) -> list[Path]:
    """The run that a log stands for, unless event files have all that it has."""
    home = Path(os.path.abspath(source.home))
    run: RunFolder | None = RunFolder(home / run_folder(source.log.name))
    is_trained = any(is_by(TRAINING, name) for name in files.get(home / RUN_FOLDER, ()))
    is_usual = source.log.name == DEFAULT_LOG_NAME and not source.is_named
    if is_trained and is_usual and run and run.path not in files:
        return []  # The usual case, for which `choose_run` would list the folders again.
    with contextlib.suppress(BadFileError, OSError):
        run = choose_run(source)
    if run is None and not source.is_named:
        return []
    folder = home / RUN_FOLDER if run is None else Path(os.path.abspath(run.path))
    with contextlib.suppress(OSError):
        times = [(folder / name).stat().st_mtime_ns for name in files.get(folder, ())]
        if times and max(times) > source.log.stat().st_mtime_ns:
            return []
    return [folder]
