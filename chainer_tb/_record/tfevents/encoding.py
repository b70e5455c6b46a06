"""The bytes of an Event: its wall time, its step, then a body.

Scalars are packed by hand because building a proto for each costs ten times as much, and the
fixed order of fields lets a resume read a step without parsing an image.
"""

from __future__ import annotations

import functools
import math
import struct
from typing import Any, Callable, Iterable, Sequence

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.proto.tensor_pb2 import TensorProto
from tensorboardX.proto.types_pb2 import DT_STRING

_pack_time = struct.Struct("<BdB").pack
_pack_two, _pack_three = struct.Struct("2B").pack, struct.Struct("3B").pack
_BYTES = [bytes([number]) for number in range(256)]
_STEP_AT = 10
#: The number of an Event's `summary` field.
_SUMMARY = 5
_VERSION: bytes = Event(file_version="brain.Event:2").SerializeToString()
_START: bytes = Event(session_log=SessionLog(status=SessionLog.START)).SerializeToString()
_HEADERS = _VERSION, _START


def _varint(number: int) -> bytes:
    if number < 0x80:
        return _BYTES[number]
    if number < 0x4000:
        return _pack_two(number & 0x7F | 0x80, number >> 7)
    if number < 0x200000:
        return _pack_three(number & 0x7F | 0x80, number >> 7 & 0x7F | 0x80, number >> 14)
    return _BYTES[number & 0x7F | 0x80] + _varint(number >> 7)


def field(number: int, message: bytes) -> bytes:
    """`message` as the field of another."""
    return _varint(number << 3 | 2) + _varint(len(message)) + message


def number_field(number: int, value: int) -> bytes:
    return _varint(number << 3) + _varint(value)


def event(wall_time: float, step: int, body: bytes) -> bytes:
    return _pack_time(0x09, wall_time, 0x10) + _varint(step) + body


def step_and_offset(event: bytes) -> tuple[int, int]:
    """The step of an event, and the offset at which its body begins."""
    step, offset, shift = 0, _STEP_AT, 0
    for digit in event[_STEP_AT : _STEP_AT + 10]:
        offset += 1
        if digit < 0x80:
            return step | digit << shift, offset
        step |= (digit & 0x7F) << shift
        shift += 7
    return step, offset


def step_of(event: bytes) -> int:
    return step_and_offset(event)[0]


def wall_time_of(event: bytes) -> float:
    return float(struct.unpack_from("<d", event, 1)[0])


def same_content(first: bytes, second: bytes) -> bool:
    """Whether two events differ in wall time at most."""
    return first[_STEP_AT:] == second[_STEP_AT:]


def file_header(wall_time: float, purge_from: int | None) -> list[bytes]:
    """The events that open a file. START makes the Python loader drop steps from there on."""
    start = [] if purge_from is None else [event(wall_time, purge_from, _START)]
    return [event(wall_time, 0, _VERSION), *start]


def body_of(event: bytes) -> bytes:
    return event[step_and_offset(event)[1] :]


def with_body(event: bytes, body: bytes) -> bytes:
    return event[: step_and_offset(event)[1]] + body


def is_header(event: bytes) -> bool:
    return event.endswith(_HEADERS) and body_of(event) in _HEADERS


def valid_text(text: str) -> str:
    """`text` with lone surrogates, which UTF-8 cannot hold, spelled out."""
    return text.encode("utf-8", "backslashreplace").decode()


def summary_body(*values: Summary.Value) -> bytes:
    return field(_SUMMARY, Summary(value=values).SerializeToString())


def plugin_value(tag: str, plugin: str, tensor: TensorProto, content: bytes = b"") -> Summary.Value:
    """A value for the dashboard called `plugin`."""
    value = Summary.Value(tag=tag, tensor=tensor)
    value.metadata.plugin_data.plugin_name, value.metadata.plugin_data.content = plugin, content
    return value


def string_tensor(data: bytes) -> TensorProto:
    return TensorProto(dtype=DT_STRING, string_val=[data], tensor_shape={})


def value_sizes(body: bytes) -> list[int]:
    return [value.ByteSize() for value in Event.FromString(body).summary.value]


class ScalarBody:
    """Packs one number for each of a fixed list of tags, as float32 `simple_value`s.

    Attributes:
        heads: The bytes that come before each number.
    """

    def __init__(self, tags: Sequence[str]) -> None:
        # The float is the last field of a value, so what precedes it never changes.
        heads = [
            Summary(value=[Summary.Value(tag=tag, simple_value=1.0)]).SerializeToString()[:-4]
            for tag in tags
        ]
        heads[0] = b"\x2a" + _varint(sum(len(head) + 4 for head in heads)) + heads[0]
        self.heads = tuple(heads)
        #: By the size of the step, which is a varint.
        self._packs: list[Callable[..., bytes] | None] = [None] * 10
        self._fields: list[Any] = [0x09, 0.0, 0x10, b""]
        self._fields += (field for head in heads for field in (head, 0.0))

    def __call__(self, numbers: Iterable[float]) -> bytes:
        return body_of(self.event(0.0, 0, numbers))

    def event(self, wall_time: float, step: int, numbers: Iterable[float]) -> bytes:
        """The whole event. It takes a single `pack`, since this runs for every write."""
        fields = self._fields.copy()
        fields[1], fields[3], fields[5::2] = wall_time, _varint(step), numbers
        pack = self._packs[len(fields[3])] or self._add_pack(len(fields[3]))
        try:
            return pack(*fields)
        except (OverflowError, struct.error):
            fields[5::2] = [_saturate(number) for number in fields[5::2]]
            return pack(*fields)

    def _add_pack(self, step_size: int) -> Callable[..., bytes]:
        layout = f"<BdB{step_size}s" + "".join(f"{len(head)}sf" for head in self.heads)
        pack = self._packs[step_size] = struct.Struct(layout).pack
        return pack


@functools.lru_cache(maxsize=256)
def scalar_body(tags: tuple[str, ...]) -> ScalarBody:
    return ScalarBody(tags)


def _saturate(number: float) -> float:
    """`number`, or infinity if it is too large for a float32."""
    try:
        struct.pack("<f", number)
    except (OverflowError, struct.error):
        return math.inf if number > 0 else -math.inf
    return number
