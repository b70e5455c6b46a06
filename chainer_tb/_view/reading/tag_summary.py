"""What a table needs of one curve: its best values, and how it ends."""

from __future__ import annotations

import itertools
import math
from typing import Iterable, NamedTuple

import numpy as np

from .points import Curve, CurveSet


class Point(NamedTuple):
    value: float
    step: int


class TagSummary(NamedTuple):
    """It holds plain numbers, since a sweep may have a million of these."""

    #: The first points with the lowest and the highest finite value. Without one, both are NaN.
    lowest: float
    lowest_step: int
    highest: float
    highest_step: int
    last: float
    last_step: int
    #: The step of the last finite point.
    finite_until: int | None
    #: The first of the NaN or infinite points with which the curve ends.
    non_finite: Point | None
    first_step: int

    @classmethod
    def of(cls, curve: Curve) -> TagSummary:
        def point(index: int) -> Point:
            return Point(float(curve.values[index]), int(curve.steps[index]))

        finite = np.flatnonzero(np.isfinite(curve.values))
        if not len(finite):
            return cls(math.nan, 0, math.nan, 0, *point(-1), None, point(0), point(0).step)
        values, end = curve.values[finite], finite[-1] + 1
        lowest, highest = point(finite[values.argmin()]), point(finite[values.argmax()])
        non_finite = point(end) if end < len(curve.steps) else None
        return cls(*lowest, *highest, *point(-1), point(end - 1).step, non_finite, point(0).step)

    @classmethod
    def each_of(cls, curves: CurveSet) -> Iterable[TagSummary]:
        """The same for each tag, but quicker."""
        steps, values = curves.steps, curves.values
        if not np.isfinite(values).all():
            return (cls.of(curve) for _, curve in curves.curves())
        lowest, highest, each = values.argmin(0), values.argmax(0), np.arange(len(curves.tags))
        columns = values[lowest, each], steps[lowest], values[highest, each], steps[highest]
        numbers, end = (column.tolist() for column in (*columns, values[-1])), int(steps[-1])
        shared = map(itertools.repeat, (end, end, None, int(steps[0])))
        return map(cls._make, zip(*numbers, *shared))

    def best(self, direction: str | None) -> Point | None:
        if self.finite_until is None:
            return None
        return Point(*self[:2]) if direction == "min" else Point(*self[2:4])

    def followed_by(self, later: TagSummary) -> TagSummary:
        if later.finite_until is None:
            non_finite = self.non_finite or later.non_finite
            return self._replace(last=later.last, last_step=later.last_step, non_finite=non_finite)
        if self.lowest <= later.lowest:
            later = later._replace(lowest=self.lowest, lowest_step=self.lowest_step)
        if self.highest >= later.highest:
            later = later._replace(highest=self.highest, highest_step=self.highest_step)
        return later._replace(first_step=self.first_step)
