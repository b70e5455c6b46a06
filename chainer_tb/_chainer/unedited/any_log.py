"""The log of a script that was not written for us."""

from __future__ import annotations

import functools
from typing import Any

from chainer.training import Trainer
from chainer.training.extensions import LogReport

from ..._base.numbers import as_number
from ..compat import internals
from ..trainer.log_source import LogSource


class AnyLog(LogSource):
    """The trainer's LogReport, whatever its name, or else one of our own."""

    def __init__(self, every: int | None) -> None:
        super().__init__(_NumbersLog(trigger=functools.partial(_is_due, every), log_name=None))

    def attach(self, trainer: Trainer, enabled: bool) -> None:
        found = internals.log_reports_of(trainer)
        found.sort(key=lambda report: getattr(report, "name", None) != "LogReport")
        if found:
            self._argument = found[0]
        if enabled:
            super().attach(trainer, enabled)


class _NumbersLog(LogReport):  # type: ignore[misc]
    """A script without a LogReport is free to report text, on which a LogReport would raise."""

    def __call__(self, trainer: Trainer) -> None:
        observation = trainer.observation
        trainer.observation = {k: v for k, v in observation.items() if _is_number(v)}
        try:
            super().__call__(trainer)
        finally:
            trainer.observation = observation


def _is_number(value: Any) -> bool:
    """Tells an array by its shape, since reading one from a GPU would wait for it."""
    if getattr(value, "ndim", None) == 0:
        return getattr(value.dtype, "kind", "f") in "biuf"
    return not hasattr(value, "ndim") and as_number(value) is not None


def _is_due(every: int | None, trainer: Trainer) -> bool:
    """An epoch may be too long to wait for. This has no state for a snapshot to lack."""
    updater = trainer.updater
    is_new_epoch = every is None and getattr(updater, "is_new_epoch", False)
    return bool(is_new_epoch or updater.iteration % (every or 100) == 0)
