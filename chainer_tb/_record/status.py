"""The file that says who is writing a run, or how it ended."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from .._base import processes as _processes
from .._base.files import remove, replacing
from .._base.masking import mask

NAME = "status.chainer_tb.json"
#: The status from the start, so a killed run keeps it.
UNFINISHED = "unfinished"

_WORDS = (UNFINISHED, "finished", "failed", "interrupted")
_MAX_MESSAGE = 1000


class Status(NamedTuple):
    word: str
    #: When it was written.
    time: float
    #: The type and the message of the exception that ended the run.
    error: str
    is_pruned: bool
    #: The process that is writing the run. It is empty in a copy of the folder.
    process: dict[str, Any]


def read(folder: Path) -> Status | None:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        with open(os.path.join(folder, NAME), "rb") as file:
            saved, stat = json.load(file), os.fstat(file.fileno())
        if saved["ended"] in _WORDS:
            is_original = saved.get("inodes") == [os.stat(folder).st_ino, stat.st_ino]
            process = saved.get("process", {}) if is_original else {}
            error, is_pruned = str(saved.get("error", "")), bool(saved.get("pruned"))
            return Status(saved["ended"], stat.st_mtime, error, is_pruned, process)
    return None


def begin(folder: Path) -> None:
    _write(folder, {"ended": UNFINISHED, "process": _processes.this_process()})


def end(folder: Path, error: BaseException | None) -> None:
    """`error` is what ended the run, if anything did."""
    if error is None:
        _write(folder, {"ended": "finished"})
    elif is_pruning(error):
        _write(folder, {"ended": "interrupted", "pruned": True})
    else:
        word = "failed" if is_crash(error) else "interrupted"
        _write(folder, {"ended": word, "error": _describe(error)})


def is_crash(error: BaseException | None) -> bool:
    return isinstance(error, Exception) and not is_pruning(error)


def is_pruning(error: BaseException) -> bool:
    """Optuna stops a trial with an exception. Its module differs between versions."""
    classes = ((each.__module__.split(".")[0], each.__name__) for each in type(error).__mro__)
    return ("optuna", "TrialPruned") in classes


def _describe(error: BaseException) -> str:
    message = ""
    with contextlib.suppress(Exception):
        message = mask(str(error).strip())[:_MAX_MESSAGE]
    return type(error).__name__ + (message and f": {message}")


def _write(folder: Path, saved: dict[str, Any]) -> None:
    # Removed first: a full disk must not leave the old word, and ext4 flushes on a replacement.
    path = folder / NAME
    remove(path)
    with contextlib.suppress(OSError), replacing(path, durable=False) as file:
        if "process" in saved:  # A copy has other inodes, and nobody is writing to it.
            saved["inodes"] = [os.stat(folder).st_ino, os.fstat(file.fileno()).st_ino]
        file.write(json.dumps(saved).encode())
