"""Passes a trainer's batches to the check for overlap, for as long as that needs them."""

from __future__ import annotations

from typing import Any, Callable

from chainer.training import Trainer
from chainer.training.extensions import Evaluator

from ..._base.tag_words import TRAINING, words_of
from ..compat import internals
from ..compat.taps import Taps
from .checks.overlap import Overlap
from .inspection import Inspection


class BatchWatch:
    """Watches the first pass of the updater's iterator, and that of each Evaluator's."""

    def __init__(self, trainer: Trainer, inspection: Inspection) -> None:
        self._inspection, self._taps = inspection, Taps(trainer)
        iterators = {
            name: iterator
            for name, each in internals.extensions_of(trainer).items()
            if isinstance(each, Evaluator) and TRAINING.isdisjoint(words_of(name))
            for iterator in internals.iterators_of(each)[:1]
        }
        self._evaluators = {id(iterator): name for name, iterator in iterators.items()}
        self._overlap: Overlap = inspection.checks[Overlap]
        self._overlap.evaluator_count = len(self._evaluators)
        watched = [*internals.iterators_of(trainer.updater)[:1], *iterators.values()]
        self._wanted = set(map(id, watched))
        self._taps.methods(watched if iterators else [], ["next", "__next__"], self._fetch)

    def stop(self) -> None:
        self._taps.remove()

    def _fetch(self, call: Callable[[], Any], args: tuple[Any, ...]) -> Any:
        batch, iterator = call(), args[0]
        if id(iterator) in self._wanted and not self._inspection.safely(
            self._note, iterator, batch
        ):
            self._wanted.discard(id(iterator))
            if not self._wanted:
                self.stop()
        return batch

    def _note(self, iterator: Any, batch: Any) -> bool:
        """Returns whether the check wants more of this iterator."""
        if not isinstance(batch, list):
            return False
        if id(iterator) in self._evaluators:
            return self._overlap.note_validation(self._evaluators[id(iterator)], iterator, batch)
        return self._overlap.note_training(iterator, batch)
