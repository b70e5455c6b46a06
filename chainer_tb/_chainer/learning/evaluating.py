"""Watches a trainer's extensions for an evaluation that runs in train mode."""

from __future__ import annotations

import collections
from functools import partial
from typing import Any, Callable

from chainer.training import Trainer
from chainer.training.extensions import Evaluator

from ..._base.tag_words import TRAINING, words_of
from ..._view.reading.metrics import metrics_among
from ..compat import internals
from ..tracing.hook import Hook
from .check import is_user_code
from .update_trace import UpdateTrace, with_ancestors

#: An extension is no longer traced once it has run a model this many times without a metric.
_TRACED_TURNS = 2
_METRICS = "Accuracy", "CrossEntropy", "Error"


class ExtensionWatch:
    """Traces the first turn in which each Evaluator, or extension of the user's, runs a model.

    `note` takes an evaluation's name, and the function that went into it in train mode, if any.
    """

    def __init__(self, trainer: Trainer, note: Callable[[str, str], None]) -> None:
        self._trainer, self._note = trainer, note
        self._traced_turns: collections.Counter[str] = collections.Counter()
        self._turn: tuple[str, UpdateTrace, Hook, set[str]] | None = None
        extensions = internals.extensions_of(trainer)
        self._wanted = {
            name
            for name, each in extensions.items()
            if isinstance(each, Evaluator) or is_user_code(each)
        }
        names = internals.names_in_order(trainer)
        #: By name: the extension that the trainer comes to next.
        self._next = dict(zip(names, names[1:]))
        self._watch_triggers()

    def end_turn(self) -> None:
        turn, self._turn = self._turn, None
        if turn is None:
            return
        name, trace, hook, known = turn
        hook.stop()
        if not trace.calls:
            return
        reported = [key for key in self._trainer.observation if key not in known]
        metrics = [key for key in metrics_among(reported) if TRAINING.isdisjoint(words_of(key))]
        scores = [each for each in trace.calls if each.name.endswith(_METRICS)]
        is_printed = not reported and any("Accuracy" in each.name for each in scores)
        # A turn with a backward pass is training, or making adversarial examples.
        is_evaluation = (metrics or is_printed) and not trace.has_backward_pass
        self._traced_turns[name] += 1
        if is_evaluation or self._traced_turns[name] == _TRACED_TURNS:
            self._wanted.remove(name)
            self._watch_triggers()
        if is_evaluation:
            # Without one of Chainer's scores, NumPy has made the metric from the last output.
            behind = with_ancestors(scores or trace.calls[-1:])
            found = next((each for each in behind if each.differs_in_test_mode), None)
            self._note(name, f"{found.name}{found.at_line}" if found else "")

    def stop(self) -> None:
        self.end_turn()
        internals.restore_triggers(self._trainer, self)

    def _watch_triggers(self) -> None:
        """A turn begins with the extension's own trigger, and ends with that of the next one."""
        internals.restore_triggers(self._trainer, self)
        for name in self._wanted | {self._next.get(each, each) for each in self._wanted}:
            internals.watch_trigger(self._trainer, name, self, partial(self._take_turn, name))

    def _take_turn(self, name: str, trigger: Any, trainer: Trainer) -> Any:
        if self._turn is not None:
            self.end_turn()
        is_due = trigger(trainer)
        if is_due and name in self._wanted:
            trace = UpdateTrace(dict, lambda *arguments: None)
            self._turn = name, trace, Hook(trace), set(trainer.observation)
            self._turn[2].start()
        return is_due
