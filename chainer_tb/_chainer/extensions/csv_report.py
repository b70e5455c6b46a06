"""The log as a CSV file."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any, Iterable

import chainer
from chainer.training.extensions import LogReport

from ..._base.files import local_path
from ..._base.selection import Selection
from ..._base.warnings import WarnOnce, say
from ..._record.attempts import Attempts, warn_of_failure
from ..._record.csv_file import CSVFile, check_table
from ..trainer.log_follower import LogExtension, LogFollower, Sink
from ..trainer.log_source import LogSource
from ..trainer.loop import Loop


class CSVReport(LogExtension):
    """Keeps a CSV file with one row for each log entry, through crashes and resumes.

    Args:
        entries: The columns, as names or glob patterns. By default, every key.
        log_report: The name of a LogReport, or an instance, as for `TensorboardReport`.
        filename: The file, relative to the trainer's `out`. A ``.tsv`` file is tab-separated.
        enabled: Whether to write. By default, only rank 0 of a ChainerMN job does.

    Example::

        trainer.extend(chainer_tb.CSVReport(["iteration", "*/loss"]))
    """

    def __init__(
        self,
        entries: str | Iterable[str] | None = None,
        log_report: str | LogReport = "LogReport",
        filename: str | os.PathLike[str] = "progress.csv",
        *,
        enabled: bool | None = None,
    ) -> None:
        selection = Selection(entries)
        sink = CSVSink(local_path(filename, "filename"), selection)
        super().__init__(LogFollower(sink, LogSource(log_report), selection, enabled))


class CSVSink(Sink):
    """Saves no state, since the file should hold exactly the log that a snapshot restores."""

    def __init__(self, filename: Path, selection: Selection) -> None:
        self._filename = filename
        self._selection = selection
        self._table: CSVFile | None = None
        self._warn = WarnOnce()

    def prepare(self, loop: Loop, source: LogSource, enabled: bool) -> None:
        self._path = (local_path(loop.trainer.out, "The trainer's out") / self._filename).absolute()
        super().prepare(loop, source, enabled)
        if enabled:
            check_table(self._path)

    def open(self) -> None:
        if self._enabled:
            self._let_go()
            self._table = CSVFile(self._path, self._selection, self._source.log)
            warn = functools.partial(warn_of_failure, self._path, self._warn)
            self._attempts = Attempts(self._table.close_file, warn)
            self.forward()

    def forward(self, sync: bool = False) -> None:
        if self._table is not None:
            self._attempts.run(self._table.update, sync, self._source.log, sync)

    def save(self, serializer: chainer.Serializer, may_write: bool) -> dict[str, Any]:
        if may_write:
            self.forward(sync=True)
        return {"place": {}}

    def load(self, deserializer: chainer.Deserializer | None, saved: dict[str, Any]) -> None:
        self._let_go()

    def close(self, error: BaseException | None, is_open: bool) -> None:
        try:
            self.forward(sync=True)
            if self._table is not None and self._attempts.has_failed:
                say(f"the last rows were never written to {self._path}")
        finally:
            self._let_go()

    def _let_go(self) -> None:
        table, self._table = self._table, None
        if table is not None:
            del self._attempts  # It holds the table, which cannot be pickled.
            table.close()
