"""How a number was computed from a model's outputs.

Scripts often repeat their training loss on another line for an evaluation. This tells such a loss
from its terms, and from whatever else is computed there.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Sequence

import numpy as np

#: Without a limit, the formula of a moving average would grow at every step.
_MAX_CONSTANTS = 16
_NUMBERS = int, float, np.floating, np.integer


class Formula(NamedTuple):
    #: A hash of the classes of the functions, and of how they are nested.
    functions: int
    #: Each constant, with the size of the batch that it was applied to.
    constants: tuple[tuple[float, int], ...] = ()

    def matches(self, other: Formula) -> bool:
        """Each constant is the same, or has changed as a division by the batch size would."""
        return self.functions == other.functions and all(
            math.isclose(a, b, rel_tol=1e-6) or math.isclose(a * m, b * n, rel_tol=1e-6)
            for (a, m), (b, n) in zip(self.constants, other.constants)
        )


def combine(function: Any, terms: Sequence[Formula], size: int) -> Formula | None:
    """None if `function` has a constant that is no number, or the 0 that begins a running total."""
    constants = [each for term in terms for each in term.constants]
    if hasattr(function, "value"):
        if not (isinstance(function.value, _NUMBERS) and function.value):
            return None
        constants.append((float(function.value), size))
    functions = hash((type(function), *(term.functions for term in terms)))
    return Formula(functions, tuple(constants)) if len(constants) <= _MAX_CONSTANTS else None
