"""Log entries for any other destination."""

from __future__ import annotations

import copy
from typing import Any, Callable, Iterable

import chainer
from chainer.training.extensions import LogReport

from ..._base.selection import Selection
from ..trainer.log_follower import LogExtension, LogFollower, Sink
from ..trainer.log_source import LogSource


class ForwardLog(LogExtension):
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
    priority = LogExtension.priority - 10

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
        selection = Selection(entries)
        sink = CallbackSink(callback, selection)
        super().__init__(LogFollower(sink, LogSource(log_report), selection, enabled))


class CallbackSink(Sink):
    def __init__(self, callback: Callable[[dict[str, Any]], object], selection: Selection) -> None:
        self._callback = callback
        self._selection = selection
        self._sent = 0
        self._has_raised = False

    def open(self) -> None:
        if self._enabled:
            self._sent = min(self._sent, len(self._source.log))

    def forward(self) -> None:
        while self._enabled and self._sent < len(self._source.log):
            entry = self._source.log[self._sent]
            chosen = {key: value for key, value in entry.items() if str(key) in self._selection}
            self._sent += 1
            if chosen:
                self._has_raised = True
                self._callback(copy.deepcopy(chosen))
                self._has_raised = False

    def save(self, serializer: chainer.Serializer, may_write: bool) -> dict[str, Any]:
        return {"place": {"sent": self._sent}}

    def load(self, deserializer: chainer.Deserializer | None, saved: dict[str, Any]) -> None:
        self._sent = saved.get("place", {}).get("sent", 0)

    def close(self, error: BaseException | None, is_open: bool) -> None:
        if is_open and not self._has_raised:
            self.forward()
