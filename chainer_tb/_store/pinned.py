"""Events that describe the whole run.

TensorBoard believes the first hyperparameter record that it reads, and no marker purges it. So
such events get a file outside the history, which a resume can empty without cutting the curves.
"""

from __future__ import annotations

import time
from typing import Sequence

from .._files import replacing
from .._tfevents import encoding, records
from .folder import PINNED, RunFolder
from .history import data_events
from .set_aside import SetAside


def is_pinned(folder: RunFolder, events: Sequence[bytes]) -> bool:
    """Whether exactly `events` are pinned in the folder."""
    found = [event for file_id in folder.pinned_ids() for event, _ in data_events(folder, file_id)]
    return len(found) == len(events) and all(map(encoding.same_content, found, events))


def pin(folder: RunFolder, author: str, events: Sequence[bytes], aside: SetAside) -> None:
    """Replaces the pinned events. A new history file must follow, for live readers to move to."""
    if is_pinned(folder, events):
        return
    for file_id in folder.pinned_ids():
        aside.cut(file_id, 0)
    if events:
        # No START here: the next file's would then be the second, and purge these at step 0.
        header = encoding.file_header(time.time(), purge_from=None)
        with replacing(folder.file(folder.new_id(author) + PINNED)) as file:
            file.write(records.frame([*header, *events]))
