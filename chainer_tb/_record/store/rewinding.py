"""Changing a folder's history. Whatever leaves an event file is first set aside.

The caller holds the folder's lock. A crash at any moment loses nothing.
"""

from __future__ import annotations

import fnmatch
import itertools
import json
import os
import time
from pathlib import Path
from typing import Callable, Iterable, Iterator, NamedTuple, Sequence

from ..._base.files import TEMPORARY, names_in, remove, replacing, shorten, sync_folder
from ..tfevents import encoding, records
from .folder import RunFolder
from .history import History, data_events, events_of, read_records
from .set_aside import SetAside, pieces_of

#: Takes an event's number in the history and the event. Returns the events that replace it.
Edit = Callable[[int, bytes], Sequence[bytes]]

_MOVED = ".chainer_tb.moved"
_PLAN = ".chainer_tb.revision"


class Position(NamedTuple):
    """The history after a change, from which appending continues."""

    history: History
    #: The highest step in it, or -1.
    highest: int


def rewind(
    folder: RunFolder, author: str, history: History, aside: SetAside
) -> tuple[Position, bool]:
    """Makes the folder hold `history` and nothing else, bringing back what was set aside.

    Also returns False if only the start of it could be found.
    """
    ids = folder.history_ids()
    own = set(ids)
    kept: dict[str, int] = {}
    missing: list[tuple[str, int, int]] = []  # A file's id, and two offsets in it.
    highest = -1
    for file_id, length in history:
        if not missing and file_id in own:
            for event, kept[file_id] in data_events(folder, file_id, length):  # noqa: B020
                highest = max(highest, encoding.step_of(event))
        if kept.get(file_id, 0) < length:
            missing.append((file_id, kept.get(file_id, 0), length))
    for file_id in reversed(ids):
        aside.cut(file_id, kept.get(file_id, 0))
    if missing:
        new_id = folder.new_id(author, after=dict(history))
        events = _bring_back(folder, missing)
        kept[new_id], highest = _write_file(folder.file(new_id), events, highest)
    return _position(kept, highest), not missing


def events_as_of(folder: RunFolder, history: History) -> Iterator[bytes]:
    """The events of an earlier history, from the files and from what was set aside since."""
    for file_id, length in history:
        end = 0
        for event, end in data_events(folder, file_id, length):  # noqa: B007
            yield event
        yield from _bring_back(folder, [(file_id, end, length)])


def plan_revision(
    folder: RunFolder, author: str, history: History, edit: Edit, aside: SetAside
) -> Position:
    """Prepares an edit of the folder's current history. `finish_revision` carries it out.

    A file can only lose its end. So from the first change that is not at the end of its file,
    the rest of the history moves to a new file. Only this step needs room on the disk.
    """
    kept, moves_from, highest = _split(folder, history, edit)
    moved: Iterable[bytes] = ()
    if moves_from is not None:
        rest = itertools.islice(enumerate(events_of(folder, history)), moves_from, None)
        moved = (new for number, event in rest for new in edit(number, event))
    new_id = folder.new_id(author)
    length, highest = _write_file(folder.path / _MOVED, moved, highest)
    for file_id, keep in kept.items():
        aside.copy_tail(file_id, keep)
    with replacing(folder.path / _PLAN) as file:
        file.write(json.dumps({"keep": kept, "moved_to": new_id}).encode())
    return _position({**kept, new_id: length}, highest)


def cancel_revision(folder: RunFolder) -> None:
    """Forgets a revision that `finish_revision` has not begun."""
    remove(folder.path / _PLAN)
    remove(folder.path / _MOVED)


def finish_revision(folder: RunFolder) -> None:
    """Carries out the planned revision, if there is one, and clears what a crash left."""
    names = names_in(folder.path)
    if _PLAN in names:
        plan, moved = folder.path / _PLAN, folder.path / _MOVED
        steps = json.loads(plan.read_bytes())
        for file_id in folder.history_ids():
            if file_id in steps["keep"]:
                shorten(folder.file(file_id), steps["keep"][file_id])
        if moved.exists():
            os.replace(moved, folder.file(steps["moved_to"]))
        plan.unlink()
        sync_folder(folder.path)
    for name in names:
        if name == _MOVED or fnmatch.fnmatch(name, TEMPORARY):
            remove(folder.path / name)


def _split(
    folder: RunFolder, history: History, edit: Edit
) -> tuple[dict[str, int], int | None, int]:
    """What each file keeps, the number of the first event that moves, and the highest kept step."""
    kept = dict.fromkeys(dict(history), 0)
    numbers, highest = itertools.count(), -1
    for file_id, length in history:
        is_cut = False
        for (event, end), number in zip(data_events(folder, file_id, length), numbers):
            edited = edit(number, event)
            if not is_cut and list(edited) == [event]:
                kept[file_id], highest = end, max(highest, encoding.step_of(event))
            elif edited:
                return kept, number, highest
            else:
                is_cut = True
    return kept, None, highest


def _bring_back(folder: RunFolder, missing: list[tuple[str, int, int]]) -> Iterator[bytes]:
    """Yields the events of spans that were set aside, and takes each whole one off the list."""
    while missing:
        file_id, offset, end = missing[0]
        for start, stop, path in sorted(pieces_of(folder, file_id)):
            if start <= offset < min(end, stop):
                for event in read_records(path, offset - start, end - start):
                    offset += len(event) + records.OVERHEAD
                    if not encoding.is_header(event):
                        yield event
        if offset < end:
            return
        del missing[0]


def _write_file(path: Path, events: Iterable[bytes], highest: int) -> tuple[int, int]:
    """Writes an event file, unless it would be empty. Returns its length and the highest step."""
    events = iter(events)
    first = next(events, None)
    if first is None:
        return 0, highest
    with replacing(path) as file:
        file.write(records.frame(encoding.file_header(time.time(), purge_from=highest + 1)))
        for event in itertools.chain([first], events):
            file.write(records.frame([event]))
            highest = max(highest, encoding.step_of(event))
        return file.tell(), highest


def _position(lengths: dict[str, int], highest: int) -> Position:
    return Position([(file_id, length) for file_id, length in lengths.items() if length], highest)
