"""The range that a picture or a sound is shown in, and noticing when it is the wrong one."""

from __future__ import annotations

import math
from typing import Any, Sequence

import numpy as np

from .base import Array, Note

#: A value is far outside if it passes the range by this share of the range's width.
_MARGIN = 0.1
#: It is much if this share of the values other than zero, and at least this many, are far outside.
_SHARE, _FEWEST = 0.1, 8
_USUAL = ((0, 1), (-1, 1), (0, 255), (-32768, 32767))


def checked(value_range: Any, default: tuple[float, float]) -> tuple[float, float]:
    low, high = default if value_range is None else map(float, value_range)
    if not -math.inf < low < high < math.inf:
        raise ValueError(f"value_range must be (low, high) with low < high, not {value_range!r}")
    return low, high


def note_clipping(arrays: Sequence[Array], value_range: tuple[float, float], note: Note) -> None:
    low, high = value_range
    margin = _MARGIN * (high - low)
    if all(low - margin <= float(a.min()) and float(a.max()) <= high + margin for a in arrays):
        return
    values = np.concatenate([array[np.isfinite(array)] for array in arrays])
    far = np.count_nonzero(values < low - margin) + np.count_nonzero(values > high + margin)
    if far >= max(_FEWEST, _SHARE * np.count_nonzero(values)):
        least, most = float(values.min()), float(values.max())
        fits = (r for r in _USUAL if r[0] <= least and most <= r[1] and most - least > r[1] / 8)
        better = next(fits, (least, most))
        note(
            f"has values from {least:.4g} to {most:.4g}, so much of it is clipped to "
            f"{low:g}..{high:g}. Pass value_range=({better[0]:.5g}, {better[1]:.5g})"
        )
