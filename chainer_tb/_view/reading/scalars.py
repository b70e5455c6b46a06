"""The scalars in a block of events.

Most events differ from their neighbours only in the bytes of a time, a step and some numbers.
Protobuf parses one of each shape, and NumPy takes those bytes from all that are like it.
"""

from __future__ import annotations

import collections
import functools
import struct
from typing import Any, Iterator, List, NamedTuple, Sequence, Tuple

import numpy as np
from google.protobuf.message import DecodeError
from tensorboardX.proto import types_pb2
from tensorboardX.proto.event_pb2 import Event

from ..._record.values.base import Array
from .blocks import Block

#: The tag of each value in an event, and whether the value says that it is a scalar.
_Shape = List[Tuple[str, bool]]

_TENSORS = {types_pb2.DT_FLOAT: ("f", "float_val"), types_pb2.DT_DOUBLE: ("d", "double_val")}
#: Fewer events of one length than this are quicker one by one.
_FEWEST_ALIKE = 12
#: Bounds the work on events that have a length in common and nothing else.
_MAX_LAYOUTS = 6
_MAX_ALIKE_BYTES = 0xFFFF


class _VaryingBytes(NamedTuple):
    """Where the bytes that vary lie in an event."""

    #: The bits that never vary.
    mask: bytes
    step_size: int
    number_type: str


class Chunk(NamedTuple):
    """Some points of one tag, in order."""

    #: The number of each point's event in the block.
    numbers: Array
    steps: Array
    wall_times: Array
    values: Array


class Decoded(NamedTuple):
    """What a block holds."""

    chunks: dict[str, list[Chunk]]
    #: For each tag, the first event with a value that does not say that it is a scalar.
    undeclared: dict[str, int]
    #: The step and the source of the last of each of our own Text pages.
    pages: dict[str, tuple[int, str]]
    #: That of each record. It is NaN for one that holds no event.
    wall_times: Array
    #: The numbers of the records that hold no event.
    unparsed: list[int]


def decode(block: Block) -> Decoded:
    found = Decoded(collections.defaultdict(list), {}, {}, np.full(len(block.starts), np.nan), [])
    # NumPy sorts the smallest integers in linear time.
    keys = np.minimum(block.lengths, _MAX_ALIKE_BYTES).astype(np.uint16)
    left: list[int] = []
    for group in _groups(keys):
        is_short = 0 < block.lengths[group[0]] < _MAX_ALIKE_BYTES
        left += _decode_alike(block, group, found) if is_short else group.tolist()
    singles: dict[str, list[tuple[int, int, float, float]]] = collections.defaultdict(list)
    for number in sorted(left):
        event = _parse(block.payload(number))
        if event is None:
            found.unparsed.append(number)
            continue
        step, wall_time = event.step, event.wall_time
        found.wall_times[number] = wall_time
        for value, _, scalar in _scalars_in(event):
            singles[value.tag].append((number, step, wall_time, scalar))
        for value in event.summary.value:
            if not _is_declared(value):
                _note_undeclared(value.tag, number, found)
                if value.tag.startswith("chainer_tb/") and value.tensor.string_val:
                    found.pages[value.tag] = (
                        step,
                        value.tensor.string_val[0].decode(errors="replace"),
                    )
    for tag, points in singles.items():
        found.chunks[tag].append(Chunk(*map(np.array, zip(*points))))
    return found


def _groups(keys: Array) -> list[Array]:
    """The indices of each value in `keys`, in order."""
    order = keys.argsort(kind="stable")
    cuts = [0, *(np.flatnonzero(np.diff(keys[order])) + 1).tolist(), len(keys)]
    return [order[start:end] for start, end in zip(cuts, cuts[1:]) if start < end]


