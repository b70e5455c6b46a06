"""The scalars in a block of events.

Most events differ from their neighbours only in the bytes of a time, a step and some numbers.
Protobuf parses one of each shape, and NumPy takes those bytes from all that are like it.
"""

from __future__ import annotations

import collections
import struct
from typing import Any, Iterator, NamedTuple, Sequence

import numpy as np
from google.protobuf.message import DecodeError
from tensorboardX.proto import types_pb2
from tensorboardX.proto.event_pb2 import Event

from ..._record.dashboards.configuration import HPARAMS_TAG
from ..._record.values.base import Array
from .blocks import Block

_TENSORS = {types_pb2.DT_FLOAT: ("f", "float_val"), types_pb2.DT_DOUBLE: ("d", "double_val")}
#: Events of one length are quicker one by one, if they have fewer bytes than this in all.
_FEWEST_BYTES = 500
#: Bounds the work on events that have a length in common and nothing else.
_MAX_LAYOUTS = 6
_MAX_CACHED_BYTES = 1 << 23
#: A step is written as digits of seven bits, the lowest first.
_DIGIT_VALUES = np.int64(1) << 7 * np.arange(9, dtype=np.int64)


class _Layout:
    """Where the bytes that vary lie in an event.

    Attributes:
        mask: The bits that never vary.
        shapes: What an event holds, by its bytes under the mask. None if it has another layout.
    """

    def __init__(self, mask: Array, step_size: int, number_type: str) -> None:
        self.mask, self.step_size, self.number_type = mask, step_size, number_type
        self.varying = np.flatnonzero(mask != 0xFF)
        self.key = mask.tobytes(), step_size, number_type
        self.shapes: dict[bytes, _Shape | None] = {}


class _Shape(NamedTuple):
    tags: tuple[str, ...]
    #: The tags whose values do not say that they are scalars.
    undeclared: list[str]


class Chunk(NamedTuple):
    """Some events that have the same tags, in order."""

    tags: tuple[str, ...]
    #: The number of each event in the block.
    numbers: Array
    steps: Array
    wall_times: Array
    #: A row for each event, and a column for each tag.
    values: Array


class Decoded(NamedTuple):
    """What a block holds."""

    chunks: list[Chunk]
    #: For each tag, the first event with a value that does not say that it is a scalar.
    undeclared: dict[str, int]
    #: The step and the source of the last of each of our own Text pages.
    pages: dict[str, tuple[int, str]]
    #: That of each record. It is NaN for one that holds no event.
    wall_times: Array
    #: The numbers of the records that hold no event.
    unparsed: list[int]
    #: The content of each record of hyperparameters.
    hparams: list[bytes]


class _KnownLayouts:
    """The layouts that were seen, by length. Most recur in the next block and in the next run."""

    def __init__(self) -> None:
        self._by_length: dict[int, list[_Layout]] = {}
        self._size = 0

    def layout_of(self, payload: bytes) -> _Layout | None:
        row, known = np.frombuffer(payload, np.uint8), self._by_length.get(len(payload), [])
        for layout in known:
            if layout.shapes.get((row & layout.mask).tobytes()):
                return layout
        found = _examine(payload)
        if found is None:
            return None
        layout = next((each for each in known if each.key == found[0].key), found[0])
        if layout is found[0]:
            self._by_length[len(payload)] = [layout, *known[:_MAX_LAYOUTS]]
        self._remember(layout, (row & layout.mask).tobytes(), found[1])
        return layout

    def shape_of(self, fixed: bytes, layout: _Layout) -> _Shape | None:
        """What events with these unvarying bytes hold. None if they have another layout."""
        if fixed not in layout.shapes:
            # Any byte but zero will do for the others. Protobuf leaves out a number that is zero.
            found = _examine((np.frombuffer(fixed, np.uint8) | (layout.mask != 0xFF)).tobytes())
            self._remember(
                layout, fixed, found[1] if found and found[0].key == layout.key else None
            )
        return layout.shapes[fixed]

    def _remember(self, layout: _Layout, fixed: bytes, shape: _Shape | None) -> None:
        layout.shapes[fixed] = shape
        self._size += len(fixed)
        if self._size > _MAX_CACHED_BYTES:
            self._by_length, self._size = {}, 0


_known = _KnownLayouts()


def decode(block: Block) -> Decoded:
    found = Decoded([], {}, {}, np.full(len(block.starts), np.nan), [], [])
    left: list[int] = []
    for group in _groups(block.lengths):
        left += _decode_alike(block, group, found)
    singles: dict[tuple[str, ...], list[tuple[Any, ...]]] = collections.defaultdict(list)
    for number in sorted(left):
        event = _parse(block.payload(number))
        if event is None:
            found.unparsed.append(number)
            continue
        found.wall_times[number] = event.wall_time
        scalars = [(value.tag, scalar) for value, _, scalar in _scalars_in(event)]
        if scalars:
            tags, values = zip(*scalars)
            singles[tags].append((number, event.step, event.wall_time, values))
        for value in event.summary.value:
            if not _is_declared(value):
                _note_undeclared(value.tag, number, found)
                if value.tag.startswith("chainer_tb/") and value.tensor.string_val:
                    source = value.tensor.string_val[0].decode(errors="replace")
                    found.pages[value.tag] = event.step, source
                elif value.tag == HPARAMS_TAG:
                    found.hparams.append(value.metadata.plugin_data.content)
    found.chunks.extend(Chunk(tags, *map(np.array, zip(*rows))) for tags, rows in singles.items())
    return found


