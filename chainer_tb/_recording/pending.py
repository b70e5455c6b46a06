"""The queue of writes that could not be made yet. It is empty as long as the disk works."""

from __future__ import annotations

import time
from collections import Counter, deque
from pathlib import Path

from .._values.base import Rendered
from .._warnings import say
from .attempts import Backoff
from .policy import Policy, Write
from .run import Run

#: Values other than numbers wait in memory up to this size. Further ones are dropped.
_MAX_BYTES = 64 << 20


class Pending:
    """Writes leave in the order in which they came, except that nothing holds up the numbers.

    Each item is the numbers of one write, or one other value, such as a picture. A picture that
    does not fit on the disk is skipped for now, and so are the later values of its key.

    Attributes:
        steps: The step of the last value that was added under each key.
    """

    def __init__(self) -> None:
        self.steps: dict[str, int | None] = {}
        self._items: deque[Write] = deque()
        self._skipped: deque[Write] = deque()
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
        self.steps.update((key, step) for _, _, kept in items for key in kept)
        self._items.extend(items)

    def drain(self, run: Run, policy: Policy, force: bool) -> OSError | None:
        """Writes what waits. Raises if numbers fail, and returns the error of any other value."""
        started, failure = time.monotonic(), None
        if self._skipped and (force or self._backoff.is_due()):
            self._skipped_keys.clear()
            self._items, self._skipped = self._skipped + self._items, deque()
        while self._items:
            key = _media_key(self._items[0])
            if key in self._skipped_keys:
                self._skipped.append(self._items.popleft())
                continue
            try:
                self._written_before = run.appender.written
                policy.write(run, self._items[0])
                (_, _, values), self._written_before = self._items.popleft(), None
                self._size -= sum(v.size for v in values.values() if isinstance(v, Rendered))
            except OSError as error:
                self._written_before, failure = None, error
                if key is None:
                    raise
                self._skipped_keys.add(key)
        if failure is not None:
            self._backoff.note_failure(started)
        elif not self._skipped:
            self.steps.clear()
        return failure

    def recover(self, run: Run) -> None:
        """After an exception: takes the interrupted item off the queue if it was written."""
        if self._written_before not in (None, run.appender.written):
            self._items.popleft()
        self._written_before = None

    def report_losses(self, folder: Path, entries: int) -> None:
        """Says what was never written. `entries` is the number of log entries among that."""
        counts = Counter(map(_media_key, self._skipped + self._items))
        numbers = entries + counts.pop(None, 0)
        counts.update(self._dropped)
        parts = [f"{count} of {key!r}" for key, count in counts.most_common(10)]
        parts += [f"{len(counts) - 10} more keys"] if len(counts) > 10 else []
        parts += [f"{numbers} of the curves"] if numbers else []
        if parts:
            say(f"these values were never written to {folder}: {', '.join(parts)}")


def _media_key(item: Write) -> str | None:
    """The key of an item's one value, or None if the item holds numbers."""
    return next((key for key, value in item[2].items() if isinstance(value, Rendered)), None)