def _decode_alike(block: Block, group: Array, found: Decoded) -> list[int]:
    """Adds the points of events of one length to `found`. Returns the events that it left."""
    left: list[int] = []
    for _ in range(_MAX_LAYOUTS):
        if len(group) < _FEWEST_ALIKE:
            break
        layout = _layout_of(block.payload(group[0]))
        if layout is None:
            left.append(group[0])
            group = group[1:]
            continue
        rows, is_left = block.rows(group), np.ones(len(group), bool)
        steps, wall_times, values = _take(rows, layout)
        for alike, shape in _by_shape(rows, layout):
            numbers = group[alike]
            shared = numbers, steps[alike], wall_times[alike]
            for (tag, is_declared), column in zip(shape, values[alike].T):
                found.chunks[tag].append(Chunk(*shared, column))
                if not is_declared:
                    _note_undeclared(tag, numbers[0], found)
            found.wall_times[numbers], is_left[alike] = shared[2], False
        group = group[is_left]
    return [*left, *group.tolist()]


def _by_shape(rows: Array, layout: _VaryingBytes) -> Iterator[tuple[Array | slice, _Shape]]:
    """The rows that have the layout, grouped by the bytes that do not vary."""
    fixed = rows & np.frombuffer(layout.mask, np.uint8)
    groups: Sequence[Array | slice] = [slice(None)]
    if (fixed != fixed[0]).any():
        firsts: dict[bytes, int] = {}
        keys = fixed.view(f"V{rows.shape[1]}").ravel().tolist()
        like = map(firsts.setdefault, keys, range(len(keys)))
        groups = _groups(np.fromiter(like, np.min_scalar_type(len(keys)), len(keys)))
    for alike in groups:
        first = 0 if isinstance(alike, slice) else alike[0]
        shape = _shape_of(fixed[first].tobytes(), layout)
        if shape is not None:
            yield alike, shape


@functools.lru_cache(maxsize=4096)
def _shape_of(fixed: bytes, layout: _VaryingBytes) -> _Shape | None:
    """What events with these unvarying bytes hold. None if they have another layout."""
    # Any byte but zero will do for the others. Protobuf leaves out a number that is zero.
    ones = (np.frombuffer(layout.mask, np.uint8) != 0xFF).astype(np.uint8)
    payload = (np.frombuffer(fixed, np.uint8) | ones).tobytes()
    if _layout_of(payload) != layout:
        return None
    return [(value.tag, _is_declared(value)) for value, _, _ in _scalars_in(_parse(payload))]


def _take(rows: Array, layout: _VaryingBytes) -> tuple[Array, Array, Array]:
    """The steps, the wall times and the rows of values, read as if every row had the layout."""
    varying = rows.take(np.flatnonzero(np.frombuffer(layout.mask, np.uint8) != 0xFF), 1)
    first_value = 8 + layout.step_size
    steps = np.zeros(len(rows), np.int64)
    for digit in range(layout.step_size):
        steps |= (varying[:, 8 + digit] & 0x7F).astype(np.int64) << 7 * digit
    values = varying[:, first_value:].copy().view("<" + layout.number_type)
    return steps, varying[:, :8].copy().view("<f8").ravel(), values


def _is_declared(value: Any) -> bool:
    plugin = value.metadata.plugin_data.plugin_name
    return bool(plugin == "scalars" or value.WhichOneof("value") == "simple_value")


def _note_undeclared(tag: str, number: int, found: Decoded) -> None:
    found.undeclared[tag] = min(number, found.undeclared.get(tag, number))


def _layout_of(payload: bytes) -> _VaryingBytes | None:
    """Finds the bytes that vary by writing the event twice, with other numbers each time.

    None unless it holds only scalars, and is written as protobuf itself would write it.
    """
    event = _parse(payload)
    scalars = [] if event is None else list(_scalars_in(event))
    number_types = {number_type for _, number_type, _ in scalars}
    if len(number_types) != 1 or event.step < 0 or len(scalars) < len(event.summary.value):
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
    return _VaryingBytes(mask.tobytes(), step_size, number_types.pop())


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
