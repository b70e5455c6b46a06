"""Numbers and their means, which wait on their GPU until they are fetched together."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from ..._base import arrays


def number_in(array: Any) -> Any:
    """The value of an array of size 1. On a GPU, a copy, since the script may add to its own."""
    if type(array) is np.ndarray or not arrays.is_on_gpu(array):
        return float(array.item())
    with array.device:
        return array.reshape(()).astype(np.float64)


class Mean:
    """A weighted mean. The sums on GPUs stay there until `of_each` fetches them."""

    count, weight, on_host = 0, 0, 0.0

    def __init__(self, *values: Any) -> None:
        self.on_gpus: dict[int, Any] = {}
        for value in values:
            self.add(value, 1)

    def add(self, value: Any, weight: int) -> None:
        self.count, self.weight = self.count + 1, self.weight + weight
        if type(value) is float:
            self.on_host += value * weight
            return
        with arrays.reducing(value):
            term, device = value if weight == 1 else value * weight, value.device.id
            self.on_gpus[device] = self.on_gpus[device] + term if device in self.on_gpus else term

    @staticmethod
    def of_each(means: Sequence[Mean]) -> list[float]:
        """It makes one transfer from each GPU."""
        sums = [mean.on_host for mean in means]
        waiting = [(n, each) for n, mean in enumerate(means) for each in mean.on_gpus.values()]
        for (n, _), number in zip(waiting, arrays.floats_of([each for _, each in waiting])):
            sums[n] += number
        return [total / mean.weight for total, mean in zip(sums, means)]
