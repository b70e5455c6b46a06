"""Chooses a run's best snapshot, by the score at the step of each."""

from __future__ import annotations

import itertools
import math
import os
from typing import Any, Callable, Mapping

import numpy as np

from ..._base.files import stamp_of
from ..._base.names import suffix_of
from ..._record import snapshot_list
from ..._record.snapshot_list import Snapshot
from .metrics import is_adversarial
from .points import Curve
from .snapshot_files import Found, SnapshotFiles, has_bad_weights
from .summary import RunSummary

_MAX_NAMED = 5


class SnapshotSearch:
    """Serves one run, and searches again only if something has changed."""

    def __init__(self) -> None:
        self._files = SnapshotFiles()
        self._question: object = None
        self._answer = "", ""

    def find(
        self, summary: RunSummary, tag: str, direction: str | None, sound_until: Mapping[str, int]
    ) -> tuple[str, str]:
        """The path, and what else to know of it. Both may be empty.

        `sound_until` has the last step before a divergence, for each tag that shows one.
        """
        run = summary.run
        # A loop's folder may lie among thousands of files, and those are no Trainer's snapshots.
        is_in_result = "elapsed_time" in summary.tags or suffix_of(run.folder.name) is not None
        if not (run.beside and is_in_result) and snapshot_list.NAME not in run.names:
            return "", ""
        paths = os.path.join(run.folder, snapshot_list.NAME), os.path.dirname(run.folder)
        question = summary.version, tag, direction, sound_until, list(map(stamp_of, paths))
        if question != self._question or (self._answer[0] and not os.path.exists(self._answer[0])):
            self._answer = _SnapshotChoice(self._files, summary, tag, direction, sound_until).make()
            self._question = question
        return self._answer


class _SnapshotChoice:
    def __init__(
        self,
        files: SnapshotFiles,
        summary: RunSummary,
        tag: str,
        direction: str | None,
        sound_until: Mapping[str, int],
    ) -> None:
        self._files, self._summary, self._tag, self._limits = files, summary, tag, sound_until
        self._sign, self._best = 1 if direction == "min" else -1, summary.tags[tag].best(direction)

    def make(self) -> tuple[str, str]:
        if self._best is None:
            return "", ""
        best_step, remarks = self._best.step, []
        # Most runs have a snapshot of the best step, and then the curve need not be read again.
        found = self._first(lambda step: (abs(step - best_step), step), is_enough=(0, best_step))
        if found and found[0].snapshot.step_of(self._tag) != best_step:
            curve = self._summary.curve(self._tag)
            costs = np.where(np.isfinite(curve.values), self._sign * curve.values, math.inf)
            found = self._first(lambda step: _expected(curve._replace(values=costs), step))
            for step in [each.snapshot.step_of(self._tag) for each in found[:1]]:
                scores = curve.values[curve.steps == step].tolist()
                if scores != [self._best.value]:
                    verdict = "not the best" if scores else "which has no score"
                    remarks.append(f"the snapshot is of step {step}, {verdict}")
        if sum(not each.snapshot.is_of_trainer for each in found) > 1:  # As a GAN's two models.
            names = (os.path.relpath(each.path, found[0].path.parent) for each in found[1:])
            remarks.append(f"saved with {', '.join(itertools.islice(names, _MAX_NAMED))}")
        return str(found[0].path) if found else "", "; ".join(remarks)

    def _first(self, by_step: Callable[[int], Any], is_enough: object = None) -> list[Found]:
        """The files of the step that sorts first. The trainer's comes before the models'."""

        def order(snapshot: Snapshot) -> Any:
            step = snapshot.step_of(self._tag)
            return None if step is None or self._margin(snapshot) < 0 else by_step(step)

        def place(found: Found) -> Any:
            return order(found.snapshot)

        listed = filter(self._is_usable, self._files.listed(self._summary.run, order))
        found = next((list(group) for _, group in itertools.groupby(listed, place)), [])
        if not found or place(found[0]) != is_enough:
            found += self._files.others(self._summary, self._tag, order, self._is_usable)
        first = min(map(place, found), default=None)
        by_path = {each.path: each for each in found if place(each) == first}
        return sorted(
            by_path.values(),
            key=lambda each: (not each.snapshot.is_of_trainer, is_adversarial(each.path.name)),
        )

    def _margin(self, snapshot: Snapshot) -> float:
        """How many steps it is before the last one that is known to be sound."""
        steps = ((snapshot.step_of(tag), limit) for tag, limit in self._limits.items())
        return min(
            (-1 if step is None else limit - step for step, limit in steps), default=math.inf
        )

    def _is_usable(self, found: Found) -> bool:
        """The last finite loss was computed before its update, which may have spoilt the model."""
        margin = self._margin(found.snapshot)
        return margin > 0 or (margin == 0 and not has_bad_weights(found.path))


def _expected(costs: Curve, step: int) -> tuple[float, bool, int]:
    """Lower is better. A step without a score gets the worse of those on either side of it."""
    at = int(costs.steps.searchsorted(step))
    if costs.steps[at : at + 1].tolist() == [step]:
        return float(costs.values[at]), False, step
    if at == 0:
        return math.inf, True, -step
    return float(costs.values[at - 1 : at + 1].max()), True, step
