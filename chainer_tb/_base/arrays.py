"""The one place that reads arrays. It knows layouts, devices, iDeep and ChainerX."""

from __future__ import annotations

import contextlib
import math
import sys
from typing import Any, Iterator, NamedTuple, Sequence

import chainer
import numpy as np
from chainer.backends import cuda, intel64

_chainerx_array: Any = getattr(sys.modules.get("chainerx"), "ndarray", ())

#: Every type of array that Chainer computes with.
ARRAY_TYPES = (np.ndarray, cuda.ndarray, intel64.mdarray, _chainerx_array)
#: Up to this many values are reduced in one stage.
_ONE_STAGE = 4096


def array_of(data: Any) -> Any:
    """A Variable or any array as a NumPy or CuPy array in the standard layout, on its device.

    Anything else comes back as it is, and an uninitialised parameter gives None.
    """
    layout = getattr(data, "layout", None) if isinstance(data, chainer.Variable) else None
    data = raw_array_of(data)
    if isinstance(data, intel64.mdarray):
        data = np.asarray(data)
    elif isinstance(data, _chainerx_array):
        data = chainer.backend.from_chx(data.as_grad_stopped())
    if layout is not None and data is not None:
        data = data.transpose(0, data.ndim - 1, *range(1, data.ndim - 1))
    return data


def raw_array_of(data: Any) -> Any:
    """The very array in a Variable. `array` raises on a channel-last one, which Chainer 7 has."""
    if not isinstance(data, chainer.Variable):
        return data
    return data.array if getattr(data, "layout", None) is None else data.raw_array


def is_on_gpu(array: Any) -> bool:
    return isinstance(array, cuda.ndarray)


def module_of(array: Any) -> Any:
    return cuda.cupy if is_on_gpu(array) else np


def to_host(array: Any) -> Any:
    return cuda.to_cpu(array) if is_on_gpu(array) else array


@contextlib.contextmanager
def reducing(array: Any) -> Iterator[None]:
    """Works on the device of `array`, where NaN and overflow are results and not warnings."""
    with array.device if is_on_gpu(array) else contextlib.nullcontext(), np.errstate(all="ignore"):
        yield


def reduce(array: Any, how: str) -> Any:
    """The "min", "max" or "sum" of an array that is not empty, left on its device.

    Before version 11, CuPy reduces a whole array in one thread block, which is very slow. So on a
    GPU, the rows of a square are reduced first.
    """
    if is_on_gpu(array) and array.size > _ONE_STAGE:
        flat, width = array.ravel(), int(math.sqrt(array.size))
        whole = flat.size - flat.size % width
        rows = getattr(flat[:whole].reshape(-1, width), how)(axis=1)
        array = cuda.cupy.concatenate([rows, flat[whole:]]) if whole < flat.size else rows
    return getattr(array, how)()


def extremes(array: Any) -> tuple[Any, Any]:
    """The least and the greatest value, left on the array's device. NaN wins both."""
    with reducing(array):
        return reduce(array, "min"), reduce(array, "max")


def floats_of(numbers: Sequence[Any]) -> list[float]:
    """Takes numbers and 0-d arrays. It makes one transfer from each GPU."""
    found = list(numbers)
    by_device: dict[int, list[int]] = {}
    for index, number in enumerate(numbers):
        if is_on_gpu(number):
            by_device.setdefault(number.device.id, []).append(index)
    for indices in by_device.values():
        with numbers[indices[0]].device:
            stacked = cuda.cupy.stack([numbers[index] for index in indices])
        for index, number in zip(indices, to_host(stacked)):
            found[index] = number
    return list(map(float, found))


def is_among(array: Any, things: Any) -> bool:
    """Whether `array`, or what it is a view of, is in a nest of lists, tuples and dicts."""
    if isinstance(things, (dict, list, tuple)):
        parts = things.values() if isinstance(things, dict) else things
        return any(is_among(array, part) for part in parts)
    other = raw_array_of(things)
    return other is not None and (other is array or other is getattr(array, "base", None))


def is_chainerx(given: chainer.Link | chainer.Variable) -> bool:
    """ChainerX keeps its own graph, and no function hook sees its operations."""
    variables = given.params() if isinstance(given, chainer.Link) else [given]
    return any(isinstance(raw_array_of(each), _chainerx_array) for each in variables)


class Gradient(NamedTuple):
    array: Any
    #: The loss scale that `array` still carries, or 1.
    scale: float


def gradient_of(parameter: chainer.Parameter, was_skipped: bool = False) -> Gradient | None:
    """What the last update left, or None. `was_skipped` says that it changed no parameter."""
    if not getattr(parameter, "_grad_valid", True) or parameter.grad_var is None:
        return None
    array, rule = array_of(parameter.grad_var), getattr(parameter, "update_rule", None)
    if array is None:
        return None
    if not was_updated(parameter) and not was_skipped:
        with reducing(array):
            # A new parameter's gradient is filled with NaN. The first value saves a full pass.
            isnan = module_of(array).isnan
            if array.size and isnan(array[(0,) * array.ndim]) and isnan(array).all():
                return None
    # An update rule unscales in place, unless it is frozen or works on a float32 copy.
    has_copy = getattr(rule, "_use_fp32_update", False) and array.dtype == np.float16
    is_scaled = was_skipped or has_copy or not getattr(rule, "enabled", False)
    return Gradient(array, float(parameter._loss_scale or 1) if is_scaled else 1.0)


def has_gradient_in_use(parameter: chainer.Parameter) -> bool:
    """Whether it has a gradient, and an update rule that is not frozen."""
    is_enabled = getattr(parameter.update_rule, "enabled", False)
    return is_enabled and getattr(parameter, "_grad_valid", True) and parameter.grad_var is not None


def was_updated(parameter: chainer.Parameter) -> bool:
    return getattr(getattr(parameter, "update_rule", None), "t", 0) > 0


def skipped_update(optimizer: chainer.Optimizer) -> bool:
    """Whether dynamic loss scaling met an overflow in the last update, and so left it out."""
    return bool(getattr(optimizer, "_loss_scaling_isnan", False))
