"""The score on which a tuner stopped a trial."""

from __future__ import annotations

from typing import Any, Sequence

from chainer.training import Trainer

from ..._base.numbers import as_number
from ..._base.tag_words import held_out_words
from ..compat import internals

#: Where Optuna's extension names its key, in old and new versions.
_KEY_ATTRIBUTES = "observation_key", "_observation_key"


def unlogged_scores(trainer: Trainer, log: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """An entry with the pruner's key and those of held-out data, if this iteration has none.

    The pruner may have raised before LogReport's turn, or between two of its entries.
    """
    updater, extensions = trainer.updater, internals.extensions_of(trainer).values()
    named = [getattr(each, name, None) for each in extensions for name in _KEY_ATTRIBUTES]
    observed = {key: as_number(value) for key, value in trainer.observation.items()}
    scores = {k: v for k, v in observed.items() if k in named or held_out_words(str(k))}
    if not scores or (log and log[-1].get("iteration") == updater.iteration):
        return []
    numbers = {key: value for key, value in scores.items() if value is not None}
    return [{**numbers, "iteration": updater.iteration, "epoch": updater.epoch}]
