"""The LogReport that an extension reads."""

from __future__ import annotations

import types
import weakref
from typing import Any

import chainer
import numpy as np
from chainer.training import Trainer
from chainer.training.extensions import LogReport

from ..compat import internals
from .triggers import once_an_iteration, say_unfired

_ALWAYS_LOGGED = ("epoch", "iteration", "elapsed_time")
_NO_LOG = types.SimpleNamespace(log=())

#: The LogReports that we drive for an enabled extension. The others write no file.
_with_file: weakref.WeakSet[LogReport] = weakref.WeakSet()


class LogSource:
    """A registered LogReport, or one that the trainer does not know and we drive and save."""

    def __init__(self, log_report: str | LogReport) -> None:
        if not isinstance(log_report, (str, LogReport)):
            raise TypeError(
                "log_report must be the name of a LogReport extension or a LogReport instance, "
                f"not {log_report!r}."
            )
        self._argument = log_report
        self.report: Any = _NO_LOG
        self.is_ours = False

    @property
    def log(self) -> list[dict[str, Any]]:
        # Not cached: loading a snapshot replaces the list.
        log: list[dict[str, Any]] = self.report.log
        return log

    def attach(self, trainer: Trainer, enabled: bool) -> None:
        """Disabled, it needs no LogReport, but still keeps the log of ours whole."""
        if not isinstance(self._argument, str):
            self.report = self._argument
            self.is_ours = self.report not in internals.log_reports_of(trainer)
            if enabled:
                _with_file.add(self.report)
            return
        if not enabled:
            return
        try:
            self.report = trainer.get_extension(self._argument)
        except ValueError:
            raise ValueError(
                f"The trainer has no extension named {self._argument!r}. Add "
                "trainer.extend(extensions.LogReport()), or pass your LogReport or its name as "
                "log_report."
            ) from None
        if not isinstance(getattr(self.report, "log", None), list):
            raise TypeError(
                f"The extension {self._argument!r} is a {type(self.report).__name__}, which has "
                "no log. Pass the name of a LogReport as log_report."
            )

    def drive(self, trainer: Trainer) -> None:
        """Shows this iteration to the LogReport, unless that is done or is not our job."""
        if self.is_ours and self.report in _with_file:
            once_an_iteration(trainer, self.report)
        elif self.is_ours:
            with internals.without_file(self.report):
                once_an_iteration(trainer, self.report)

    def say_if_empty(self, trainer: Trainer) -> None:
        if trainer.updater.iteration and isinstance(self.report, LogReport) and not self.log:
            say_unfired("LogReport", internals.trigger_of(trainer, self.report))

    def will_log(self, key: str, trainer: Trainer) -> bool:
        """Whether `key` is on its way into the next entry."""
        if key in _ALWAYS_LOGGED:
            return True
        value = trainer.observation.get(key)
        is_scalar = np.isscalar(value) or getattr(value, "ndim", None) == 0
        return (is_scalar or isinstance(value, tuple)) and internals.keeps_key(self.report, key)

    def serialize(self, serializer: chainer.AbstractSerializer) -> None:
        if not isinstance(self._argument, str):
            self._argument.serialize(serializer["log_report"])
