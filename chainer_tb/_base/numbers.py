"""What counts as a number, and as a step."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from .arrays import array_of, is_array, to_host

#: A step is an int64, and a file's START marker needs one more.
MAX_STEP = 2**63 - 2


def is_number(value: object) -> bool:
    """Whether the type of `value` is a real number's. NumPy counts a duration as an integer."""
    real = isinstance(value, (float, int, numbers.Real, np.bool_))
    return real and not isinstance(value, np.timedelta64)


def as_number(value: Any) -> float | None:
    """A number, 0-d array or 0-d Variable as a float. None for anything else."""
    if type(value) is float:
        return value
    value = array_of(value)
    if not is_number(value):
        value = from_tensor(value)
    if is_number(value) or (getattr(value, "ndim", None) == 0 and _kind(value) in "biuf"):
        try:
            return float(to_host(value))
        except OverflowError:
            return -math.inf if value < 0 else math.inf
    return None


def from_tensor(value: Any) -> Any:
    """What a 0-d tensor of another library holds, such as PyTorch's. Anything else stays."""
    if getattr(value, "shape", None) != () or is_array(value) or isinstance(value, np.generic):
        return value
    try:
        return value.item() if hasattr(value, "item") else value.numpy()
    except Exception:  # It may be a symbol, with no value.
        return value


def whole_step(value: object) -> int | None:
    """`value` as a step, if it can be one."""
    number = int(value) if isinstance(value, (int, np.int64)) else as_number(value)
    if number is not None and 0 <= number <= MAX_STEP and number == int(number):
        return int(number)
    return None


def _kind(value: object) -> str:
    return getattr(getattr(value, "dtype", None), "kind", "O")
