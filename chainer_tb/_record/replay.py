"""Reads events back as the writes that made them, so that another run can repeat those."""

from __future__ import annotations

import struct
from typing import Iterable, Iterator

from tensorboardX.proto.event_pb2 import Event

from .dashboards.projector import Projector
from .open_run import Run
from .policy import Write
from .store.history import History
from .store.rewinding import events_as_of
from .tfevents import contents, encoding
from .tfevents.contents import Kind
from .values.base import Rendered, Values


def writes_since(run: Run, history: History) -> Iterator[Write]:
    """Those that the run holds now, and did not hold when it had `history`."""
    # An edit may have moved an event or taken keys out of it, but it keeps its time and step.
    old = {_head(event) for event in events_as_of(run.folder, history)}
    return writes_in((event for event in run.events() if _head(event) not in old), run.projector)


def writes_in(events: Iterable[bytes], projector: Projector) -> Iterator[Write]:
    """`projector` has the files of the embeddings among `events`."""
    for event, step, kinds, is_marked in contents.scan(events):
        if not kinds:
            continue
        values: Values = {}
        key, kind = next(iter(kinds.items()))
        if kind is Kind.NUMBER:
            values.update((v.tag, v.simple_value) for v in Event.FromString(event).summary.value)
        else:
            body = encoding.body_of(contents.unmark(event) if is_marked else event)
            files = projector.files_of(key, step) if kind is Kind.EMBEDDING else None
            values[key] = Rendered(kind, body, files)
        yield step, struct.unpack_from("<d", event, 1)[0], values


def _head(event: bytes) -> bytes:
    return event[: encoding.step_and_offset(event)[1]]
