"""Passes a LogReport's new entries to a sink, from the start of training to its end."""

from __future__ import annotations

import enum
from typing import Any, Callable

import chainer
from chainer.training import Trainer

from ..._base.selection import Selection
from ..._base.warnings import WarnOnce
from ..._record import snapshots
from ..compat import internals
from .log_source import LogSource
from .loop import Listener, Loop
from .triggers import Schedule, every_iteration

#: After LogReport, at 100, and before `snapshot`, at -100.
PRIORITY = -50


class Sink:
    """Where the entries go. A run calls its methods in about this order."""

    #: True while `end_iteration` has something to do. Most iterations should cost no call.
    has_more: object = False

    def prepare(self, loop: Loop, source: LogSource, enabled: bool) -> None:
        """Raises if it could not write. It changes nothing, since a snapshot may yet be loaded."""
        self._source, self._enabled = source, enabled

    def open(self) -> None:
        """Restores the state that was loaded. Without one, it begins a new run."""
        raise NotImplementedError

    def forward(self) -> None:
        """Passes on the entries that are new."""
        raise NotImplementedError

    def end_iteration(self) -> None:
        """Passes on the values that were reported. It is also called before a snapshot."""

    def save(self, serializer: chainer.Serializer, may_write: bool) -> dict[str, Any]:
        """The state for a snapshot. `may_write` is False if the sink is busy or not open."""
        return {"place": {}}

    def load(self, deserializer: chainer.Deserializer | None, saved: dict[str, Any]) -> None:
        """Releases what `open` took, and keeps the saved state for the next `open`."""

    def close(self, error: BaseException | None, is_open: bool) -> None:
        """Passes on what is left, and closes. `error` is what ended training."""


class Phase(enum.Enum):
    IDLE = "No trainer is running."
    READY = "The sink is prepared. `snapshot(autoload=True)` loads only now."
    OPEN = "The sink is restored, and takes new entries."
    BUSY = "The sink is at work, so only a signal handler can be calling."


_IDLE, _READY, _OPEN, _BUSY = Phase


