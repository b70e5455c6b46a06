"""Welch's t-test, which does not assume that two samples have the same variance."""

from __future__ import annotations

import math
import statistics
from typing import Sequence


def p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Two-sided. Each sample needs at least two values."""
    scale = max(map(abs, (*first, *second))) or 1.0  # A loss that blew up must not overflow.
    samples = [[value / scale for value in each] for each in (first, second)]
    gap = statistics.mean(samples[0]) - statistics.mean(samples[1])
    errors = [statistics.variance(each) / len(each) for each in samples]
    total = sum(errors)
    if not total:
        return float(gap == 0)
    freedom = 1 / sum(
        (error / total) ** 2 / (len(each) - 1) for error, each in zip(errors, samples)
    )
    return _incomplete_beta(freedom / 2, 0.5, freedom / (freedom + gap * gap / total))


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularised function, by its power series, on the side where that converges quickly."""
    if not 0 < x < 1:
        return x
    if x > (a + 1) / (a + b + 2):
        return 1 - _series(b, a, 1 - x)
    return _series(a, b, x)


def _series(a: float, b: float, x: float) -> float:
    total = term = 1.0
    count = 0
    while term > 1e-16 * total:
        term *= x * (a + b + count) / (a + 1 + count)
        total, count = total + term, count + 1
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return total / a * math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta)
