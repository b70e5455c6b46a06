"""Brings one run in line with its log file."""

from __future__ import annotations

import contextlib
import math
import stat

from .._events import history
from .._events.folder import TRAINING, RunFolder
from .._events.lock import FolderLock
from .._events.set_aside import SetAside
from .._events.writer import EventWriter
from .._files import check_writable
from .._numbers import as_number
from .._run.configuration import Configuration, plain_hparams
from .._run.curves import Curves
from .._selection import Selection
from .._warnings import WarnOnce
from .discovery import Source
from .log_file import LogFile, read_args, read_log
from .parsing import BadFileError

_BATCH = 5000


def convert(
    source: Source,
    folder: RunFolder,
    selection: Selection,
    step: str,
    warn: WarnOnce,
    patient: bool,
) -> bool:
    """Returns whether the run changed.

    The run itself is the only record of what was converted: the events that the log calls for are
    compared with those in the folder, so a crash at any moment leaves nothing to repair.

    Args:
        patient: Does not rewind for a log that is cut off, since its job may be rewriting it.
    """
    status = source.log.stat()
    if not stat.S_ISREG(status.st_mode):
        raise BadFileError("not a regular file")
    log = read_log(source.log, step, warn)
    curves = Curves(selection, log.step, None, warn)
    events = curves.encode(log.entries, status.st_mtime - _duration(log), status.st_mtime)
    if log.entries:
        selection.warn_unmatched((key for entry in log.entries for key in entry), warn)
    args = read_args(source.log.parent, warn)
    configuration = Configuration({} if args is None else {"hparams": plain_hparams(args)})

    ids = folder.own_ids()
    kept, count, has_more = history.match(folder, events)
    if ids and count == len(events) and not has_more and configuration.is_in(folder):
        return False
    if patient and has_more and not log.is_whole:
        return False
    check_writable(folder.path, "place with --out")
    with contextlib.ExitStack() as stack:
        stack.callback(FolderLock(folder.path).release)
        if TRAINING in folder.authors():
            return False  # A job took the folder while the log was being read.
        writer, aside = EventWriter(folder, source.author), SetAside(folder)
        stack.callback(aside.announce)
        stack.callback(writer.close)
        if not writer.rewind(kept, aside):
            raise BadFileError(f"{folder.path} changed during the conversion; run it again")
        configuration.write(folder, source.author, aside, warn)
        writer.continue_last_file()
        for start in range(count, len(events), _BATCH):
            writer.write(events[start : start + _BATCH])
        writer.sync()
    return True


def _duration(log: LogFile) -> float:
    """The last entry was written when the file was last changed."""
    times = (as_number(entry.get("elapsed_time")) for entry in reversed(log.entries))
    return next((time for time in times if time is not None and math.isfinite(time)), 0.0)
