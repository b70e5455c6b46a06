"""Mean, spread and extremes of observations over a window of iterations."""

from __future__ import annotations

import contextlib
import math
import sys
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Sequence

import chainer
import numpy as np
from chainer.training import Trainer

from ..._base.arrays import array_of, extremes, floats_of, is_on_gpu, reduce, reducing
from ..._base.numbers import as_number
from ..._base.selection import Selection
from ..._base.warnings import WarnOnce, sparing
from ..._record import snapshots
from ..._record.values.base import on_device
from ..compat import internals
from ..trainer.log_follower import logs_of
from ..trainer.triggers import Schedule, TriggerArgument, every_iteration

#: Each number on a GPU takes 512 bytes of its memory.
_MAX_WAITING = 10_000


class _Moments(NamedTuple):
    """Kept around the mean, because a sum of squares cancels when the mean is large."""

    weight: float
    mean: float
    deviation: float
    low: float
    high: float

    def statistics(self, key: str) -> dict[str, float]:
        std = math.sqrt(self.deviation / self.weight)
        values = {"mean": self.mean, "std": std, "min": self.low, "max": self.high}
        return {f"{key}/{name}": value for name, value in values.items()}

    def merged(self, other: _Moments) -> _Moments:
        weight = self.weight + other.weight
        shift, share = other.mean - self.mean, other.weight / weight
        return _Moments(
            weight,
            self.mean + shift * share if math.isfinite(shift) else self.mean + other.mean,
            self.deviation + other.deviation + shift * shift * self.weight * share,
            # A NaN must win, and `min` and `max` return their first argument on meeting one.
            other.low if math.isnan(other.low) else min(self.low, other.low),
            other.high if math.isnan(other.high) else max(self.high, other.high),
        )


def _measure(value: Any) -> list[Any] | None:
    """The weight, count, mean, variance and extremes. From a GPU's array, they stay there."""
    value, given = value if isinstance(value, tuple) else (value, 1)
    given, array = array_of(given), array_of(value)
    weight = given.copy() if is_on_gpu(given) and not given.ndim else as_number(given)
    if weight is None:
        raise ValueError(f"its weight must be a number from 0 up, not {given!r}")
    number = None if is_on_gpu(array) else as_number(array)
    if number is not None:
        return [weight, 1, number, 0.0 if math.isfinite(number) else math.nan, number, number]
    array = on_device(value, "it")
    if not array.size:
        return None
    with reducing(array):
        wide = array.astype(np.float64)
        mean = reduce(wide, "sum") / wide.size
        variance = reduce((wide - mean) ** 2, "sum") / wide.size
        return [weight, wide.size, mean, variance, *extremes(wide)]


def _moments_of(numbers: Sequence[float]) -> _Moments | None:
    weight, count, mean, variance, low, high = numbers
    if not 0 <= weight < math.inf:
        raise ValueError(f"its weight must be a number from 0 up, not {weight:g}")
    return _Moments(weight * count, mean, weight * count * variance, low, high) if weight else None


class _Observing(Schedule):
    """The trainer asks an extension's trigger in every iteration, at the extension's turn."""

    def __init__(self, trigger: TriggerArgument, observe: Callable[[Trainer], None]) -> None:
        super().__init__(trigger)
        self._observe = observe

    def __call__(self, trainer: Trainer) -> bool:
        is_due = super().__call__(trainer)
        if not is_due:
            self._observe(trainer)
        return is_due


