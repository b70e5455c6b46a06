"""What all kinds of value share."""

from __future__ import annotations

import contextlib
import random
from typing import Any, Callable, Iterator

import chainer
import numpy as np
from numpy.typing import NDArray
from tensorboardX.proto.tensor_pb2 import TensorProto

Array = NDArray[Any]


class Value:
    """Holds its arguments untouched: they are read and checked only if it is written."""

    def _encode(self, tag: str) -> bytes:
        """The body of the event. Raises ValueError with a message for the user."""
        raise NotImplementedError


def resolve(data: Any) -> Any:
    """Calls `data` if it is a function, and takes the array out of a Variable."""
    if callable(data):
        data = _call_harmlessly(data)
    return data.array if isinstance(data, chainer.Variable) else data


def _call_harmlessly(function: Callable[[], Any]) -> Any:
    """The function may run the model. That must not move BatchNorm or the random streams."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with chainer.using_config("train", False), chainer.no_backprop_mode():
            return function()
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def on_device(data: Any, name: str = "data") -> Any:
    """`data` as a NumPy or CuPy array of real numbers, wherever it lives."""
    data = resolve(data)
    if isinstance(data, (list, tuple)):
        data = [item if np.isscalar(item) else on_host(item, name) for item in data]
    array = data if isinstance(data, chainer.backends.cuda.ndarray) else np.asarray(data)
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must hold real numbers, not {array.dtype} ({type(data).__name__})"
        )
    return array


def on_host(data: Any, name: str = "data") -> Array:
    """`data` as a NumPy array of real numbers."""
    array: Array = chainer.backends.cuda.to_cpu(on_device(data, name))
    return array


@contextlib.contextmanager
def reducing(array: Any) -> Iterator[None]:
    """Works on the device of `array`, where NaN and overflow are results and not warnings."""
    device = chainer.backend.get_device_from_array(array)
    with chainer.using_device(device), np.errstate(all="ignore"):
        yield


def shape_error(name: str, shape: tuple[int, ...], accepted: str) -> ValueError:
    return ValueError(f"{name} has shape {tuple(shape)}, but the shapes accepted are {accepted}")


def float_tensor(array: Array) -> TensorProto:
    return TensorProto(
        dtype="DT_FLOAT",
        tensor_content=array.astype("<f4").tobytes(),
        tensor_shape={"dim": [{"size": size} for size in array.shape]},
    )
