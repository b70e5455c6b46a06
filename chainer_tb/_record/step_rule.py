"""The rules for resuming by step. This notes what they remove, and `StepPolicy` removes it.

1. A write at step 0 replaces only the earlier value of its key at step 0.
2. Any other write removes the earlier points of its key, from its step on.
3. Once every frequent key has been written above step 0, we know where the loop went back to.
   All that earlier starts wrote after that place is removed, whatever its key.

The third rule has two guards. Only a frequent key whose steps rise, and which is not of held-out
data, can mark the place: a batch index or a second evaluation goes back without any restart. And
the points of a writer that is still open stay.
"""

from __future__ import annotations

from typing import Mapping, NamedTuple

from .._base.names import CRASH_PAGE
from .._base.numbers import MAX_STEP
from .._base.tag_words import held_out_words
from .tags import Tag


class Boundary(NamedTuple):
    """Where the events of earlier starts end. Events are numbered from 0, in the order of time."""

    #: The number of events that earlier starts wrote. They come first in the history.
    end: int = 0
    #: The events that directly follow a removed point of a key that can mark the place.
    gaps: frozenset[int] = frozenset()


class StepRule:
    """Follows one start of a loop. Earlier starts wrote `count` events, which hold `tags`.

    Attributes:
        has_removals: The files still hold points that the rules remove.
        cuts: For each key, the step from which its earlier points have yet to be removed.
        cuts_tail: The third rule applies, and has yet to be carried out.
        marking: The frequent keys that can mark the place.
        replaced: The keys that have lost earlier points to this start.
        awaited: The frequent keys that this start has yet to write at a step above 0.
        earlier: For each key that has earlier points, a step that none of them is above.
        highest_at_start: The highest step of each key when this start began.
        written: The highest step of each key in this start.
        has_continued: Some key's first write came after all its earlier points.
    """

    def __init__(self, tags: Mapping[str, Tag], count: int, uses_rule_3: bool) -> None:
        self.boundary = Boundary(count)
        #: A key is frequent if it has more points than this.
        self._threshold = max(1, max((tag.count for tag in tags.values()), default=0) / 2)
        frequent = {key for key, tag in tags.items() if tag.count > self._threshold}
        keys = [key for key in tags if key != CRASH_PAGE]
        trained = [key for key in keys if not held_out_words(key)] or keys
        self._training_keys = frequent.intersection(trained) or set(trained[:1])
        self._scores = tags.keys() - set(trained)
        self.frequent = set(frequent if uses_rule_3 else ())
        self.marking = {key for key in self.frequent if tags[key].rises and not held_out_words(key)}
        self.replaced: set[str] = set()
        self.awaited = set(self.frequent)
        self.earlier = {key: tag.highest for key, tag in tags.items()}
        self.highest_at_start = dict(self.earlier)
        self.written: dict[str, int] = {}
        self.at_step_0: set[str] = set()
        self.cuts: dict[str, int] = {}
        self.has_removals = self.cuts_tail = self.has_continued = False

    def before_write(self, keys: set[str], step: int) -> set[str]:
        """Returns the keys whose earlier points this write replaces."""
        if step == 0:
            return keys & self.earlier.keys()
        # A key that only goes on rising has made its cut already.
        new = (key for key in keys if not 0 < self.written.get(key, 0) < step)
        replaced = {key for key in new if self.cut(key, step)}
        first = (key for key in keys if not self.written.get(key))
        self.has_continued |= any(self.earlier.get(key, step) < step for key in first)
        self.note_arrival(keys)
        return replaced

    def after_step_0(self, keys: set[str], replaced: set[str]) -> None:
        """Rule 1."""
        self.at_step_0 |= keys
        self.has_removals |= bool(replaced)
        for key in replaced:
            if self.earlier.get(key) == 0:
                del self.earlier[key]

    def cut(self, key: str, step: int) -> bool:
        """Rule 2. Returns whether the key has earlier points from `step` on."""
        if self.earlier.get(key, -1) < step:
            return False
        self.replaced.add(key)
        self.cuts[key], self.has_removals = min(step, self.cuts.get(key, step)), True
        return True

    def note_arrival(self, keys: set[str]) -> None:
        """Rule 3."""
        if self.awaited and keys >= self.awaited:
            self.cuts_tail = self.has_removals = self.has_removals or bool(self.boundary.gaps)
        self.awaited -= keys

    def note_removed(self, tags: Mapping[str, Tag]) -> None:
        """Call this once the removals are made. `tags` is what remains."""
        self.earlier = {
            key: min(step, tags[key].highest, self.cuts.get(key, MAX_STEP) - 1)
            for key, step in self.earlier.items()
            if key in tags and self.cuts.get(key) != 0
        }
        self.cuts, self.cuts_tail, self.has_removals = {}, False, False

    def is_training(self, keys: set[str], tags: Mapping[str, Tag]) -> bool:
        """Whether a write of `keys` shows that this start trains, and does not only add a score."""
        counts = (tags[key].count + 1 for key in (keys & self.written.keys()) - self._scores)
        return bool(keys & self._training_keys) or any(n > self._threshold for n in counts)
