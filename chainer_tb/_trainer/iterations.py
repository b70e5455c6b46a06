"""Hears of the start and the true end of each iteration.

An extension is called only when its trigger fires, and only in the order of its priority. But the
trainer opens `reporter.scope` around every iteration, so wrapping that misses nothing, Ctrl-C
included. The round of extensions that runs before training is such a scope as well.
"""

from __future__ import annotations

import contextlib
from typing import Any, Iterator, Protocol

from chainer.training import Trainer


class Watcher(Protocol):
    def _before_iteration(self) -> None: ...

    def _after_iteration(self, failed: bool) -> None: ...


class _WatchedScope:
    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._scope = trainer.reporter.scope
        self._inside = False
        self.watchers: tuple[Watcher, ...] = ()

    @contextlib.contextmanager
    def __call__(self, observation: dict[str, Any]) -> Iterator[None]:
        with self._scope(observation):
            if self._inside or observation is not self._trainer.observation:
                yield
                return
            self._inside = failed = True
            try:
                for watcher in self.watchers:
                    watcher._before_iteration()
                yield
                failed = False
            finally:
                self._inside = False
                for watcher in self.watchers:
                    watcher._after_iteration(failed)


def watch(trainer: Trainer, watcher: Watcher) -> None:
    """Watchers hear in the order in which they were added."""
    if not isinstance(trainer.reporter.scope, _WatchedScope):
        trainer.reporter.scope = _WatchedScope(trainer)
    if watcher not in trainer.reporter.scope.watchers:
        trainer.reporter.scope.watchers += (watcher,)


def unwatch(trainer: Trainer, watcher: Watcher) -> None:
    scope = trainer.reporter.scope
    if isinstance(scope, _WatchedScope):
        scope.watchers = tuple(other for other in scope.watchers if other is not watcher)
        if not scope.watchers:
            trainer.reporter.scope = scope._scope
