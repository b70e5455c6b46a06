"""Whether a link still has its initial values. One that is fixed on purpose mostly does not."""

from __future__ import annotations

import enum
import math
from typing import Any, Sequence

import chainer
import numpy as np
from chainer import initializers

from ..._base import arrays

#: Each initializer's standard deviation at a scale of 1, given the fan-in and the fan-out.
_DEVIATIONS: dict[type, Any] = {
    initializers.Normal: lambda into, out: 1,
    initializers.LeCunNormal: lambda into, out: math.sqrt(1 / into),
    initializers.HeNormal: lambda into, out: math.sqrt(2 / into),
    initializers.GlorotNormal: lambda into, out: math.sqrt(2 / (into + out)),
    initializers.Uniform: lambda into, out: math.sqrt(1 / 3),
    initializers.LeCunUniform: lambda into, out: math.sqrt(1 / into),
    initializers.HeUniform: lambda into, out: math.sqrt(2 / into),
    initializers.GlorotUniform: lambda into, out: math.sqrt(2 / (into + out)),
    initializers.Orthogonal: lambda into, out: math.sqrt(1 / max(into, out)),
}
_NORMAL_KURTOSIS, _UNIFORM_KURTOSIS = 3.0, 1.8
_MAX_VALUES = 1 << 16


class Evidence(enum.Enum):
    """How strongly a link's values show that it was never trained."""

    NONE = enum.auto()
    #: It has no bias, and its weights match their initializer's distribution. Trained ones may.
    WEAK = enum.auto()
    #: Its bias has not moved, and its weights look random.
    STRONG = enum.auto()


def evidence_in(parameters: Sequence[chainer.Parameter]) -> Evidence:
    pairs = [(each, _first_values(each)) for each in parameters]
    drawn = [(each, values) for each, values in pairs if not _is_filled(each, values)]
    if not all(_looks_random(values) and not _was_given(each) for each, values in drawn):
        return Evidence.NONE
    if len(drawn) < len(pairs) or _share_one_uniform([values for _, values in drawn]):
        return Evidence.STRONG
    is_as_drawn = all(_fits_initializer(each, values) for each, values in drawn)
    return Evidence.WEAK if is_as_drawn else Evidence.NONE


def _first_values(parameter: chainer.Parameter) -> Any:
    array = arrays.array_of(parameter)
    with arrays.reducing(array):
        return np.array(arrays.to_host(array.ravel()[:_MAX_VALUES]), np.float64)


def _is_filled(parameter: chainer.Parameter, values: Any) -> bool:
    """Whether it still has a constant initial value. For a matrix, only zero counts."""
    if parameter.ndim > 1:
        return not values.any()
    fill = getattr(parameter.initializer, "fill_value", None)
    # An LSTM starts the bias of its forget gate at 1.
    fills = np.array([0, 1, fill if np.isscalar(fill) else 0], parameter.dtype)
    return bool(np.isin(values, fills).all())


def _was_given(parameter: chainer.Parameter) -> bool:
    return getattr(getattr(parameter.initializer, "fill_value", None), "ndim", 0) > 0


def _looks_random(values: Any) -> bool:
    """Trained weights have heavy tails. A designed filter is smooth, or repeats its values."""
    centred, error = values - values.mean(), 1 / math.sqrt(values.size)
    if len(np.unique(values[:256])) <= min(values.size, 256) / 2:
        return False
    if values.size > 1 and abs(np.mean(centred[1:] * centred[:-1])) > 4 * error * centred.var():
        return False
    return not _kurtosis(values) > _NORMAL_KURTOSIS + 25 * error


def _share_one_uniform(drawn: list[Any]) -> bool:
    """Many scripts fill the weights and the biases alike, from one uniform distribution."""
    largest = max(drawn, key=len)
    bound, error = np.abs(largest).max(), 1 / math.sqrt(largest.size)
    is_uniform = largest.size >= 32 and _kurtosis(largest) < _UNIFORM_KURTOSIS + 4 * error
    fits = (abs(np.abs(e).max() / bound - 1) < 6 / min(e.size, largest.size) for e in drawn)
    return len(drawn) > 1 and is_uniform and all(fits)


def _fits_initializer(parameter: chainer.Parameter, values: Any) -> bool:
    initializer, error = parameter.initializer, 1 / math.sqrt(values.size)
    deviation = _DEVIATIONS.get(type(initializer))
    if deviation is None or getattr(initializer, "fan_option", "fan_in") != "fan_in":
        return False
    rows = parameter.shape[0] if parameter.ndim else 1
    expected = initializer.scale * deviation(
        parameter.size / rows, rows * np.prod(parameter.shape[2:])
    )
    kurtosis = _UNIFORM_KURTOSIS if "Uniform" in type(initializer).__name__ else _NORMAL_KURTOSIS
    has_spread = abs(math.sqrt(np.mean(values**2)) - expected) < 3 * error * expected
    return bool(has_spread and not abs(_kurtosis(values) - kurtosis) > 25 * error)


def _kurtosis(values: Any) -> float:
    return float(np.mean((values - values.mean()) ** 4) / values.var() ** 2)
