"""Undoes the third rule of resuming by step, if a later write shows that there was no restart.

After a start of only one epoch, a batch index has never gone back, so the next epoch looks like a
retraining. It was not one if the index ends where it did before, and another key then goes on.
"""

from __future__ import annotations

import copy
from typing import Collection

from .open_run import Run
from .replay import writes_in
from .step_rule import StepRule
from .store.rewinding import events_as_of


class RemovedTail:
    """Make it just before the third rule is carried out.

    Attributes:
        marking: The keys that showed where the loop went back to.
    """

    def __init__(self, run: Run, rule: StepRule) -> None:
        self.marking = rule.marking & rule.replaced
        self._rule = rule
        self._history = run.appender.history
        self._projector = copy.copy(run.projector)  # The run's own will unlist the embeddings.

    def is_disproved_by(self, keys: Collection[str], step: int) -> bool:
        rule, before = self._rule, self._rule.highest_at_start
        is_written_again = bool(self.marking) and all(
            not rule.earlier.get(key) and rule.written.get(key) == before[key]
            for key in self.marking
        )
        first_writes = (key for key in keys if key in before and key not in rule.written)
        lost = (key for key in first_writes if rule.earlier.get(key, -1) < before[key])
        return is_written_again and any(before[key] < step for key in lost)

    def bring_back(self, run: Run) -> None:
        """Writes the removed points again, under the keys that this start has not written."""
        kept = {key: tag.highest for key, tag in run.tags.reported.items()}
        own = self._rule.written.keys() | self._rule.replaced
        events = events_as_of(run.folder, self._history)
        for step, when, values in writes_in(events, self._projector):
            assert step is not None
            lost = {k: v for k, v in values.items() if k not in own and step > kept.get(k, -1)}
            if lost:
                run.add(step, when, lost)
