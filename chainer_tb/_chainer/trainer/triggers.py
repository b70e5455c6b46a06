"""Triggers that can be added to a run which already has snapshots."""

from __future__ import annotations

import contextlib
import copy
import numbers
import warnings
import weakref
from typing import Any, Callable, Tuple, Union

import chainer
from chainer.training import Trainer

from ..._base.warnings import say
from ..._record.snapshots import is_saving

TriggerArgument = Union[Tuple[float, str], Callable[[Any], bool]]


def every_iteration(trainer: Trainer) -> bool:
    """Unlike ``(1, "iteration")``, this has no state for an older snapshot to lack."""
    return True


_calls: weakref.WeakKeyDictionary[Trainer, tuple[object, int, dict[int, Any]]] = (
    weakref.WeakKeyDictionary()
)


def once_an_iteration(trainer: Trainer, function: Callable[[Trainer], Any]) -> Any:
    """Calls a trigger or a LogReport, which have state, once however many of us share it."""
    observation, iteration, results = _calls.get(trainer, (None, None, {}))
    # The count alone would not tell an iteration from its repetition after a roll-back.
    if observation is not trainer.observation or iteration != trainer.updater.iteration:
        results = {}
        _calls[trainer] = trainer.observation, trainer.updater.iteration, results
    if id(function) not in results:
        results[id(function)] = None
        results[id(function)] = function(trainer)
    return results[id(function)]


class Schedule:
    """Any trigger, safe to share, and loading quietly from a snapshot that does not know it."""

    def __init__(self, trigger: TriggerArgument, argument: str = "trigger") -> None:
        if not (callable(trigger) or _is_interval(trigger)):
            raise TypeError(
                f"{argument} must be a trigger, such as (100, 'iteration') or (1, 'epoch'), "
                f"not {trigger!r}."
            )
        given = trigger.trigger if isinstance(trigger, Schedule) else trigger
        self.trigger: Any = chainer.training.get_trigger(given)
        # Chainer's fire for the first caller only, and the user may have given it to LogReport too.
        if type(self.trigger).__module__.startswith("chainer."):
            self.trigger = copy.deepcopy(self.trigger)

    def __call__(self, trainer: Trainer) -> bool:
        return bool(once_an_iteration(trainer, self.trigger))

    def serialize(self, serializer: chainer.AbstractSerializer) -> None:
        if not hasattr(self.trigger, "serialize"):
            return
        if is_saving(serializer):
            self.trigger.serialize(serializer)
            return
        # Chainer's triggers warn about missing state, then rightly guess it from the updater.
        with warnings.catch_warnings(), contextlib.suppress(KeyError, ValueError):
            warnings.simplefilter("ignore", UserWarning)
            self.trigger.serialize(serializer)


def say_unfired(what: str, trigger: object) -> None:
    """For the end of a run that was too short to write `what`."""
    while isinstance(trigger, Schedule):
        trigger = trigger.trigger
    if isinstance(trigger, chainer.training.triggers.IntervalTrigger):
        name = repr((trigger.period, trigger.unit))
    else:
        name = getattr(trigger, "__name__", type(trigger).__name__)
    say(f"nothing was written for {what}, because the trigger {name} did not fire in time.")


def _is_interval(trigger: object) -> bool:
    if not isinstance(trigger, (tuple, list)) or len(trigger) != 2:
        return False
    period, unit = trigger
    return isinstance(period, numbers.Real) and float(period) > 0 and unit in ("iteration", "epoch")
