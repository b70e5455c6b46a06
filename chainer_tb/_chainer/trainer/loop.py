"""Tells listeners when each iteration begins, and when every extension has run.

An extension is called only when its trigger fires, and only in the order of its priority. But the
trainer opens `reporter.scope` around every iteration, so wrapping that misses nothing, Ctrl-C
included. The round of extensions that runs before training is such a scope as well.
"""

from __future__ import annotations

import sys
from typing import Any

import chainer
from chainer.training import Trainer

from ..._base.warnings import sparing
from ..compat import internals
from .triggers import every_iteration

#: The attribute of a reporter that holds its Loop.
_LOOP = "_chainer_tb_loop"


class Listener:
    """A part of an extension. None of these calls ever interrupts another."""

    #: `end` is called in the order of priority, highest first, and `begin` in the reverse order.
    priority: float = 0
    loop: Loop

    def begin(self) -> None:
        """An iteration is about to start."""

    def end(self) -> None:
        """Every extension has had its turn."""

    def stop(self, error: BaseException | None) -> None:
        """Training is over, and this is the last call. `error` is what ended it."""


class ListeningExtension(chainer.training.Extension):  # type: ignore[misc]
    """An extension whose work is done by the listener that its `initialize` sets."""

    trigger = staticmethod(every_iteration)
    _listener: Listener | None = None

    def __call__(self, trainer: Trainer) -> None:
        if self._listener is not None:
            self._listener.end()

    def finalize(self) -> None:
        listener, self._listener = self._listener, None
        if listener is not None:
            listener.loop.leave(listener)


def own_attributes(reporter: chainer.Reporter) -> dict[str, Any]:
    """The attributes of a reporter, without those that we put there."""
    return {
        name: value
        for name, value in vars(reporter).items()
        if not (name.startswith("_chainer_tb_") or isinstance(value, Loop))
    }


class Loop:
    """The one wrap around a trainer's `reporter.scope`. It is removed with its last listener."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer
        self._scope = trainer.reporter.scope
        self._own_scope = vars(trainer.reporter).get("scope")
        self._listeners: tuple[Listener, ...] = ()
        self._context: Any = None
        #: False while the extensions are being initialised.
        self.has_started = False
        self._began_at: int | None = None
        #: `run` may have been called in an ``except`` block.
        self._earlier_error = sys.exc_info()[1]

    @classmethod
    def join(cls, trainer: Trainer, listener: Listener) -> Loop:
        loop: Loop | None = vars(trainer.reporter).get(_LOOP)
        if loop is None:
            loop = trainer.reporter.scope = vars(trainer.reporter)[_LOOP] = cls(trainer)
        if listener not in loop._listeners:
            ordered = sorted((*loop._listeners, listener), key=lambda each: -each.priority)
            loop._listeners = tuple(ordered)
        return loop

    @staticmethod
    def stop_all(trainer: Trainer, error: BaseException) -> None:
        """For an error after which the trainer may not call `finalize`."""
        loop: Loop | None = vars(trainer.reporter).get(_LOOP)
        if loop is not None:
            loop.leave_all(error)

    def leave_all(self, error: BaseException) -> None:
        for listener in self._listeners:
            self.leave(listener, error)

    def leave(self, listener: Listener, error: BaseException | None = None) -> None:
        """Stops a listener, if that is not done yet. Call it from `finalize`."""
        if listener not in self._listeners:
            return
        if error is None and sys.exc_info()[1] is not self._earlier_error:
            error = sys.exc_info()[1]
        self._listeners = tuple(other for other in self._listeners if other is not listener)
        attributes = vars(self.trainer.reporter)
        if not self._listeners and attributes.get("scope") is self:
            del attributes["scope"], attributes[_LOOP]
            if self._own_scope is not None:
                attributes["scope"] = self._own_scope
        with sparing(error):
            listener.stop(error)

    @property
    def has_updated(self) -> bool:
        """Whether the current iteration's update is done."""
        return self._began_at is not None and self._began_at != self.trainer.updater.iteration

    @property
    def step(self) -> int:
        """The number that the current iteration has, or will have once its update is done."""
        iteration: int = self.trainer.updater.iteration
        return iteration + (self._began_at == iteration)

    def is_updating(self) -> bool:
        """Whether the caller runs within this trainer's update, and not in another trainer."""
        if self._began_at != self.trainer.updater.iteration:
            return False
        stack = internals.reporter_stack()
        is_innermost = bool(stack) and stack[-1] is self.trainer.reporter
        return is_innermost or internals.calling_trainer() in (self.trainer, None)

    def is_past_readers(self) -> bool:
        """Whether the caller runs where a LogReport would have seen this iteration."""
        return bool(internals.running_priority(self.trainer) < chainer.training.PRIORITY_READER)

    def forget_iteration(self) -> None:
        """A snapshot was loaded, so the updater's count no longer tells of this iteration."""
        self._began_at = None

    def __call__(self, observation: dict[str, Any]) -> Any:
        if self._context is not None or observation is not self.trainer.observation:
            return self._scope(observation)
        return self

    def __enter__(self) -> None:
        try:
            self._began_at, self.has_started = self.trainer.updater.iteration, True
            context = self._scope(self.trainer.observation)
            context.__enter__()
            self._context = context
            for listener in reversed(self._listeners):
                listener.begin()
        except BaseException as error:
            self.__exit__(None, error, None)
            raise

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            if error is None:
                for listener in self._listeners:
                    listener.end()
        except BaseException as raised:
            error = raised
            raise
        finally:
            context, self._context = self._context, None
            try:
                # Not left to `finalize`, which the trainer skips if it fails before training.
                if error is not None:
                    self.leave_all(error)
            finally:
                # Told of an error, Chainer 6 and older would leave their reporter on the stack.
                if context is not None:
                    context.__exit__(None, None, None)