class ObservationStatistics(chainer.training.Extension):  # type: ignore[misc]
    """Adds ``KEY/mean``, ``/std``, ``/min`` and ``/max`` to the observation as each window ends.

    An entry of the log covers all the windows that have ended since the last entry. It sees every
    iteration: a trigger given to `trainer.extend` only delays the end of a window.

    Args:
        keys: Names or glob patterns of observations. A value is a number, an array, a
            Variable, or a tuple ``(value, weight)``. Each element of an array counts.
        trigger: Ends a window.
        comm: A ChainerMN communicator, to cover all ranks. Every rank must then add this.

    Example::

        trainer.extend(chainer_tb.ObservationStatistics("main/loss"))
    """

    trigger = staticmethod(every_iteration)
    priority = chainer.training.PRIORITY_EDITOR

    def __init__(
        self,
        keys: str | Iterable[str],
        *,
        trigger: TriggerArgument = (1, "epoch"),
        comm: Any = None,
    ) -> None:
        if keys is None:
            raise TypeError("keys must be a key, a glob pattern or a list of them, not None.")
        if comm is not None and not hasattr(comm, "allreduce_obj"):
            raise TypeError(f"comm must be a ChainerMN communicator or None, not {comm!r}.")
        self._selection = Selection(keys, "keys")
        self._schedule = Schedule(trigger)
        self._comm = comm
        self._window: dict[str, _Moments] = {}
        #: For each LogReport, by its number: the windows that have ended since its last entry.
        self._since_entry: dict[str, dict[str, _Moments]] = {}
        #: What was measured on a GPU, by key. It crosses to the host when the window ends.
        self._waiting: list[tuple[str, list[Any]]] = []
        self._selected: dict[str, bool] = {}
        self._warn = WarnOnce()

    def initialize(self, trainer: Trainer) -> None:
        internals.wrap_trigger(trainer, self, lambda given: _Observing(given, self._observe))

    def __call__(self, trainer: Trainer) -> None:
        self._observe(trainer)
        if self._schedule(trainer):
            window = self._close_window()
            for key, moments in window.items():
                trainer.observation.update(moments.statistics(key))
            self._join_windows(trainer, window)

    def finalize(self) -> None:
        if self._selected:
            with sparing(sys.exc_info()[1]):
                self._selection.warn_unmatched(self._selected, self._warn)

    def serialize(self, serializer: chainer.AbstractSerializer) -> None:
        if snapshots.is_saving(serializer):
            self._add_waiting()
            windows = {"window": self._window, "since_entry": self._since_entry}
            snapshots.save_state(serializer, {**windows, "seen": list(self._selected)})
        else:
            saved, self._waiting = snapshots.load_state(serializer), []
            self._window = _loaded(saved.get("window", {}))
            self._since_entry = {n: _loaded(w) for n, w in saved.get("since_entry", {}).items()}
            self._selected = {key: str(key) in self._selection for key in saved.get("seen", [])}
        self._schedule.serialize(serializer["trigger"])

    def _join_windows(self, trainer: Trainer, window: dict[str, _Moments]) -> None:
        """If a log's entry spans several windows, it would hold the mean of their maxima."""
        for number, report in enumerate(logs_of(trainer)):
            joined = self._since_entry.setdefault(str(number), {})
            for key, moments in window.items():
                names = [n for n in moments.statistics(key) if internals.is_summing(report, n)]
                if not names:
                    joined.pop(key, None)
                _add(joined, key, moments)
                for name in names:
                    internals.fix_mean(report, name, joined[key].statistics(key)[name])

    def _observe(self, trainer: Trainer) -> None:
        for key, value in trainer.observation.items():
            if key not in self._selected:
                self._selected[key] = str(key) in self._selection
            if self._selected[key]:
                with self._skipping(key):
                    numbers = _measure(value)
                    if numbers is not None and any(map(is_on_gpu, numbers)):
                        self._waiting.append((key, numbers))
                    elif numbers is not None:
                        _add(self._window, key, _moments_of(list(map(float, numbers))))
        if len(self._waiting) > _MAX_WAITING:
            self._add_waiting()

    def _add_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        found = iter(floats_of([number for _, numbers in waiting for number in numbers]))
        for key, numbers in waiting:
            with self._skipping(key):
                _add(self._window, key, _moments_of([next(found) for _ in numbers]))

    @contextlib.contextmanager
    def _skipping(self, key: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._warn(key, f"ObservationStatistics skips a value of {key!r}: {error}.")

    def _close_window(self) -> dict[str, _Moments]:
        self._add_waiting()
        window, self._window = self._window, {}
        if self._comm is None:
            return window
        # Adding lists joins them, so one collective gives every rank all the windows.
        merged: dict[str, _Moments] = {}
        for _, part in sorted(self._comm.allreduce_obj([(self._comm.rank, window)])):
            for key, moments in part.items():
                _add(merged, key, moments)
                self._selected[key] = True
        return merged


def _loaded(window: dict[str, list[float]]) -> dict[str, _Moments]:
    return {key: _Moments(*parts) for key, parts in window.items()}


def _add(window: dict[str, _Moments], key: str, moments: _Moments | None) -> None:
    if moments is not None:
        window[key] = window[key].merged(moments) if key in window else moments
