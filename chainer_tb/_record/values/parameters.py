"""A link's parameters and gradients, as histograms and norms."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, Iterable, NamedTuple

import numpy as np

from ..._base import arrays
from ..._base.warnings import WarnOnce
from . import binning
from .histogram import Histogram

if TYPE_CHECKING:
    import chainer


class Measured(NamedTuple):
    """Weights or a gradient. The true values are `array` divided by `scale`."""

    path: str
    part: str
    array: Any
    scale: float
    squares: float

    @property
    def tag(self) -> str:
        return f"{self.path}/{self.part}"

    @property
    def non_finite(self) -> int:
        return 0 if math.isfinite(self.squares) else binning.count_non_finite(self.array)


def measure(
    parameters: Iterable[tuple[str, chainer.Parameter]],
    warn: WarnOnce,
    gradients: bool = True,
    was_skipped: bool = False,
) -> list[Measured]:
    """Reads each initialised parameter once. One that cannot be read costs a warning."""
    measured, seen = [], set()
    for path, parameter in parameters:
        if id(parameter) in seen:
            continue
        seen.add(id(parameter))
        try:
            array = arrays.array_of(parameter)
            if array is None:
                continue
            measured.append(Measured(path, "data", array, 1.0, binning.sum_of_squares(array)))
            gradient = arrays.gradient_of(parameter, was_skipped) if gradients else None
            if gradient is not None:
                squares = binning.sum_of_squares(gradient.array) / gradient.scale**2
                measured.append(Measured(path, "grad", *gradient, squares))
        except Exception as error:
            warn(("value", path), f"The parameter {path!r} cannot be read: {error!r}.")
    return measured


def values_of(measured: Iterable[Measured], norms: bool = True) -> dict[str, Any]:
    """What to write. A histogram is counted only if it is written."""
    values: dict[str, Any] = {}
    for each in measured:
        unscale = functools.partial(_unscaled, each.array, each.scale)
        values[each.tag] = Histogram(each.array if each.scale == 1 else unscale)
        if norms:
            values[f"{each.tag}/norm"] = math.sqrt(each.squares)
        non_finite = each.non_finite
        if non_finite:
            values[f"{each.tag}/non_finite"] = non_finite
    return values


def global_norms(name: str, measured: Iterable[Measured]) -> dict[str, float]:
    """The norm of all the weights, and of all the gradients."""
    squares: dict[str, float] = {}
    for each in measured:
        squares[each.part] = squares.get(each.part, 0.0) + each.squares
    return {f"{name}/global/{part}/norm": math.sqrt(total) for part, total in squares.items()}


def of_link(key: str, link: chainer.Link, warn: WarnOnce) -> dict[str, Any]:
    parameters = [(key + path, parameter) for path, parameter in link.namedparams()]
    measured = measure(parameters, warn)
    # There is no optimizer to ask. But an update that used a NaN would have spread it.
    if {each.part for each in measured if not math.isfinite(each.squares)} == {"grad"}:
        measured = measure(parameters, warn, was_skipped=True)
    return {**values_of(measured), **global_norms(key, measured)}


def _unscaled(array: Any, scale: float) -> Any:
    with arrays.reducing(array):
        return array.astype(np.promote_types(array.dtype, np.float32)) / scale
