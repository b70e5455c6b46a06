"""A run's history: which bytes of which event files belong on the charts."""

from __future__ import annotations

from typing import Iterator, List, Tuple

from .._tfevents import encoding, records
from . import record_files
from .folder import RunFolder

#: The id and the length of each event file, oldest first.
History = List[Tuple[str, int]]


def data_events(
    folder: RunFolder, file_id: str, end: int | None = None
) -> Iterator[tuple[bytes, int]]:
    """Yields each event of a file, except its header, with the offset that follows it."""
    offset = 0
    for event in record_files.read(folder.file(file_id), 0, end):
        offset += len(event) + records.OVERHEAD
        if not encoding.is_header(event):
            yield event, offset


def events_of(folder: RunFolder, history: History) -> Iterator[bytes]:
    """The events of a history that is in place."""
    return (event for file in history for event, _ in data_events(folder, *file))


def as_found(folder: RunFolder) -> History:
    """All that the folder's files hold, up to any torn or damaged record in each."""
    ends = (
        (file_id, max((end for _, end in data_events(folder, file_id)), default=0))
        for file_id in folder.history_ids()
    )
    return [(file_id, end) for file_id, end in ends if end]
