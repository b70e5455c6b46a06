"""Triggers that can be added to a run which already has snapshots."""

from __future__ import annotations

import contextlib
import numbers
import warnings
from typing import Any, Callable, Tuple, Union

import chainer
from chainer.training import Trainer

from .._run.snapshots import is_saving

TriggerArgument = Union[Tuple[float, str], Callable[[Any], bool]]


def every_iteration(trainer: Trainer) -> bool:
    """Unlike ``(1, "iteration")``, this has no state for an older snapshot to lack."""
    return True


class Schedule:
    """Any trigger, loading quietly from a snapshot that does not know it."""

    def __init__(self, trigger: TriggerArgument, argument: str = "trigger") -> None:
        if not (callable(trigger) or _is_interval(trigger)):
            raise TypeError(
                f"{argument} must be a trigger, such as (100, 'iteration') or (1, 'epoch'), "
                f"not {trigger!r}."
            )
        self._trigger: Any = (
            trigger._trigger
            if isinstance(trigger, Schedule)
            else chainer.training.get_trigger(trigger)
        )

    def __call__(self, trainer: Trainer) -> bool:
        return bool(self._trigger(trainer))

    def serialize(self, serializer: chainer.AbstractSerializer) -> None:
        if not hasattr(self._trigger, "serialize"):
            return
        if is_saving(serializer):
            self._trigger.serialize(serializer)
            return
        # Chainer's triggers warn about missing state, then rightly guess it from the updater.
        with warnings.catch_warnings(), contextlib.suppress(KeyError, ValueError):
            warnings.simplefilter("ignore", UserWarning)
            self._trigger.serialize(serializer)


def _is_interval(trigger: object) -> bool:
    if not isinstance(trigger, (tuple, list)) or len(trigger) != 2:
        return False
    period, unit = trigger
    return isinstance(period, numbers.Real) and float(period) > 0 and unit in ("iteration", "epoch")
