"""The mean and the spread of several runs' curves."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from ..._record.values.base import Array
from ..reading.points import Curve

#: More steps than this could not be told apart in a figure.
_MAX_STEPS = 4000


class Band(NamedTuple):
    steps: Array
    #: NaN where no run has a finite value.
    mean: Array
    #: That of the sample. NaN where fewer than two have one.
    std: Array
    #: How many have one.
    counts: Array


def band_of(curves: Sequence[Curve]) -> Band:
    """A run is interpolated between its own points, and has no value before or after them."""
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    if len(steps) > _MAX_STEPS and len(curves) > 1:
        ends = [step for curve in curves for step in (*curve.steps[:1], *curve.steps[-1:])]
        steps = np.union1d(steps[:: len(steps) // _MAX_STEPS + 1], ends)
    with np.errstate(all="ignore"):
        rows = np.array([_at(steps, curve) for curve in curves if len(curve.steps)], ndmin=2)
        is_there = np.isfinite(rows)
        counts = is_there.sum(0)
        mean = np.where(is_there, rows, 0).sum(0) / counts
        squares = np.where(is_there, rows - mean, 0) ** 2
        std = np.where(counts > 1, np.sqrt(squares.sum(0) / (counts - 1)), np.nan)
    return Band(steps, mean, std, counts)


def _at(steps: Array, curve: Curve) -> Array:
    between = np.interp(steps, curve.steps, curve.values, left=np.nan, right=np.nan)
    # Older NumPy lets a NaN spoil the point before it.
    nearest = np.minimum(curve.steps.searchsorted(steps), len(curve.steps) - 1)
    return np.where(curve.steps[nearest] == steps, curve.values[nearest], between)
