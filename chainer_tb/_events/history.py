"""A run's history: which bytes of which event files belong on the charts."""

from __future__ import annotations

from typing import Iterable, Iterator, List, NamedTuple, Tuple

from . import encoding, records
from .folder import RunFolder
from .set_aside import pieces_of

#: The id and the length of each event file, oldest first.
History = List[Tuple[str, int]]


class Span(NamedTuple):
    file_id: str
    start: int
    end: int


class HistoryGoneError(Exception):
    """A part of the history is neither in the event files nor set aside."""


def data_events(
    folder: RunFolder, file_id: str, end: int | None = None
) -> Iterator[tuple[bytes, int]]:
    """Yields each event of a file, except its header, with the offset that follows it."""
    offset = 0
    for event in records.read(folder.file(file_id), 0, end):
        offset += len(event) + records.OVERHEAD
        if not encoding.is_header(event):
            yield event, offset


def locate(folder: RunFolder, history: History) -> tuple[History, list[Span], int]:
    """Splits a history into the start that is in place and the spans that are not.

    Also returns the highest step in that start, or -1.
    """
    own = set(folder.own_ids())
    in_place: History = []
    missing: list[Span] = []
    highest = -1
    for file_id, length in history:
        found = 0
        if not missing and file_id in own:
            for event, found in data_events(folder, file_id, length):  # noqa: B007
                highest = max(highest, encoding.step_of(event))
        if found:
            in_place.append((file_id, found))
        if found < length:
            missing.append(Span(file_id, found, length))
    return in_place, missing, highest


def recall(folder: RunFolder, spans: Iterable[Span]) -> Iterator[bytes]:
    """Yields the events of spans that were set aside."""
    for file_id, offset, end in spans:
        for piece in sorted(pieces_of(folder, file_id)):
            if piece.start <= offset < min(end, piece.end):
                for event in records.read(piece.path, offset - piece.start, end - piece.start):
                    offset += len(event) + records.OVERHEAD
                    if not encoding.is_header(event):
                        yield event
        if offset < end:
            raise HistoryGoneError


def match(folder: RunFolder, events: list[bytes]) -> tuple[History, int, bool]:
    """Finds the longest history in a folder that is the start of `events`.

    Returns it, the number of events in it, and whether the folder holds anything after it.
    """
    lengths: dict[str, int] = {}
    count = 0
    for file_id in folder.history_ids():
        for event, offset in data_events(folder, file_id):
            if count == len(events) or not encoding.same_content(event, events[count]):
                return list(lengths.items()), count, True
            count += 1
            lengths[file_id] = offset
    return list(lengths.items()), count, False
