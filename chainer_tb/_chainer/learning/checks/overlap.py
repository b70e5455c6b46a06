"""Validation examples that are in the training set."""

from __future__ import annotations

import array
from typing import Any, Iterable

import numpy as np
from crc32c import crc32c

from ...._base.tag_words import TEST, VALIDATION
from ...compat import internals
from ..check import Check, Finding, Progress

#: Checksums are kept of at most so many examples of each set.
_MAX_TRAINING, _MAX_VALIDATION = 100_000, 500


class _Checksums:
    """Checksums of whole examples. It reads `dataset` only if that draws no random number."""

    def __init__(self, most: int, dataset: Any) -> None:
        self.values, self._most = array.array("L"), most
        self.is_open, self.size = True, 0 if dataset is None else len(dataset)
        # Augmentation would hide a repeated example, so we look beneath it where we can.
        plain = internals.beneath_transforms(dataset)
        if plain is not None and len(plain) and _size(plain[0]) >= 8:
            self.add(plain[index] for index in range(min(most, len(plain))))
            self.is_open = False

    def add(self, examples: Iterable[Any]) -> None:
        try:
            self.values.extend(map(_checksum, examples))
            self.is_open = len(self.values) < self._most
        except TypeError:
            self.is_open = False


class Overlap(Check):
    """A `BatchWatch` gives it the batches of the first epoch and of the first evaluations."""

    name, about = "overlap", "Validation examples in the training set"
    obstacle = "no Evaluator on arrays was seen"

    def __init__(self) -> None:
        self._training: _Checksums | None = None
        self._validation: dict[str, _Checksums] = {}
        self._judged: object = None
        self.evaluator_count = 1

    def note_training(self, iterator: Any, batch: Any) -> bool:
        """Returns whether it wants more."""
        self._training = self._training or _Checksums(_MAX_TRAINING, _dataset_of(iterator))
        self._training.is_open &= not (batch and _is_index(batch[0]))
        if self._training.is_open:
            self._training.add(batch)
        self._training.is_open &= not getattr(iterator, "is_new_epoch", False)
        return self._training.is_open

    def note_validation(self, name: str, iterator: Any, batch: Any) -> bool:
        """Returns whether it wants more."""
        if name not in self._validation:
            self._validation[name] = _Checksums(_MAX_VALIDATION, _dataset_of(iterator))
        checksums = self._validation[name]
        if checksums.is_open:
            # Spread over the whole set, since the shared examples may be its last.
            checksums.add(batch[:: checksums.size // _MAX_VALIDATION + 1])
        checksums.is_open &= not getattr(iterator, "is_new_epoch", False)
        return checksums.is_open

    def findings(self, progress: Progress) -> Iterable[Finding]:
        training = self._training
        state = (
            training and len(training.values),
            [len(e.values) for e in self._validation.values()],
        )
        if not (training and training.values and self._validation) or state == self._judged:
            return
        self._judged, known = state, np.asarray(training.values)
        # Where examples repeat by nature, as words do, they are shared by chance too.
        unique, counts = np.unique(known, return_counts=True)
        by_chance = counts[counts > 1].sum() / len(known)
        shared = {n: np.isin(e.values, unique) for n, e in self._validation.items() if e.values}
        self.obstacle = "" if shared else self.obstacle
        for name, each in shared.items():
            is_clear = each.sum() >= 5 and each.mean() > 0.02 + 5 * by_chance
            # Of a training set that is still being read, only a part is known.
            known_share = 0.9 * min(1.0, progress.epochs or 1.0) if training.is_open else 1.0
            is_whole = each.mean() >= 0.99 * known_share
            if is_clear and not (is_whole and self._may_score_training_set(name, training)):
                fact = "At least " * (len(known) < training.size and not each.all())
                fact += f"{each.sum()} of {len(each)} examples that were checked in {{}} are also "
                fact += "in the training set."
                yield Finding([name], fact, "Split the data so that validation gets its own.")

    def _may_score_training_set(self, name: str, training: _Checksums) -> bool:
        """Whether this Evaluator may be meant to score the training set, beside another one."""
        is_named_held_out = name.lower() in VALIDATION | TEST
        is_same_size = self._validation[name].size == training.size
        return self.evaluator_count > 1 and (is_same_size or not is_named_held_out)


def _is_index(example: Any) -> bool:
    """Whether an example is only an index, with or without a label."""
    parts = example if isinstance(example, tuple) else [example]
    return len(parts) <= 2 and all(isinstance(each, (int, np.integer)) for each in parts)


def _dataset_of(iterator: Any) -> Any:
    dataset = getattr(iterator, "dataset", None)
    return dataset if hasattr(dataset, "__len__") else None


def _size(example: Any) -> int:
    parts = example if isinstance(example, tuple) else [example]
    return sum(each.size for each in parts if isinstance(each, np.ndarray))


def _checksum(example: Any, before: int = 0) -> int:
    """Raises TypeError for what is not made of arrays, numbers and texts."""
    if type(example) is tuple and len(example) == 2:  # Mostly an array and its label.
        try:
            return int(crc32c(example[1], crc32c(example[0], before)))
        except (TypeError, ValueError, BufferError):
            pass
    is_nest = isinstance(example, (tuple, list, dict))
    parts = (example.values() if isinstance(example, dict) else example) if is_nest else [example]
    for part in parts:
        if isinstance(part, (np.ndarray, np.generic)) and not part.dtype.hasobject:
            before = crc32c(part.tobytes(), before)
        elif isinstance(part, (str, int, float)):
            before = crc32c(ascii(part).encode(), before)
        elif is_nest:
            before = _checksum(part, before)
        else:
            raise TypeError(type(part))
    return before
