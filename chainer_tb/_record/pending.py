"""The queue of writes that could not be made yet. It is empty as long as the disk works."""

from __future__ import annotations

import time
from collections import Counter, deque
from pathlib import Path
from typing import Callable, Mapping

from .._base.numbers import MAX_STEP
from .._base.warnings import say
from .attempts import Backoff
from .open_run import Run
from .policy import Policy, Write
from .values.base import Rendered

#: Values other than numbers wait in memory up to this size. Further ones are dropped.
_MAX_BYTES = 64 << 20

#: Work that keeps its place among the writes, such as beginning a new start.
Action = Callable[[Run], None]


class Pending:
    """Writes leave in the order in which they came, except that nothing holds up the numbers.

    An item is the numbers of one write, one other value such as a picture, or an action. A picture
    that does not fit on the disk is skipped for now, and so are the later values of its key.

    Attributes:
        has_items: Whether anything waits.
        steps: The highest step of each key that was added since the queue was last empty.
    """

    def __init__(self) -> None:
        self.has_items = False
        self.steps: dict[str, int] = {}
        self._items: deque[Write | Action] = deque()
        self._skipped: deque[Write | Action] = deque()
        self._skipped_keys: set[str] = set()
        self._backoff = Backoff()
        self._size = 0
        self._dropped: Counter[str] = Counter()
        #: While the first item is being written, the run's size before that.
        self._written_before: int | None = None

    def add(self, write: Write) -> None:
        step, when, values = write
        numbers = {key: value for key, value in values.items() if not isinstance(value, Rendered)}
        items: list[Write] = [(step, when, dict(numbers))] if numbers else []
        for key, value in values.items():
            if isinstance(value, Rendered) and self._size + value.size > _MAX_BYTES:
                self._dropped[key] += 1
            elif isinstance(value, Rendered):
                self._size += value.size
                items.append((step, when, {key: value}))
        for key in (key for _, _, kept in items for key in kept):
            self.steps[key] = max(self.steps.get(key, 0), MAX_STEP if step is None else step)
        self._items.extend(items)
        self.has_items = True

    def add_action(self, action: Action) -> None:
        self._items.append(action)
        self.has_items = True

    def up_to(self, steps: Mapping[str, int]) -> Pending:
        """A queue of only the values that waited when a snapshot saved `steps`."""
        kept = Pending()
        for item in self._skipped + self._items:
            if not callable(item):
                step, when, values = item
                early = {k: v for k, v in values.items() if (step or 0) <= steps.get(k, -1)}
                if early:
                    kept.add((step, when, early))
        return kept

    def drain(self, run: Run, policy: Policy, force: bool) -> OSError | None:
        """Writes what waits. Raises if numbers fail, and returns the error of any other value."""
        started, failure = time.monotonic(), None
        if self._skipped and (force or self._backoff.is_due()):
            self._skipped_keys.clear()
            self._items, self._skipped = self._skipped + self._items, deque()
        while self._items:
            item = self._items[0]
            key = _media_key(item)
            if key in self._skipped_keys:
                self._skipped.append(self._items.popleft())
                continue
            try:
                self._written_before = run.appender.written
                if callable(item):
                    item(run)
                else:
                    policy.write(run, item)
                _, self._written_before = self._items.popleft(), None
                self._size -= sum(value.size for _, value in _media(item))
            except OSError as error:
                self._written_before, failure = None, error
                if key is None:
                    raise
                self._skipped_keys.add(key)
        if failure is not None:
            self._backoff.note_failure(started)
        elif not self._skipped:
            self.has_items, self.steps = bool(self._items), {}
        return failure

    def recover(self, run: Run) -> None:
        """After an exception: takes the interrupted item off the queue if it was written."""
        if self._written_before not in (None, run.appender.written):
            self._items.popleft()
        self._written_before = None

    def report_losses(self, folder: Path, entries: int) -> None:
        """Says what was never written. `entries` is the number of log entries among that."""
        writes = (item for item in self._skipped + self._items if not callable(item))
        counts = Counter(map(_media_key, writes))
        numbers = entries + counts.pop(None, 0)
        counts.update(self._dropped)
        parts = [f"{count} of {key!r}" for key, count in counts.most_common(10)]
        parts += [f"{len(counts) - 10} more keys"] if len(counts) > 10 else []
        parts += [f"{numbers} of the curves"] if numbers else []
        if parts:
            say(f"these values were never written to {folder}: {', '.join(parts)}")


def _media(item: Write | Action) -> list[tuple[str, Rendered]]:
    """The item's one value that is no number, with its key, or nothing."""
    values = {} if callable(item) else item[2]
    return [(key, value) for key, value in values.items() if isinstance(value, Rendered)]


def _media_key(item: Write | Action) -> str | None:
    return next((key for key, _ in _media(item)), None)
