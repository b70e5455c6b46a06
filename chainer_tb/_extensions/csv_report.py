"""The log as a CSV file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Iterable

from chainer.training import Trainer
from chainer.training.extensions import LogReport

from .._files import check_writable, local_path
from .._trainer.table import Table, claim
from .log_reader import LogReader


class CSVReport(LogReader):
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
        super().__init__(entries, log_report, enabled)
        self._filename = local_path(filename, "filename")
        self._path = Path()
        self._table: Table | None = None

    def _prepare(self, trainer: Trainer) -> None:
        self._path = (local_path(trainer.out, "The trainer's out") / self._filename).absolute()
        check_writable(self._path.parent, "filename")
        claim(self._path)

    def _start(self) -> None:
        if self._table is None:
            self._write()

    def _forward(self) -> None:
        if self._table is None or self._table.rows < len(self._source.log):
            self._write()

    def _checkpoint(self) -> None:
        self._write(sync=True)

    def _abandon(self) -> None:
        table, self._table = self._table, None
        if table is not None:
            table.close()

    def _finish(self, failed: bool) -> None:
        if self._table is not None or not failed:
            self._checkpoint()

    def _write(self, sync: bool = False) -> None:
        table = self._table = self._table or Table(self._path, self._selection)
        try:
            table.update(self._source.log)
            if sync:
                table.sync()
        except OSError as error:
            self._warn(
                "disk",
                f"Cannot write {self._path}: {error}. Training goes on, and the missed rows will "
                "follow when writing works again.",
            )
