"""Notices an extension that raises in its `initialize`.

The trainer then calls no `finalize`, and the extensions after that one are never called at all.
"""

from __future__ import annotations

import contextlib
import functools
import math
import types
from typing import Any

from chainer.training import Trainer

from ..compat import internals
from .log_follower import LogExtension
from .loop import Loop


def _never(trainer: Trainer) -> bool:
    return False


class StartWatch:
    """An extension that is initialised first, and surrounds each `initialize` that follows."""

    name, priority, trigger = "chainer_tb_start", math.inf, staticmethod(_never)

    def initialize(self, trainer: Trainer) -> None:
        if internals.calling_trainer() is not trainer:  # Another loop may keep another order.
            return
        entries = internals.entries_in_order(trainer)
        self._surround_next(entries[[each.extension for each in entries].index(self) + 1 :])

    def _surround_next(self, entries: list[Any]) -> None:
        """Only the trainer meets the stand-in, since it is put in place just before its turn."""
        for number, entry in enumerate(entries):
            is_finished = getattr(entry.trigger, "finished", False)
            if getattr(entry.extension, "initialize", None) and not is_finished:
                around = functools.partial(self._call, entry.extension, entries[number:])
                entry.extension = types.SimpleNamespace(initialize=around)
                return

    def _call(self, extension: Any, entries: list[Any], trainer: Trainer) -> None:
        entries[0].extension = extension
        try:
            extension.initialize(trainer)
        except BaseException as error:
            _stop_ours(trainer, extension, error)
            raise
        self._surround_next(entries[1:])


class WatchedExtension(LogExtension):
    """Adds a `StartWatch` to its trainer. `extend` sets `name`, which is our only chance."""

    _name: str | None = None

    @property
    def name(self) -> str | None:
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name, trainer = name, internals.extending_trainer()
        if trainer is not None and StartWatch.name not in internals.extensions_of(trainer):
            trainer.extend(StartWatch())


def _stop_ours(trainer: Trainer, culprit: object, error: BaseException) -> None:
    for extension in internals.extensions_of(trainer).values():
        if isinstance(extension, WatchedExtension) and extension is not culprit:
            with contextlib.suppress(Exception):  # The script is about to hear of the first error.
                extension.initialize(trainer)
    Loop.stop_all(trainer, error)
