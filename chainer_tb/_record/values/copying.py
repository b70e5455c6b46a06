"""Keeps a value as it is now, since an update or a script may change its arrays in place."""

from __future__ import annotations

import contextlib
import copy
from typing import Any

from ..._base import arrays
from .base import Value

_NESTS = list, tuple, dict


def as_it_is_now(value: Any) -> Any:
    """Each array is copied on its own device. Functions, links and figures stay as they are."""
    with contextlib.suppress(Exception):  # Writing it will say what is wrong with it.
        if not isinstance(value, Value):
            return _copy(value)
        twin = copy.copy(value)
        vars(twin).update(_copy(vars(value)))
        return twin
    return value


def _copy(data: Any) -> Any:
    if type(data) in _NESTS:
        if isinstance(data, dict):
            return {key: _copy(item) for key, item in data.items()}
        is_flat = bool(data) and isinstance(data[0], (int, float, str))
        return type(data)(data if is_flat else map(_copy, data))
    array = arrays.array_of(data)
    # A broadcast array may stand for more values than the memory holds.
    if not arrays.is_array(array) or (0 in array.strides and array.size > 1 << 24):
        return data
    with arrays.reducing(array):
        return array.copy()
