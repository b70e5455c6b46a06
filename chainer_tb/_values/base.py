"""What all kinds of value share."""

from __future__ import annotations

import random
from typing import TYPE_CHECKING, Any, Callable, ClassVar

import chainer
import numpy as np
from tensorboardX.proto.tensor_pb2 import TensorProto

from .._compat import arrays
from .._events.points import Kind

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]
else:
    Array = np.ndarray


class Value:
    """Holds its arguments untouched: they are read and checked only if it is written."""

    _kind: ClassVar[Kind]

    def _encode(self, tag: str) -> bytes:
        """The body of the event. Raises ValueError with a message for the user."""
        raise NotImplementedError


def resolve(data: Any) -> Any:
    """Calls `data` if it is a function, and takes the array out of a Variable."""
    if callable(data):
        data = _call_harmlessly(data)
    return arrays.array_of(data)


class _Muted(chainer.Reporter):  # type: ignore[misc]
    """A context in which both `chainer.report` and ours do nothing."""

    _chainer_tb_inboxes = ()

    def report(self, values: object, observer: object = None) -> None:
        pass


def _call_harmlessly(function: Callable[[], Any]) -> Any:
    """The function may run the model. That must not move BatchNorm or the random streams."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with _Muted(), chainer.using_config("train", False), chainer.no_backprop_mode():
            return function()
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def on_device(data: Any, name: str = "data") -> Any:
    """`data` as a NumPy or CuPy array of real numbers, wherever it lives."""
    data = resolve(data)
    if isinstance(data, (list, tuple)):
        data = [item if np.isscalar(item) else on_host(item, name) for item in data]
    array = data if arrays.is_on_gpu(data) else np.asarray(data)
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must hold real numbers, not {array.dtype} ({type(data).__name__})"
        )
    return array


def on_host(data: Any, name: str = "data") -> Array:
    """`data` as a NumPy array of real numbers."""
    array: Array = arrays.to_host(on_device(data, name))
    return array


def shape_error(name: str, shape: tuple[int, ...], accepted: str) -> ValueError:
    return ValueError(f"{name} has shape {tuple(shape)}, but the shapes accepted are {accepted}")


def float_tensor(array: Array) -> TensorProto:
    return TensorProto(
        dtype="DT_FLOAT",
        tensor_content=array.astype("<f4").tobytes(),
        tensor_shape={"dim": [{"size": size} for size in array.shape]},
    )
