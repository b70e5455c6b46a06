"""The one place that reads arrays. It knows layouts, devices, iDeep and ChainerX."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any, Iterable, Iterator, NamedTuple

import chainer
import numpy as np
from chainer.backends import cuda, intel64

_chainerx_array: Any = getattr(sys.modules.get("chainerx"), "ndarray", ())

#: Every type of array that Chainer computes with.
ARRAY_TYPES = (np.ndarray, cuda.ndarray, intel64.mdarray, _chainerx_array)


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


def wait_for_gpu() -> None:
    """Lets the current GPU finish its work, if one is in use."""
    if gpu_pool_bytes():
        cuda.cupy.cuda.Device().synchronize()


def gpu_pool_bytes() -> dict[str, int]:
    """The size of CuPy's memory pool on the current GPU, and its used part, if it has any."""
    pool = cuda.cupy.get_default_memory_pool() if _has_gpu() else None
    size = 0 if pool is None else pool.total_bytes()
    return {"cupy_pool": size, "cupy_used": pool.used_bytes()} if pool and size else {}


@functools.lru_cache(maxsize=None)
def _has_gpu() -> bool:
    """CuPy may be installed on a machine that has none."""
    try:
        return bool(cuda.available and cuda.cupy.cuda.runtime.getDeviceCount())
    except Exception:
        return False


def extremes(array: Any) -> tuple[Any, Any]:
    """The least and the greatest value, left on the array's device. NaN wins both."""
    if is_on_gpu(array):
        with array.device:
            return array.min(), array.max()
    with np.errstate(invalid="ignore"):
        return np.minimum.reduce(array, None), np.maximum.reduce(array, None)


def are_finite(arrays: Iterable[Any]) -> bool:
    """Whether there is no NaN or Inf in any. It waits for each GPU once."""
    by_device: dict[int, list[Any]] = {}
    with np.errstate(all="ignore"):
        for array in arrays:
            if is_on_gpu(array):
                with array.device:
                    by_device.setdefault(array.device.id, []).append(
                        cuda.cupy.isfinite(array).all()
                    )
                continue
            # A dot product is the quickest pass, but can also overflow by itself.
            is_quick = array.dtype.char in "fd" and np.isfinite(np.vdot(array, array))
            if not (is_quick or np.isfinite(array).all()):
                return False
    for flags in by_device.values():
        with flags[0].device:
            if not cuda.cupy.stack(flags).all():
                return False
    return True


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


def was_updated(parameter: chainer.Parameter) -> bool:
    return getattr(getattr(parameter, "update_rule", None), "t", 0) > 0


def skipped_update(optimizer: chainer.Optimizer) -> bool:
    """Whether dynamic loss scaling met an overflow in the last update, and so left it out."""
    return bool(getattr(optimizer, "_loss_scaling_isnan", False))
