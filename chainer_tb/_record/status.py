"""The file that says who is writing a run, or how it ended."""

from __future__ import annotations

import contextlib
import io
import json
import os
import time
from pathlib import Path
from typing import Any, NamedTuple

from .._base import processes as _processes
from .._base.files import remove, replacing
from .._base.masking import masked_start
from .._base.script_end import Ending, interruption
from .dashboards.configuration import CONFIG_NAME
from .own_code import checksums
from .store.lock import BusyError
from .tfevents.encoding import valid_text

NAME = "status.chainer_tb.json"
#: The status from the start, so a killed run keeps it.
UNFINISHED = "unfinished"

_WORDS = (UNFINISHED, "finished", "failed", "interrupted", "ended")
_MAX_MESSAGE = 1000


class Status(NamedTuple):
    word: str
    #: When it was written, by the clock of the file system.
    time: float
    #: When an unfinished start began, by the writer's clock. It is 0 if that is not known.
    began_at: float
    #: The type and the message of the exception that ended the run.
    error: str
    is_pruned: bool
    #: The process that is writing the run. It is empty in a copy of the folder.
    process: dict[str, Any]
    #: The checksums of the user's code, for a run that has no config.json to hold them.
    code: object


def read(folder: Path) -> Status | None:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        with open(os.path.join(folder, NAME), "rb", buffering=0) as file:
            saved, stat = json.load(file), os.fstat(file.fileno())
        if saved["ended"] in _WORDS:
            inodes = saved.get("inodes")
            is_original = inodes and inodes == [os.stat(folder).st_ino, stat.st_ino]
            process = saved.get("process", {}) if is_original else {}
            error, is_pruned = valid_text(str(saved.get("error", ""))), bool(saved.get("pruned"))
            times = stat.st_mtime, float(saved.get("began_at", 0))
            return Status(saved["ended"], *times, error, is_pruned, process, saved.get("code"))
    return None


class Unfinished:
    """Writes the status of a run that trains, and can still reach it if its folder is renamed."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / NAME
        process = _processes.this_process()
        _write(folder, {"ended": UNFINISHED, "began_at": time.time(), "process": process})
        self._file: io.FileIO | None = None
        with contextlib.suppress(OSError):
            self._file = io.FileIO(str(self._path), "r+")

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def end_if_moved(self) -> None:
        """Marks a renamed folder as ended. Otherwise it would later be taken as killed."""
        if self._file is not None and not self._path.exists():
            saved = {"ended": "ended", "error": "its folder was renamed during training"}
            with contextlib.suppress(OSError, ValueError):
                self._file.write(json.dumps(saved).encode())
                self._file.truncate()
        self.close()


def end(folder: Path, ending: Ending) -> None:
    error = ending.error
    if error is None:
        _write(folder, {"ended": "finished" if ending.is_seen else "ended"})
    elif is_pruning(error):
        _write(folder, {"ended": "interrupted", "pruned": True})
    elif is_crash(error):
        _write(folder, {"ended": "failed", "error": describe(error)})
    else:
        cause = interruption(error) if isinstance(error, SystemExit) else None
        _write(folder, {"ended": "interrupted", "error": describe(cause or error)})


def is_crash(error: BaseException | None) -> bool:
    """Whether it is an exception, or an exit with an error that no signal asked for."""
    if isinstance(error, SystemExit):
        return error.code not in (None, 0) and interruption(error) is None
    return isinstance(error, Exception) and not is_pruning(error)


def is_failure(error: BaseException | None) -> bool:
    """Like `is_crash`, but not for a job that was refused because another holds its files."""
    return is_crash(error) and not isinstance(error, BusyError)


def is_pruning(error: BaseException) -> bool:
    """Optuna stops a trial with an exception. Its module differs between versions."""
    classes = ((each.__module__.split(".")[0], each.__name__) for each in type(error).__mro__)
    return ("optuna", "TrialPruned") in classes


def describe(error: BaseException) -> str:
    message = ""
    with contextlib.suppress(Exception):
        message = masked_start(str(error).strip(), _MAX_MESSAGE)
    return type(error).__name__ + (message and f": {message}")


def _write(folder: Path, saved: dict[str, Any]) -> None:
    # Removed first: a full disk must not leave the old word, and ext4 flushes on a replacement.
    path = folder / NAME
    remove(path)
    if not os.path.exists(os.path.join(folder, CONFIG_NAME)):
        saved["code"] = checksums()
    with contextlib.suppress(OSError), replacing(path, durable=False) as file:
        if "process" in saved:  # A copy has other inodes, and nobody is writing to it.
            saved["inodes"] = [os.stat(folder).st_ino, os.fstat(file.fileno()).st_ino]
        file.write(json.dumps(saved).encode())
