"""Brings one run in line with its log file."""

from __future__ import annotations

import contextlib

from ..._base.files import check_writable
from ..._base.selection import Selection
from ..._base.warnings import WarnOnce
from ..._record.dashboards.charts import ChartLayout, Charts
from ..._record.dashboards.configuration import Configuration
from ..._record.open_run import Run
from ..._record.state import RunState
from ..._record.store.folder import TRAINING, RunFolder
from ..._record.store.history import data_events
from ..._record.tfevents.contents import is_layout
from ..._record.tfevents.encoding import same_content
from .discovery import Source
from .log_file import encode_log, read_args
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
    log, events, tags = encode_log(source.log, selection, step, warn)
    if log.entries:
        selection.warn_unmatched((key for entry in log.entries for key in entry), warn)
    args = read_args(source.log, warn)
    configuration = Configuration({} if args is None else {"hparams": args})

    ids = folder.own_ids()
    state, count, has_more = _match(folder, events)
    if ids and count == len(events) and not has_more and configuration.is_in(folder):
        return False
    if patient and has_more and not log.is_whole:
        return False
    check_writable(folder.path, "place with --out")
    with contextlib.closing(Run(folder.path, Charts(), warn, source.author)) as run:
        if TRAINING in folder.authors():
            return False  # A job took the folder while the log was being read.
        is_uncut = all(folder.file(i).stat().st_size == size for i, size in state.history[-1:])
        state.steps = tags.logged
        if not run.restore(state, configuration):
            raise BadFileError(f"{folder.path} changed during the conversion; run it again")
        if is_uncut:
            run.appender.continue_last_file()
        for start in range(count, len(events), _BATCH):
            run.append(tags.highest_logged, events[start : start + _BATCH])
        run.append(-1, [], can_wait=False)  # The last layout. Even an empty run gets a file.
        run.appender.sync()
    return True


def _match(folder: RunFolder, events: list[bytes]) -> tuple[RunState, int, bool]:
    """Finds the longest history in a folder that is the start of `events`, layouts aside.

    Returns it, the number of `events` in it, and whether the folder holds anything after it.
    """
    lengths: dict[str, int] = {}
    count, layout, has_more = 0, ChartLayout(Charts(False)), False
    found = ((i, *each) for i in folder.history_ids() for each in data_events(folder, i))
    for file_id, event, end in found:
        if count < len(events) and same_content(event, events[count]):
            count += 1
        elif is_layout(event):
            layout.follow(event)
        else:
            has_more = True
            break
        lengths[file_id] = end
    state = RunState(list(lengths.items()), layouts=layout.count, layout_digest=layout.digest)
    return state, count, has_more
