"""Whether a link still has its initial values. One that is fixed on purpose mostly does not."""

from __future__ import annotations

import math
from typing import Any, Iterable

import chainer
import numpy as np
from chainer import initializers

from ..compat import frames
from .check import sample_of

#: The standard deviation that each draws with, from its scale, and the fan-in and fan-out.
_SPREADS: dict[type, Any] = {
    initializers.Normal: lambda into, out: 1,
    initializers.LeCunNormal: lambda into, out: math.sqrt(1 / into),
    initializers.HeNormal: lambda into, out: math.sqrt(2 / into),
    initializers.GlorotNormal: lambda into, out: math.sqrt(2 / (into + out)),
    initializers.Uniform: lambda into, out: math.sqrt(1 / 3),
    initializers.LeCunUniform: lambda into, out: math.sqrt(1 / into),
    initializers.HeUniform: lambda into, out: math.sqrt(2 / into),
    initializers.GlorotUniform: lambda into, out: math.sqrt(2 / (into + out)),
}


def look_initial(parameters: Iterable[chainer.Parameter]) -> bool:
    """Some must look as their initializers left them, and none otherwise."""
    verdicts = {_verdict(each) for each in parameters if frames.stored_array(each) is not None}
    return True in verdicts and False not in verdicts


def _verdict(parameter: chainer.Parameter) -> bool | None:
    initializer, values = parameter.initializer, sample_of(parameter).astype(np.float64)
    spread = _SPREADS.get(type(initializer))
    if spread is not None and getattr(initializer, "fan_option", "fan_in") == "fan_in":
        rows = parameter.shape[0] if parameter.ndim else 1
        fans = parameter.size / rows, rows * np.prod(parameter.shape[2:])
        ratio = math.sqrt(np.mean(values**2)) / (initializer.scale * spread(*fans) or math.inf)
        return abs(ratio - 1) < 0.05 + 3 / math.sqrt(values.size) and values.size > 0
    fill = getattr(initializer, "fill_value", None)
    if fill is not None and np.isscalar(fill):
        if (values == fill).all():
            return True
        # An LSTM fills its weights later, and starts the bias of its forget gate at 1.
        return None if parameter.ndim > 1 else bool(np.isin(values, (0, 1)).all())
    return None if fill is None and callable(initializer) else False  # False: it was given.
