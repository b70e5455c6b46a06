"""What an event shows: under which keys, and of which kind.

A key is the name that the user gave. It is also the tag, except for a mesh, which has a tag for
each part, and for the graph and embeddings, which have none.
"""

from __future__ import annotations

import enum
import json
import struct
from typing import Any, Callable, Iterable, Iterator, Mapping

from tensorboardX.proto.event_pb2 import Event

from . import encoding

#: A run has one graph, so its key is fixed.
GRAPH_KEY = "chainer_tb/graph"
LAYOUT_TAG = "custom_scalars__config__"

#: Begins the body of an event that replaces earlier points of its key, which may still be in the
#: files. Event has no field of this number, so every other reader skips it.
MARK = encoding.number_field(15, 1)

_LAYOUT_BYTES = LAYOUT_TAG.encode()


class Kind(enum.Enum):
    """What TensorBoard can show under one key. The values are how snapshots spell them."""

    NUMBER = "a number"
    PICTURE = "a picture"
    AUDIO = "Audio"
    HISTOGRAM = "Histogram"
    TEXT = "Text"
    MESH = "Mesh"
    PR_CURVE = "PRCurve"
    EMBEDDING = "an Embedding"
    GRAPH = "a graph"
    TIMINGS = "timings"

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


_BY_FIELD = {
    "simple_value": Kind.NUMBER,
    "image": Kind.PICTURE,
    "audio": Kind.AUDIO,
    "histo": Kind.HISTOGRAM,
}
_BY_PLUGIN = {"text": Kind.TEXT, "mesh": Kind.MESH, "pr_curves": Kind.PR_CURVE}


def embedding_marker(key: str) -> bytes:
    """Records when an embedding's files were written. TensorBoard skips this event."""
    body: bytes = Event(log_message={"message": json.dumps(key)}).SerializeToString()
    return body


def is_layout(event: bytes) -> bool:
    return _LAYOUT_BYTES in event[:80] and not kinds_in(event)


def kinds_in(event: bytes) -> dict[str, Kind]:
    """The kind of each key. A layout has none."""
    parsed = Event.FromString(event)
    what = parsed.WhichOneof("what")
    if what == "graph_def":
        return {GRAPH_KEY: Kind.GRAPH}
    if what == "tagged_run_metadata":
        return {parsed.tagged_run_metadata.tag: Kind.TIMINGS}
    if what == "log_message":
        return {json.loads(parsed.log_message.message): Kind.EMBEDDING}
    return {key: kind for key, kind in map(_describe, parsed.summary.value) if kind is not None}


def scan(events: Iterable[bytes]) -> Iterator[tuple[bytes, int, Mapping[str, Kind], bool]]:
    """Yields each event with its step, its `kinds_in`, and whether it has the mark.

    Parsing is slow, so an event that differs from an earlier one only in its numbers is not parsed.
    """
    readers: dict[int, struct.Struct] = {}  # By length. Each reads all of a body but its numbers.
    known: dict[tuple[bytes, ...], Mapping[str, Kind]] = {}
    for event in events:
        step, offset = encoding.step_and_offset(event)
        reader = readers.get(len(event) - offset)
        kinds = None if reader is None else known.get(reader.unpack_from(event, offset))
        if kinds is not None:
            yield event, step, kinds, False
            continue
        kinds = kinds_in(event)
        if set(kinds.values()) == {Kind.NUMBER} and len(known) < 100_000:
            heads = encoding.scalar_body(tuple(kinds)).heads
            reader = struct.Struct("<" + "".join(f"{len(head)}s4x" for head in heads))
            readers[reader.size], known[heads] = reader, kinds
        yield event, step, kinds, event.startswith(MARK, offset)


def unmark(event: bytes) -> bytes:
    return encoding.with_body(event, encoding.body_of(event)[len(MARK) :])


def without(event: bytes, drops: Callable[[str], bool]) -> list[bytes]:
    """What is left of an event once some keys are taken out: itself, a part of it, or nothing."""
    dropped = {key: drops(key) for key in kinds_in(event)}
    if not any(dropped.values()):
        return [event]
    if all(dropped.values()):
        return []
    values = Event.FromString(event).summary.value  # Only numbers share an event.
    body = encoding.summary_body(*(value for value in values if not dropped[value.tag]))
    return [encoding.with_body(event, body)]


def _describe(value: Any) -> tuple[str, Kind | None]:
    kind = _BY_FIELD.get(value.WhichOneof("value"))
    kind = kind or _BY_PLUGIN.get(value.metadata.plugin_data.plugin_name)
    return value.tag.rpartition("_")[0] if kind is Kind.MESH else value.tag, kind
