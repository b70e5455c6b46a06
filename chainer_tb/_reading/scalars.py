"""The scalars in a block of events.

Most events differ from their neighbours only in the bytes of a time, a step and some numbers.
Protobuf parses one of each shape, and NumPy takes those bytes from all that are like it.
"""

from __future__ import annotations

import struct
from typing import Any, Iterator, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from tensorboardX.proto import types_pb2
from tensorboardX.proto.event_pb2 import Event, SessionLog

from .._values.base import Array
from .blocks import Block

#: A point, with the place of its event in the run and the number of its tag.
POINT = np.dtype(
    [("place", "i8"), ("tag", "i4"), ("step", "i8"), ("wall_time", "f8"), ("value", "f8")]
)

_TENSORS = {types_pb2.DT_FLOAT: ("f", "float_val"), types_pb2.DT_DOUBLE: ("d", "double_val")}
#: Fewer events of one length than this are quicker one by one.
_FEWEST_ALIKE = 12
#: Bounds the work on events that have a length in common and nothing else.
_MAX_LAYOUTS = 6


class _Layout(NamedTuple):
    """Where the bytes that vary lie in an event."""

    #: The bits that never vary.
    mask: bytes
    step_size: int
    number_type: str


class Scalars:
    """Gathers the scalars of one run.

    Attributes:
        tags: The number of each tag.
        purges: The place and the step of each purge marker.
        unparsed: The places of records that hold no event.
    """

    def __init__(self) -> None:
        self.tags: dict[str, int] = {}
        self.purges: list[tuple[int, int]] = []
        self.unparsed: list[int] = []
        self._shapes: dict[tuple[_Layout, bytes], list[int]] = {}

    def decode(self, block: Block, start: int) -> Array:
        """The points of a block, in order, from a file that begins at the place `start`."""
        payloads, places = block.payloads, block.offsets + start
        lengths = np.fromiter(map(len, payloads), np.int64, len(payloads))
        by_length = np.argsort(lengths, kind="stable")
        parts: list[Array] = []
        singles: list[tuple[int, int, int, float, float]] = []
        for group in np.split(by_length, np.flatnonzero(np.diff(lengths[by_length])) + 1):
            for number in self._decode_alike(payloads, places, group, parts):
                singles += self._decode_one(payloads[number], int(places[number]))
        points: Array = np.concatenate([*parts, np.array(singles, POINT)])
        points = points.take(np.argsort(points["place"], kind="stable"))
        return points

    def _decode_one(self, payload: bytes, place: int) -> list[tuple[int, int, int, float, float]]:
        event = _parse(payload)
        if event is None:
            self.unparsed.append(place)
            return []
        if event.session_log.status == SessionLog.START:
            self.purges.append((place, event.step))
        return [
            (place, self._number_of(value.tag), event.step, event.wall_time, number)
            for value, _, number in _scalars_in(event)
        ]

    def _decode_alike(
        self, payloads: list[bytes], places: Array, group: Array, parts: list[Array]
    ) -> list[int]:
        """Adds the points of events of one length to `parts`. Returns the events that it left."""
        left: list[int] = []
        for _ in range(_MAX_LAYOUTS):
            if len(group) < _FEWEST_ALIKE:
                break
            layout = _layout_of(payloads[group[0]])
            if layout is None:
                left.append(group[0])
                group = group[1:]
                continue
            joined = b"".join([payloads[number] for number in group.tolist()])
            rows = np.frombuffer(joined, np.uint8).reshape(len(group), -1)
            fits, tags = self._match(rows, layout)
            parts.append(_take(rows[fits], places[group[fits]], tags, layout))
            group = group[~fits]
        return [*left, *group.tolist()]

    def _match(self, rows: Array, layout: _Layout) -> tuple[Array, Array]:
        """Which rows have the layout, and the tags of each that does."""
        fixed = (rows & np.frombuffer(layout.mask, np.uint8)).view(f"V{rows.shape[1]}")
        firsts: dict[bytes, int] = {}
        like = np.fromiter(map(firsts.setdefault, fixed.ravel().tolist(), range(len(rows))), int)
        found = {}
        for shape, first in firsts.items():
            payload = rows[first].tobytes()
            if (layout, shape) not in self._shapes and _layout_of(payload) == layout:
                values = _scalars_in(_parse(payload))
                self._shapes[layout, shape] = [self._number_of(each.tag) for each, _, _ in values]
            if (layout, shape) in self._shapes:
                found[first] = self._shapes[layout, shape]
        numbers = np.full(len(rows), -1)
        numbers[list(found)] = range(len(found))
        fits = numbers[like] >= 0
        return fits, np.array(list(found.values()), np.int32)[numbers[like[fits]]]

    def _number_of(self, tag: str) -> int:
        return self.tags.setdefault(tag, len(self.tags))


