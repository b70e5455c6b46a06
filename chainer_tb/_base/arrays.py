"""The one place that reads arrays. It knows layouts, devices, iDeep and ChainerX.

It imports neither Chainer nor CuPy. If one of their objects exists, they are imported already.
"""

from __future__ import annotations

import contextlib
import math
import sys
from typing import TYPE_CHECKING, Any, Iterator, NamedTuple, Sequence

import numpy as np

if TYPE_CHECKING:
    import chainer

#: Up to this many values are reduced in one stage.
_ONE_STAGE = 4096
_IDEEP = "chainer.backends.intel64"


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance` for a class of a module that may not be imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_array(value: object) -> bool:
    """Whether it has one of the types of array that Chainer computes with."""
    is_usual = isinstance(value, np.ndarray) or is_on_gpu(value)
    return is_usual or is_a(value, _IDEEP, "mdarray") or is_a(value, "chainerx", "ndarray")


def array_of(given: Any) -> Any:
    """A Variable or any array as a NumPy or CuPy array in the standard layout, on its device.

    Anything else comes back as it is, and an uninitialised parameter gives None.
    """
    data = raw_array_of(given)
    if data is None:
        return None
    has_layout = data is not given and getattr(given, "layout", None) is not None
    if type(data) is not np.ndarray:
        if is_a(data, _IDEEP, "mdarray"):
            data = np.asarray(data)
        elif is_a(data, "chainerx", "ndarray"):
            data = sys.modules["chainer"].backend.from_chx(data.as_grad_stopped())
    return data.transpose(0, data.ndim - 1, *range(1, data.ndim - 1)) if has_layout else data


def raw_array_of(data: Any) -> Any:
    """The very array in a Variable. `array` raises on a channel-last one, which Chainer 7 has."""
    if type(data) is np.ndarray or not is_a(data, "chainer", "Variable"):
        return data
    return data.array if getattr(data, "layout", None) is None else data.raw_array


def is_on_gpu(array: Any) -> bool:
    return type(array) is not np.ndarray and is_a(array, "cupy", "ndarray")


def module_of(array: Any) -> Any:
    return sys.modules["cupy"] if is_on_gpu(array) else np


def to_host(array: Any) -> Any:
    if not is_on_gpu(array):
        return array
    with array.device:
        return array.get()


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
        array = module_of(rows).concatenate([rows, flat[whole:]]) if whole < flat.size else rows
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
            stacked = sys.modules["cupy"].stack([numbers[index] for index in indices])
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
    variables = given.params() if is_a(given, "chainer", "Link") else [given]
    return any(is_a(raw_array_of(each), "chainerx", "ndarray") for each in variables)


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
    if not getattr(rule, "t", 0) and not was_skipped:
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


def skipped_update(optimizer: chainer.Optimizer) -> bool:
    """Whether dynamic loss scaling met an overflow in the last update, and so left it out."""
    return bool(getattr(optimizer, "_loss_scaling_isnan", False))
