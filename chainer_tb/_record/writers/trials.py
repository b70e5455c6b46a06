"""Which run each call of `add_hparams` belongs to."""

from __future__ import annotations

import itertools
import re
from pathlib import Path
from typing import Any, Collection, Mapping

from ..._base.files import new_folder
from ..dashboards.configuration import hparams_in
from ..recorder import Recorder


class Trials:
    """A writer's first trial is its own run, and each later one is a run inside that.

    A call begins a new trial if it gives a hyperparameter another value, or if it gives a metric
    again without a step. Any other call adds to the last trial.
    """

    def __init__(self, folder: Path) -> None:
        self._home = self._folder = folder
        self._hparams: dict[str, Any] | None = None
        self._metrics: set[str] = set()
        self._numbers = itertools.count(2)

    def recall(self, recorder: Recorder, metrics: Collection[str]) -> None:
        """Makes the result of an earlier search on this folder the last trial, if there is one."""
        stored = hparams_in(self._home) if self._hparams is None and metrics else None
        if stored:
            recorder.update()
            if any(map(recorder.has, metrics)):
                self._hparams = stored

    def folder_for(
        self, name: str | None, hparams: Mapping[str, Any], metrics: Collection[str], has_step: bool
    ) -> Path:
        if name:
            return self._home / re.sub(r"[/\\]|^\.+$", "_", name)
        last = self._hparams or {}
        has_changed = any(last.get(key, value) != value for key, value in hparams.items())
        if has_changed or not (has_step or self._metrics.isdisjoint(metrics)):
            self._folder = new_folder(self._home / f"trial-{number}" for number in self._numbers)
            last, self._metrics = {}, set()
        self._hparams = {**last, **hparams}
        self._metrics.update(metrics)
        return self._folder
