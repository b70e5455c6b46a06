"""The queue of writes that could not be made yet. It is empty as long as the disk works."""

from __future__ import annotations

import collections
import time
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
    does not fit on the disk moves to a second line, and the later values of its key follow it.

    Attributes:
        steps: The step of the last value that was added under each key.
    """

    def __init__(self) -> None:
        self.steps: dict[str, int | None] = {}
        self._first: collections.deque[Write] = collections.deque()
        self._second: collections.deque[Write] = collections.deque()
        self._backoff = Backoff()
        self._size = 0
        self._dropped: collections.Counter[str] = collections.Counter()
        #: The line whose first item is being written, and the run's size before that.
        self._writing: tuple[collections.deque[Write], int] | None = None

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
        self._first.extend(items)

    def drain(self, run: Run, policy: Policy, force: bool) -> OSError | None:
        """Writes what waits. Raises if numbers fail, and returns the error if another value does.

        With `force`, a value that fails in the second line holds up only those of its own key.
        """
        started, failure = time.monotonic(), None
        if self._second and (force or self._backoff.is_due()):
            failure = self._drain_second(run, policy, force)
        while self._first:
            key = _media_key(self._first[0])
            if key is None:
                self._write_next(self._first, run, policy)
                continue
            try:
                if all(key not in values for _, _, values in reversed(self._second)):
                    self._write_next(self._first, run, policy)
                    continue
            except OSError as error:
                failure = error
            self._second.append(self._first.popleft())
        if failure is not None:
            self._backoff.note_failure(started)
        if not (self._first or self._second):
            self.steps.clear()
        return failure

    def recover(self, run: Run) -> None:
        """After an exception: takes the interrupted item off the queue if it was written."""
        if self._writing is not None and self._writing[1] != run.appender.written:
            self._writing[0].popleft()
        self._writing = None

    def report_losses(self, folder: Path, entries: int) -> None:
        """Says what was never written. `entries` is the number of log entries among that."""
        counts = collections.Counter(map(_media_key, (*self._second, *self._first)))
        numbers = entries + counts.pop(None, 0)
        counts.update(self._dropped)
        parts = [f"{count} of {key!r}" for key, count in counts.most_common(10)]
        parts += [f"{len(counts) - 10} more keys"] if len(counts) > 10 else []
        parts += [f"{numbers} of the curves"] if numbers else []
        if parts:
            say(f"these values were never written to {folder}: {', '.join(parts)}")

    def _drain_second(self, run: Run, policy: Policy, force: bool) -> OSError | None:
        failure, failed_keys = None, set()
        for _ in range(len(self._second)):
            key = _media_key(self._second[0])
            try:
                if key not in failed_keys:
                    self._write_next(self._second, run, policy)
                    continue
            except OSError as error:
                if not force:
                    return error
                failure = error
                failed_keys.add(key)
            self._second.rotate(-1)
        return failure

    def _write_next(self, line: collections.deque[Write], run: Run, policy: Policy) -> None:
        self._writing = line, run.appender.written
        try:
            policy.write(run, line[0])
        except OSError:
            self._writing = None
            raise
        (_, _, values), self._writing = line.popleft(), None
        self._size -= sum(value.size for value in values.values() if isinstance(value, Rendered))


def _media_key(item: Write) -> str | None:
    """The key of an item's one value, or None if the item holds numbers."""
    return next((key for key, value in item[2].items() if isinstance(value, Rendered)), None)
