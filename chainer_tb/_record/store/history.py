"""Reads a run's history, which is the bytes of its event files that belong on the charts."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator, List, Tuple

from ..tfevents import encoding, records
from .folder import RunFolder

#: The id and the length of each event file, oldest first.
History = List[Tuple[str, int]]


def read_records(path: Path, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """Yields the payloads between two offsets, up to the first torn or damaged record."""
    if not path.exists():
        return
    size = path.stat().st_size
    left = (size if end is None else min(size, end)) - start
    with path.open("rb") as file:
        file.seek(start)
        last_head, length = b"", None
        while left >= records.OVERHEAD:
            head = file.read(records.HEAD_SIZE)
            if head != last_head:  # Most records are as long as the one before.
                last_head, length = head, records.length_in(head)
            if length is None or length + records.OVERHEAD > left:
                return
            payload = file.read(length)
            if file.read(4) != records.checksum(payload):
                return
            left -= length + records.OVERHEAD
            yield payload


def is_torn(path: Path, offset: int) -> bool:
    """Whether all that follows `offset` is one unfinished record, as a crash leaves it."""
    left = path.stat().st_size - offset
    with path.open("rb") as file:
        file.seek(offset)
        length = records.length_in(file.read(records.HEAD_SIZE))
    return left < records.OVERHEAD or (length is not None and length + records.OVERHEAD > left)


def data_events(
    folder: RunFolder, file_id: str, end: int | None = None
) -> Iterator[tuple[bytes, int]]:
    """Yields each event of a file, except its header, with the offset that follows it."""
    offset = 0
    for event in read_records(folder.file(file_id), 0, end):
        offset += len(event) + records.OVERHEAD
        if not encoding.is_header(event):
            yield event, offset


def events_of(folder: RunFolder, history: History) -> Iterator[bytes]:
    """The events of a history that the folder's files hold."""
    return (event for file in history for event, _ in data_events(folder, *file))


def as_found(folder: RunFolder) -> History:
    """All that the folder's files hold, up to any torn or damaged record in each."""
    ends = (
        (file_id, max((end for _, end in data_events(folder, file_id)), default=0))
        for file_id in folder.history_ids()
    )
    return [(file_id, end) for file_id, end in ends if end]


def starts_with(history: History, start: History) -> bool:
    """Whether appending to `start` can give `history`."""
    pairs = list(zip(history, start))
    is_longer = all(new[0] == old[0] and new[1] >= old[1] for new, old in pairs[-1:])
    return len(pairs) == len(start) and is_longer and all(new == old for new, old in pairs[:-1])