def _groups(keys: Array) -> list[Array]:
    """The indices of each value in `keys`, in order."""
    # NumPy sorts the smallest integers in linear time.
    order = (keys if keys.max(initial=0) > 0xFFFF else keys.astype(np.uint16)).argsort(
        kind="stable"
    )
    ordered = keys[order]
    cuts = [0, *((ordered[1:] != ordered[:-1]).nonzero()[0] + 1).tolist(), len(keys)]
    return [order[start:end] for start, end in zip(cuts, cuts[1:]) if start < end]


def _decode_alike(block: Block, group: Array, found: Decoded) -> list[int]:
    """Adds the points of events of one length to `found`. Returns the events that it left."""
    left: list[int] = []
    length = int(block.lengths[group[0]])
    for _ in range(_MAX_LAYOUTS):
        if len(group) * length < _FEWEST_BYTES:
            break
        layout = _known.layout_of(block.payload(group[0]))
        if layout is None:
            left.append(group[0])
            group = group[1:]
            continue
        rows, is_left = block.rows(group), np.ones(len(group), bool)
        steps, wall_times, values = _take(rows, layout)
        for alike, shape in _by_shape(rows, layout):
            chunk = Chunk(shape.tags, group[alike], steps[alike], wall_times[alike], values[alike])
            found.chunks.append(chunk)
            for tag in shape.undeclared:
                _note_undeclared(tag, chunk.numbers[0], found)
            found.wall_times[chunk.numbers], is_left[alike] = chunk.wall_times, False
        group = group[is_left]
    return [*left, *group.tolist()]


def _by_shape(rows: Array, layout: _Layout) -> Iterator[tuple[Array | slice, _Shape]]:
    """The rows that have the layout, grouped by the bytes that do not vary."""
    fixed = rows & layout.mask
    groups: Sequence[Array | slice] = [slice(None)]
    if (fixed != fixed[0]).any():
        firsts: dict[bytes, int] = {}
        keys = fixed.view(f"V{rows.shape[1]}").ravel().tolist()
        like = map(firsts.setdefault, keys, range(len(keys)))
        groups = _groups(np.fromiter(like, np.int64, len(keys)))
    for alike in groups:
        first = 0 if isinstance(alike, slice) else alike[0]
        shape = _known.shape_of(fixed[first].tobytes(), layout)
        if shape is not None:
            yield alike, shape


def _take(rows: Array, layout: _Layout) -> tuple[Array, Array, Array]:
    """The steps, the wall times and the rows of values, read as if every row had the layout."""
    varying = rows.take(layout.varying, 1)
    first_value = 8 + layout.step_size
    steps = (varying[:, 8:first_value] & 0x7F).dot(_DIGIT_VALUES[: layout.step_size])
    values = varying[:, first_value:].copy().view("<" + layout.number_type)
    return steps, varying[:, :8].copy().view("<f8").ravel(), values


def _is_declared(value: Any) -> bool:
    is_simple = value.WhichOneof("value") == "simple_value"
    return bool(is_simple or value.metadata.plugin_data.plugin_name == "scalars")


def _note_undeclared(tag: str, number: int, found: Decoded) -> None:
    found.undeclared[tag] = min(number, found.undeclared.get(tag, number))


def _examine(payload: bytes) -> tuple[_Layout, _Shape] | None:
    """Finds the bytes that vary by writing the event twice, with other numbers each time.

    None unless it holds only scalars, and is written as protobuf itself would write it.
    """
    event = _parse(payload)
    scalars = [] if event is None else list(_scalars_in(event))
    number_types = {number_type for _, number_type, _ in scalars}
    if len(number_types) != 1 or event.step < 0 or len(scalars) < len(event.summary.value):
        return None
    number_type, values = number_types.pop(), [value for value, _, _ in scalars]
    step_size, forms = (event.step.bit_length() + 6) // 7, []
    for byte in (1, 2):
        event.wall_time = struct.unpack("<d", bytes([byte] * 8))[0]
        event.step = sum(byte << 7 * digit for digit in range(step_size))
        _fill(values, number_type, byte)
        forms.append(np.frombuffer(event.SerializeToString(), np.uint8))
    if len(forms[0]) != len(payload):
        return None
    varying = np.flatnonzero(forms[0] != forms[1])
    mask = np.full(len(payload), 0xFF, np.uint8)
    mask[varying] = 0
    mask[varying[8 : 8 + step_size]] = 0x80  # This bit says whether the step goes on.
    if ((forms[0] ^ np.frombuffer(payload, np.uint8)) & mask).any():
        return None
    undeclared = [value.tag for value in values if not _is_declared(value)]
    return _Layout(mask, step_size, number_type), _Shape(tuple([v.tag for v in values]), undeclared)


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


def _fill(values: list[Any], number_type: str, byte: int) -> None:
    """Sets every byte of each scalar's number."""
    data = bytes([byte] * struct.calcsize(number_type))
    (number,) = struct.unpack("<" + number_type, data)
    for value in values:
        if value.HasField("simple_value"):
            value.simple_value = number
        elif value.tensor.tensor_content:
            value.tensor.tensor_content = data
        else:
            getattr(value.tensor, _TENSORS[value.tensor.dtype][1])[0] = number
