"""When the extensions that `chainer-tb run` adds are due."""

from __future__ import annotations

import chainer
from chainer.training import Trainer

_FIRST = 100


def has_doubled(step: int, last: int) -> bool:
    """Whether `step` is a multiple of 100, and at least twice `last`."""
    return step % _FIRST == 0 and step >= 2 * last


class Period:
    """A trigger for every `every` iterations, or by default for each epoch.

    An epoch may outlast the run. So the default also fires at iteration 100, and then whenever
    the iteration has doubled since it last fired.
    """

    def __init__(self, every: int | None) -> None:
        self._every = every
        self._epoch = -1
        self._fired_at = 0

    def __call__(self, trainer: Trainer) -> bool:
        updater = trainer.updater
        iteration: int = updater.iteration
        if self._every is not None:
            return iteration % self._every == 0
        # `is_new_epoch` tells only of the last batch, and a GAN's update may take several.
        last, self._epoch = self._epoch, int(getattr(updater, "epoch", None) or 0)
        is_due = bool(getattr(updater, "is_new_epoch", False)) if last < 0 else self._epoch > last
        if is_due or has_doubled(iteration, self._fired_at):
            self._fired_at = iteration
            return True
        return False

    def serialize(self, serializer: chainer.AbstractSerializer) -> None:
        self._epoch = int(serializer("epoch", self._epoch))
        self._fired_at = int(serializer("fired_at", self._fired_at))
