"""Log entries for any other destination."""

from __future__ import annotations

import copy
from typing import Any, Callable, Iterable

from chainer.training.extensions import LogReport

from .log_reader import LogReader


class ForwardLog(LogReader):
    """Hands a copy of each new log entry to a function.

    A resume does not repeat what had been sent when its snapshot was taken.

    Args:
        callback: Takes the entry as a dict. What it raises stops training.
        entries: The keys to pass, as names or glob patterns. By default, all. An entry that
            has none of them is not passed.
        log_report: The name of a LogReport, or an instance, as for `TensorboardReport`.
        enabled: Whether to call. By default, only rank 0 of a ChainerMN job does.

    Example::

        trainer.extend(chainer_tb.ForwardLog(lambda e: wandb.log(e, step=e["iteration"])))
    """

    #: After the writers, so that an entry is on disk before the callback can stop the run.
    priority = LogReader.priority - 10

    def __init__(
        self,
        callback: Callable[[dict[str, Any]], object],
        entries: str | Iterable[str] | None = None,
        log_report: str | LogReport = "LogReport",
        *,
        enabled: bool | None = None,
    ) -> None:
        if not callable(callback):
            raise TypeError(f"callback must be a function that takes an entry, not {callback!r}.")
        super().__init__(entries, log_report, enabled)
        self._callback = callback
        self._callback_raised = False

    def _start(self) -> None:
        self._state = {"sent": min(self._state.get("sent", 0), len(self._source.log))}

    def _forward(self) -> None:
        self._start()
        for entry in self._source.log[self._state["sent"] :]:
            self._state["sent"] += 1
            chosen = {key: value for key, value in entry.items() if str(key) in self._selection}
            if chosen:
                self._callback_raised = True
                self._callback(copy.deepcopy(chosen))
                self._callback_raised = False

    def _finish(self, failed: bool) -> None:
        if not self._callback_raised:
            self._forward()