class LogFollower(Listener):
    """Moves between the phases: IDLE, READY, then OPEN and BUSY by turns, and IDLE again.

    Loading a snapshot leads back to READY.
    """

    def __init__(
        self, sink: Sink, source: LogSource, selection: Selection, enabled: bool | None
    ) -> None:
        if enabled not in (None, True, False):
            raise TypeError(f"enabled must be True, False or None, not {enabled!r}.")
        self._sink = sink
        self.source = source
        self._selection = selection
        self._enabled = enabled
        self._phase = _IDLE
        self._trainer: Trainer = None
        self._loop: Any = None
        self._is_writing = self._is_late = self._must_see_end = self._was_called = False
        self._seen = 0

    def attach(self, trainer: Trainer, extension: chainer.training.Extension) -> None:
        if self._trainer not in (None, trainer):
            self._sink.load(None, {})
        self._trainer, self.priority = trainer, extension.priority
        self._is_writing = is_rank_zero(trainer) if self._enabled is None else self._enabled
        self._is_late = internals.priority_of(trainer, extension) <= PRIORITY
        self.source.attach(trainer, self._is_writing)
        self._must_see_end = self.source.is_ours or not self._is_late
        self._phase, self._loop = _IDLE, Loop.join(trainer, self)
        try:
            self._sink.prepare(self._loop, self.source, self._is_writing)
        except BaseException as error:
            self._loop.leave(self, error)
            raise
        self._phase = _READY

    def begin(self) -> None:
        self._was_called = False
        if self._phase is _READY:
            self._open()

    def call(self, trainer: Trainer, extension: chainer.training.Extension) -> None:
        """The extension's own turn."""
        if self._trainer is not trainer:
            self.attach(trainer, extension)
        if self._phase is _READY:
            self._open()
        if self._phase is _OPEN:
            self._was_called = True
            if self._is_late and self.source.is_ours:
                self.source.drive(trainer)
            if len(self.source.report.log) != self._seen:
                self._do(self._forward)

    def end(self) -> None:
        if self._phase is _OPEN and (self._sink.has_more or self._must_see_end):
            self._do(self._end_iteration)

    def stop(self, error: BaseException | None) -> None:
        if self._phase is _IDLE:
            return
        try:
            if self._phase is _READY and error is None:
                self._open()  # A resumed run that had nothing left to train.
            elif self._phase is not _READY and self._loop.has_updated:
                self.source.drive(self._trainer)
        finally:
            is_open, self._phase = self._phase is not _READY, _BUSY
            try:
                self._sink.close(error, is_open)
            finally:
                self._phase = _IDLE
        if error is None and self._is_writing:
            keys = (key for entry in self.source.log for key in entry)
            self._selection.warn_unmatched(keys, WarnOnce())

    def detach(self) -> None:
        if self._loop is not None:
            self._loop.leave(self)

    def save(self, serializer: chainer.Serializer) -> None:
        if self._phase is _READY and self._loop.has_updated:
            self._open()
        # Earlier in the iteration, a snapshot must not decide what the rest of it writes.
        if self._phase is _OPEN and self._loop.has_updated and self._loop.is_past_readers():
            self._do(self._end_iteration)
        saved: dict[str, Any] = {"has_log": self.source.is_ours}
        if self._phase is _OPEN:
            self._do(lambda: saved.update(self._sink.save(serializer, may_write=True)))
        else:
            saved.update(self._sink.save(serializer, may_write=False))
        snapshots.save_state(serializer, saved)
        if self.source.is_ours:
            self.source.serialize(serializer)

    def load(self, deserializer: chainer.Deserializer, extension: object) -> None:
        saved = snapshots.load_state(deserializer)
        self._sink.load(deserializer, saved)
        if saved.get("has_log"):
            self.source.serialize(deserializer)
        if self._phase is not _IDLE:
            self._phase = _READY
            self._loop.forget_iteration()
        trainer = internals.calling_trainer()
        if trainer is not None:
            self._trainer = trainer if self._trainer is not None else None
            # The trainer skips `initialize` when a loaded trigger says that it has finished.
            internals.wrap_trigger(trainer, extension, Schedule)

    def _open(self) -> None:
        self._seen = -1
        self._do(self._sink.open)

    def _do(self, work: Callable[[], object]) -> None:
        """Calls `work` in the BUSY phase. If it raises, the phase is again what it was."""
        after, self._phase = self._phase, _BUSY
        try:
            work()
            after = _OPEN
        finally:
            if self._phase is _BUSY:
                self._phase = after

    def _forward(self) -> None:
        self._seen = len(self.source.report.log)
        self._sink.forward()

    def _end_iteration(self) -> None:
        if self.source.is_ours and (self._was_called or self._loop.has_updated):
            self.source.drive(self._trainer)
        if self._was_called and len(self.source.report.log) != self._seen:
            self._forward()
        self._sink.end_iteration()


def is_rank_zero(trainer: Trainer) -> bool:
    """ChainerMN's multi-node optimizers have a communicator. Its rank is local knowledge."""
    optimizers = trainer.updater.get_all_optimizers().values()
    communicators = [getattr(optimizer, "communicator", None) for optimizer in optimizers]
    return all(getattr(communicator, "rank", 0) == 0 for communicator in communicators)


class LogExtension(chainer.training.Extension):  # type: ignore[misc]
    """An extension over a follower. Its trigger and priority affect only when it writes."""

    trigger = staticmethod(every_iteration)
    priority = PRIORITY

    def __init__(self, follower: LogFollower) -> None:
        self._follower = follower

    @property
    def log_source(self) -> LogSource:
        return self._follower.source

    def initialize(self, trainer: Trainer) -> None:
        self._follower.attach(trainer, self)

    def __call__(self, trainer: Trainer) -> None:
        self._follower.call(trainer, self)

    def finalize(self) -> None:
        self._follower.detach()

    def serialize(self, serializer: chainer.AbstractSerializer) -> None:
        if snapshots.is_saving(serializer):
            self._follower.save(serializer)
        else:
            self._follower.load(serializer, self)


def logs_of(trainer: Trainer) -> list[Any]:
    """Every LogReport that sees the trainer's observations, also those that we drive."""
    extensions = internals.extensions_of(trainer).values()
    sources = [each.log_source for each in extensions if isinstance(each, LogExtension)]
    found = internals.log_reports_of(trainer) + [each.report for each in sources if each.is_ours]
    return list({id(each): each for each in found}.values())
