"""The Text page of a run that raised an exception."""

from __future__ import annotations

import contextlib
import itertools
import linecache
import time
import traceback
from pathlib import Path

from .._base.masking import mask, masked_end, masked_start
from .._base.names import CRASH_PAGE
from .._base.warnings import WarnOnce
from . import status
from .open_run import Run
from .own_code import is_own
from .store.folder import RunFolder
from .store.history import data_events
from .tfevents import contents
from .values.render import render
from .values.text import Text

#: Of a longer traceback, the middle is left out.
_MAX_LENGTH = 200_000


def crash_page(error: BaseException | None) -> dict[str, object]:
    """The page under its tag. It is empty if `error` is no crash."""
    if error is None or not status.is_crash(error):
        return {}
    lines = traceback.format_exception(type(error), error, error.__traceback__)
    text, half = "".join([_own_line(error), *lines]), _MAX_LENGTH // 2
    if len(text) <= _MAX_LENGTH:
        return {CRASH_PAGE: Text(mask(text))}
    return {CRASH_PAGE: Text(f"{masked_start(text, half)}\n...\n{masked_end(text, half)}")}


def add_crash_page(run: Run, error: BaseException | None) -> None:
    """For a loop, at its highest step. If the disk refuses, the status still names the error."""
    page = crash_page(error)
    if page:
        step = max((tag.highest for tag in run.tags.reported.values()), default=0)
        with contextlib.suppress(OSError):
            run.add(step, time.time(), render(page, WarnOnce()))


def has_only_crash_page(path: Path) -> bool:
    """Whether the run there failed before its first write."""
    folder = RunFolder(path)
    events = (event for each in folder.history_ids() for event, _ in data_events(folder, each))
    keys = (key for _, _, kinds, _ in contents.scan(events) for key in kinds)
    return list(itertools.islice(keys, 2)) == [CRASH_PAGE]


def _own_line(error: BaseException) -> str:
    """The innermost line of the user's code, and then the exception. Empty if there is none."""
    frames = [
        (frame.f_code, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if is_own(str(frame.f_globals.get("__name__")), frame.f_code.co_filename)
    ]
    if not frames:
        return ""
    code, number = frames[-1]
    source = linecache.getline(code.co_filename, number or 0).strip()
    place = f"Your code: {code.co_filename}, line {number}, in {code.co_name}"
    return (
        "\n".join(filter(None, (place, source and f"    {source}", status.describe(error))))
        + "\n\n"
    )