def _take(rows: Array, places: Array, tags: Array, layout: _Layout) -> Array:
    varying = np.flatnonzero(np.frombuffer(layout.mask, np.uint8) != 0xFF)
    time, step, numbers = (rows.take(at, 1) for at in np.split(varying, [8, 8 + layout.step_size]))
    points = np.empty(tags.shape, POINT)
    points["place"], points["tag"], points["wall_time"] = places[:, None], tags, time.view("<f8")
    points["step"] = ((step & 0x7F) @ 128 ** np.arange(layout.step_size, dtype=np.int64))[:, None]
    with np.errstate(invalid="ignore"):  # A signalling NaN is a value like any other.
        points["value"] = numbers.view("<" + layout.number_type)
    return points.ravel()


def _layout_of(payload: bytes) -> _Layout | None:
    """Finds the bytes that vary by writing the event twice, with other numbers each time.

    None if it has no scalars, or is not written as protobuf itself would write it.
    """
    event = _parse(payload)
    scalars = [] if event is None else list(_scalars_in(event))
    number_types = {number_type for _, number_type, _ in scalars}
    if len(number_types) != 1 or event.step < 0:
        return None
    step_size, forms = (event.step.bit_length() + 6) // 7, []
    for byte in (1, 2):
        event.wall_time = struct.unpack("<d", bytes([byte] * 8))[0]
        event.step = sum(byte << 7 * digit for digit in range(step_size))
        for value, number_type, _ in scalars:
            _fill(value, number_type, byte)
        forms.append(np.frombuffer(event.SerializeToString(), np.uint8))
    if len(forms[0]) != len(payload):
        return None
    varying = np.flatnonzero(forms[0] != forms[1])
    mask = np.full(len(payload), 0xFF, np.uint8)
    mask[varying] = 0
    mask[varying[8 : 8 + step_size]] = 0x80  # This bit says whether the step goes on.
    if ((forms[0] ^ np.frombuffer(payload, np.uint8)) & mask).any():
        return None
    return _Layout(mask.tobytes(), step_size, number_types.pop())


def _parse(payload: bytes) -> Any:
    event = Event()
    try:  # Older versions of protobuf stop early in place of raising.
        return event if event.MergeFromString(payload) == len(payload) else None
    except (DecodeError, UnicodeDecodeError):
        return None


def _scalars_in(event: Any) -> Iterator[tuple[Any, str, float]]:
    """Each value that is a scalar, with its `struct` type and its number."""
    for value in event.summary.value:
        form = value.WhichOneof("value")
        if form == "simple_value":
            yield value, "f", value.simple_value
        # Some writers name the dashboard only in a tag's first event.
        elif form == "tensor" and value.metadata.plugin_data.plugin_name in ("scalars", ""):
            tensor = value.tensor
            if tensor.dtype in _TENSORS and not tensor.tensor_shape.dim:
                number_type, field = _TENSORS[tensor.dtype]
                if len(tensor.tensor_content) == struct.calcsize(number_type):
                    (number,) = struct.unpack("<" + number_type, tensor.tensor_content)
                    yield value, number_type, number
                elif not tensor.tensor_content and len(getattr(tensor, field)) == 1:
                    yield value, number_type, getattr(tensor, field)[0]


def _fill(value: Any, number_type: str, byte: int) -> None:
    """Sets every byte of a scalar's number."""
    data = bytes([byte] * struct.calcsize(number_type))
    (number,) = struct.unpack("<" + number_type, data)
    if value.WhichOneof("value") == "simple_value":
        value.simple_value = number
    elif value.tensor.tensor_content:
        value.tensor.tensor_content = data
    else:
        getattr(value.tensor, _TENSORS[value.tensor.dtype][1])[0] = number
