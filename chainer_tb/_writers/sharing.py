"""The one Writer of a folder, for all the SummaryWriters of this process that use it."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Any, Mapping

from .._dashboards.charts import Drawn
from .._dashboards.hparams import plain_hparams
from .._recording.step_policy import StepPolicy
from .writer import Writer

#: Guards the lending. A garbage collection may give a writer back while it is held.
lending = threading.RLock()

_writers: dict[Path, SharedWriter] = {}


class SharedWriter(Writer):
    """Takes while it runs what a `Writer` takes at its start."""

    _users = 0

    @classmethod
    def borrow(cls, folder: Path) -> SharedWriter:
        with lending:
            writer = _writers[folder] = _writers.get(folder) or cls(folder, charts={})
            writer._users += 1
            return writer

    def give_back(self, error: BaseException | None = None) -> None:
        with lending:
            self._users -= 1
            if not self._users:
                del _writers[self._folder]
                self.__exit__(None, error, None)

    def add(self, values: Mapping[str, Any], step: int | None, when: float | None) -> None:
        """A step of None is the next one of each key."""
        if step is not None:
            self._write(values, step, when)
            return
        with self._lock:
            self._work()
            for key, value in values.items():
                last = self._last_step(key)
                self._write({key: value}, 0 if last is None else last + 1, when)

    def add_hparams(self, hparams: object) -> None:
        with self._lock:
            self._hparams = {**(self._hparams or {}), **plain_hparams(hparams)}
            self._work(lambda run: run.configure(self._configuration()))

    def add_charts(self, charts: Drawn) -> None:
        with self._lock:
            self._charts.update(charts)
            if self._run is not None:
                self._run.tags.layout.is_stale = True
            self._work(lambda run: run.append(-1, []))

    def purge(self, step: int) -> None:
        rule = self._rule
        assert isinstance(rule, StepPolicy)
        self._work(lambda run: rule.purge(run, step))
