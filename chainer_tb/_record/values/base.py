"""What all kinds of value share."""

from __future__ import annotations

import contextlib
import random
import sys
from typing import TYPE_CHECKING, Any, Callable, ClassVar, Dict, Iterator, NamedTuple, Union

import numpy as np
from tensorboardX.proto.tensor_pb2 import TensorProto

from ..._base import arrays
from ..tfevents import encoding
from ..tfevents.contents import Kind

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]
else:
    Array = np.ndarray

#: Takes a remark on a value that is written all the same, to follow the value's key.
Note = Callable[[str], None]

#: Pictures, sound and graphs are served one at a time.
MAX_MEDIA_BYTES = 64 << 20
#: Of other values, TensorBoard passes up to 100 steps in one message of at most 256 MiB.
MAX_TENSOR_BYTES = 2_500_000


class EmbeddingFiles(NamedTuple):
    files: dict[str, bytes]
    shape: list[int]
    thumbnail: list[int] | None
    #: Names its folder, so that a write that is tried again leaves no second copy.
    token: str


class Rendered(NamedTuple):
    """A value other than a number, ready to be written."""

    kind: Kind
    body: bytes
    embedding: EmbeddingFiles | None = None

    @property
    def size(self) -> int:
        files = {} if self.embedding is None else self.embedding.files
        return len(self.body) + sum(map(len, files.values()))


#: Numbers and other values that are ready to be written, by tag.
Values = Dict[str, Union[float, Rendered]]


def kind_of(value: float | Rendered) -> Kind:
    return value.kind if isinstance(value, Rendered) else Kind.NUMBER


class Value:
    """Holds its arguments untouched: they are read and checked only if it is written."""

    _kind: ClassVar[Kind]
    #: Once encoded. Each kind also refuses, before encoding, an input that could not fit.
    _max_bytes: ClassVar[int] = MAX_MEDIA_BYTES

    def _encode(self, tag: str, note: Note) -> bytes:
        """The event's body, empty to write none. Raises ValueError with a message for the user."""
        raise NotImplementedError

    def _render(self, tag: str, note: Note) -> Rendered:
        body = self._encode(tag, note)
        if len(body) > self._max_bytes:  # Each array of a mesh is served by itself.
            size = max(encoding.value_sizes(body), default=len(body))
            check_size("once encoded, it", size, self._max_bytes, "bytes")
        return Rendered(self._kind, body)


def resolve(data: Any) -> Any:
    """Calls `data` if it is a function, and takes the array out of a Variable."""
    if callable(data):
        data = _call_harmlessly(data)
    return arrays.array_of(data)


def _call_harmlessly(function: Callable[[], Any]) -> Any:
    """The function may run the model. That must not move BatchNorm or the random streams."""
    chainer = sys.modules.get("chainer")
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with contextlib.ExitStack() as stack:
            stack.enter_context(_other_cupy_generators())
            if chainer is not None:
                reporter = chainer.Reporter()  # Under it, `chainer.report` and ours do nothing.
                vars(reporter).update(report=lambda *args, **kwargs: None, _chainer_tb_inboxes=())
                stack.enter_context(reporter)
                stack.enter_context(chainer.using_config("train", False))
                stack.enter_context(chainer.no_backprop_mode())
            return function()
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextlib.contextmanager
def _other_cupy_generators() -> Iterator[None]:
    """The state of cuRAND cannot be saved. So CuPy's generators, one a device, are put aside."""
    module = sys.modules.get("cupy.random._generator") or sys.modules.get("cupy.random.generator")
    generators = getattr(module, "_random_states", {})
    saved = generators.copy()
    generators.clear()
    try:
        yield
    finally:
        generators.clear()
        generators.update(saved)


def on_device(data: Any, name: str = "data", most: int | None = None) -> Any:
    """`data` as a NumPy or CuPy array of real numbers, wherever it lives.

    More than `most` numbers are refused before any is copied.
    """
    data = resolve(data)
    if most is not None:
        check_size(name, _count(data), most, "values")
    if isinstance(data, (list, tuple)):
        data = [item if np.isscalar(item) else on_host(item, name, most) for item in data]
        if len({np.shape(item) for item in data if not np.isscalar(item)}) > 1:
            raise ValueError(f"the items of {name} differ in shape")
    array = data if arrays.is_on_gpu(data) else np.asarray(data)
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must hold real numbers, not {array.dtype} ({type(data).__name__})"
        )
    return array


def on_host(data: Any, name: str = "data", most: int | None = None) -> Array:
    """`data` as a NumPy array of real numbers."""
    array: Array = arrays.to_host(on_device(data, name, most))
    return array


def check_size(name: str, size: float, most: int, unit: str) -> None:
    if size > most:
        raise ValueError(
            f"{name} has {size:,.0f} {unit}, and the limit is {most:,}. Report a part of it"
        )


def _count(data: Any) -> int:
    if not isinstance(data, (list, tuple)):
        size = getattr(data, "size", 1)
        return size if isinstance(size, int) else 1
    return len(data) if not data or np.isscalar(data[0]) else sum(map(_count, data))


def shape_error(name: str, shape: tuple[int, ...], accepted: str) -> ValueError:
    return ValueError(f"{name} has shape {tuple(shape)}, but the shapes accepted are {accepted}")


def float_tensor(array: Array) -> TensorProto:
    return TensorProto(
        dtype="DT_FLOAT",
        tensor_content=array.astype("<f4").tobytes(),
        tensor_shape={"dim": [{"size": size} for size in array.shape]},
    )
