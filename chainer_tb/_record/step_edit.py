"""Turns the removals that a `StepRule` has noted into an edit of the event files."""

from __future__ import annotations

import array
import math
from collections import defaultdict
from typing import AbstractSet, Iterable, Mapping

from .._base.tag_words import held_out_words
from .restarts import Restart
from .step_rule import Boundary, StepRule
from .tfevents import contents, encoding
from .tfevents.contents import Kind


class StepEdit:
    """An edit for `Run.revise` that makes the history agree with `rule`.

    It also finishes the work of events that are marked as replacing earlier points.

    Args:
        open_keys: The keys of writers that are still open. The third rule leaves them alone.

    Attributes:
        boundary: The boundary once the edit is made.
        restarts: The training keys that go back, if their steps had risen until then.
    """

    def __init__(self, events: Iterable[bytes], rule: StepRule, open_keys: frozenset[str]) -> None:
        self._rule = rule
        self._steps = array.array("q")
        self._times = array.array("d")
        self.restarts: dict[str, Restart] = {}
        self._keys: list[Mapping[str, Kind]] = []
        #: The marked events at step 0, by number.
        self._marked: dict[int, bytes] = {}
        #: The keys that each event loses, or None if the whole event goes.
        self._losses: dict[int, AbstractSet[str] | None] = {}
        #: The events that move to just before another.
        self._moved: dict[int, list[bytes]] = defaultdict(list)

        cuts: dict[str, tuple[int, int]] = {}
        for number, (event, step, kinds, is_marked) in enumerate(contents.scan(events)):
            self._steps.append(step)
            self._times.append(encoding.wall_time_of(event))
            self._keys.append(kinds)
            if is_marked and step == 0:
                self._marked[number] = event
            elif is_marked:
                cuts.update(dict.fromkeys(kinds, (number, step)))
        self._end = min(rule.boundary.end, len(self._steps))  # A file may be damaged.
        cuts.update((key, (self._end, step)) for key, step in rule.cuts.items())
        gaps = self._cut_keys(cuts)
        # A start that replaces nothing of an open writer's curves is its helper, and no restart.
        is_helper = any(map(rule.earlier.get, open_keys)) and open_keys.isdisjoint(rule.replaced)
        if is_helper:
            self.restarts = {}
        elif rule.cuts_tail:
            self._cut_tail(gaps, open_keys)
        self._replace_step_0()
        self.boundary = self._renumber(gaps)

    def __bool__(self) -> bool:
        return bool(self._losses)

    def __call__(self, number: int, event: bytes) -> list[bytes]:
        moved = self._moved.get(number, [])
        if number not in self._losses:
            return [*moved, event]
        lost = self._losses[number]
        return moved if lost is None else moved + contents.without(event, lost.__contains__)

    def _cut_keys(self, cuts: Mapping[str, tuple[int, int]]) -> set[int]:
        """Removes each key's points before an event and from a step on. Returns the gaps."""
        gaps = set(self._rule.boundary.gaps)
        lowest = min((step for _, step in cuts.values()), default=math.inf)
        #: For each key, its first and its last event that loses a point. None if its steps fell.
        spans: dict[str, tuple[int, int] | None] = {}
        for number, step in enumerate(self._steps):
            if step >= lowest:
                keys = self._earlier_keys(number) & cuts.keys()
                lost = {key for key in keys if number < cuts[key][0] and step >= cuts[key][1]}
                self._remove(number, lost)
                if not lost.isdisjoint(self._rule.marking):
                    gaps.add(number)
                for key in lost:
                    span = spans.get(key, (number, number))
                    spans[key] = (
                        (span[0], number) if span and self._steps[span[1]] <= step else None
                    )
        for key, span in spans.items():
            if span and self._keys[span[0]][key] is Kind.NUMBER and not held_out_words(key):
                times = self._times[span[0]], self._times[cuts[key][0] - 1]
                self.restarts[key] = Restart(*times, self._steps[span[1]])
        return gaps

    def _cut_tail(self, gaps: set[int], open_keys: frozenset[str]) -> None:
        """Removes all from the first gap that comes after every kept point of a frequent key."""
        end = start = self._end
        for number in reversed(range(end)):
            keys = () if number in self._marked else self._kept_keys(number)
            if not self._rule.frequent.isdisjoint(keys):
                break
            if number in gaps:
                start = number
        for number in range(start, end):
            if not self._keys[number]:  # A chart layout.
                self._losses[number] = None
            elif number not in self._marked:
                self._remove(number, self._earlier_keys(number) - open_keys)

    def _replace_step_0(self) -> None:
        """Removes the earlier value of each marked key at step 0, and places the new one."""
        newest = {key: number for number in self._marked for key in self._keys[number]}
        earlier: dict[str, list[int]] = defaultdict(list)
        for number in range(max(newest.values(), default=0)):
            for key in newest.keys() & self._keys[number].keys():
                if number < newest[key]:
                    earlier[key].append(number)
        later_steps = (n for n, step in enumerate(self._steps) if step and self._keys[n])
        training_from = next(later_steps, len(self._steps))
        for key, numbers in earlier.items():
            for number in numbers:
                if self._steps[number] == 0:
                    self._remove(number, {key})
            # A marked event counts as written before training, so it seldom has to move. It must
            # if the key has later steps, since TensorBoard drops those when step 0 follows them.
            first, event = numbers[0], self._marked[newest[key]]
            is_before_training = first < training_from or first in self._marked
            if not is_before_training or any(self._keeps(number, key) for number in numbers):
                self._losses[newest[key]] = None
                moved = event if first in self._marked else contents.unmark(event)
                self._moved[first].append(moved)

    def _renumber(self, gaps: set[int]) -> Boundary:
        end = self._end
        first = count = min([end, *self._losses, *self._moved])
        new_gaps = {gap for gap in gaps if gap < first}
        for number in range(first, end):
            if number in gaps:
                new_gaps.add(count)
            count += len(self._moved.get(number, ())) + (self._losses.get(number, ()) is not None)
        return Boundary(count, frozenset(new_gaps))

    def _earlier_keys(self, number: int) -> AbstractSet[str]:
        """The keys of an event, less those whose value at step 0 is now this start's."""
        keys = self._keys[number].keys()
        return keys if self._steps[number] else keys - self._rule.at_step_0

    def _kept_keys(self, number: int) -> AbstractSet[str]:
        lost = self._losses.get(number, set())
        return set() if lost is None else self._earlier_keys(number) - lost

    def _keeps(self, number: int, key: str) -> bool:
        lost = self._losses.get(number, set())
        return lost is not None and key not in lost

    def _remove(self, number: int, keys: AbstractSet[str]) -> None:
        lost = self._losses.get(number, set())
        if keys and lost is not None:
            lost = lost | keys
            self._losses[number] = lost if len(lost) < len(self._keys[number]) else None
