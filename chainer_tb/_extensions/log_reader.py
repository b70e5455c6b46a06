"""What the extensions that read a LogReport share."""

from __future__ import annotations

from typing import Iterable

import chainer
from chainer.training import Trainer
from chainer.training.extensions import LogReport

from .._compat import internals
from .._run import snapshots
from .._selection import Selection
from .._trainer import iterations
from .._trainer.log_source import LogSource
from .._trainer.triggers import Schedule, every_iteration
from .._warnings import WarnOnce


class LogReader(chainer.training.Extension):  # type: ignore[misc]
    """Follows a log through a trainer's life, whatever its own trigger and priority.

    A subclass keeps its place in the log in `_state`, which goes into snapshots. It must not
    act on that before the first iteration begins, because ``snapshot(autoload=True)`` loads
    after our `initialize`.
    """

    trigger = staticmethod(every_iteration)
    #: After LogReport, at 100, and before `snapshot`, at -100.
    priority = -50

    def __init__(
        self, entries: str | Iterable[str] | None, log_report: str | LogReport, enabled: bool | None
    ) -> None:
        if enabled not in (None, True, False):
            raise TypeError(f"enabled must be True, False or None, not {enabled!r}.")
        self._selection = Selection(entries)
        self._source = LogSource(log_report)
        self._enabled = enabled
        self._warn = WarnOnce()
        self._state: snapshots.State = {}
        self._trainer: Trainer = None
        self._running = False
        self._began_at: int | None = None

    def initialize(self, trainer: Trainer) -> None:
        if self._trainer not in (None, trainer):
            self._state = {}
        self._trainer, self._began_at = trainer, None
        if self._is_enabled(trainer):
            self._source.attach(trainer)
            self._prepare(trainer)
            iterations.watch(trainer, self)
            self._running = True

    def __call__(self, trainer: Trainer) -> None:
        if self._trainer is not trainer:
            self.initialize(trainer)
        if self._running:
            self._source.drive(trainer)
            self._forward()

    def finalize(self) -> None:
        self._stop(failed=False)

    def serialize(self, serializer: chainer.AbstractSerializer) -> None:
        if snapshots.is_saving(serializer):
            if self._running:
                self._settle()
                self._checkpoint()
            has_log = self._source.is_ours
            extra = self._save_more(serializer)
            snapshots.save_state(serializer, {"place": self._state, "has_log": has_log, **extra})
        else:
            saved = snapshots.load_state(serializer)
            self._abandon()
            self._state, self._began_at = saved.get("place", {}), None
            has_log = saved.get("has_log", False)
            self._load_more(serializer, saved)
            trainer = internals.calling_trainer()
            if trainer is not None:
                self._trainer = trainer if self._trainer is not None else None
                # The trainer skips `initialize` when a loaded trigger says that it has finished.
                internals.wrap_trigger(trainer, self, Schedule)
        if has_log:
            self._source.serialize(serializer)

    def _is_enabled(self, trainer: Trainer) -> bool:
        if self._enabled is not None:
            return self._enabled
        # ChainerMN's multi-node optimizers have a communicator. Its rank is local knowledge.
        optimizers = trainer.updater.get_all_optimizers().values()
        communicators = [getattr(optimizer, "communicator", None) for optimizer in optimizers]
        return all(getattr(communicator, "rank", 0) == 0 for communicator in communicators)

    def _has_updated(self) -> bool:
        """Whether the current iteration's update is done."""
        return self._began_at not in (None, self._trainer.updater.iteration)

    def _before_iteration(self) -> None:
        self._began_at = self._trainer.updater.iteration
        self._start()

    def _after_iteration(self, failed: bool) -> None:
        if failed:
            # Not left to `finalize`, which the trainer skips if the round before training fails.
            self._stop(failed=True)
        else:
            self._settle()

    def _stop(self, failed: bool) -> None:
        if not self._running:
            return
        try:
            self._finish(failed)
        finally:
            self._running = False
            iterations.unwatch(self._trainer, self)
            self._release()
        if not failed:
            keys = (key for entry in self._source.log for key in entry)
            self._selection.warn_unmatched(keys, self._warn)

    # What subclasses fill in, in the order of a run.

    def _prepare(self, trainer: Trainer) -> None:
        """Checks what can be checked, and changes nothing."""

    def _start(self) -> None:
        """Acts on `_state`, if that is not done yet. Runs before every iteration."""

    def _forward(self) -> None:
        """Passes on the new entries."""
        raise NotImplementedError

    def _settle(self) -> None:
        """Does what each iteration needs. Runs at its end, and earlier too for a snapshot."""
        if self._has_updated():
            self._source.drive(self._trainer)

    def _checkpoint(self) -> None:
        """Brings `_state` up to date for a snapshot."""

    def _save_more(self, serializer: chainer.Serializer) -> snapshots.State:
        return {}

    def _load_more(self, deserializer: chainer.Deserializer, saved: snapshots.State) -> None:
        pass

    def _abandon(self) -> None:
        """Forgets what `_start` did, because a snapshot is being loaded."""

    def _finish(self, failed: bool) -> None:
        """Passes on what is left."""
        raise NotImplementedError

    def _release(self) -> None:
        """Lets go of everything, whether or not `_finish` worked."""
        self._abandon()
