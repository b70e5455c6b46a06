"""Values on their way into a run, and the account of those that never got there."""

from __future__ import annotations

import collections
import time
from pathlib import Path
from typing import Callable, Deque, List, Sequence, Tuple

from .._tfevents.points import Kind
from .._values.render import Rendered
from .._warnings import say
from .run import Run

#: While writing fails, values other than numbers wait in memory up to this size.
_MAX_BYTES = 64 << 20
_NUMBERS = "the curves"


class Waiting(Deque[Tuple[int, float, List[Rendered]]]):
    """The step, time and values of each write. It is empty between writes, if the disk works."""

    def __init__(self) -> None:
        super().__init__()
        self._size = 0
        self._lost: collections.Counter[str] = collections.Counter()

    def add(self, step: int, when: float | None, values: list[Rendered], run: Run | None) -> None:
        held = 0 if run is None else run.appender.backlog.size
        if not self:
            self._size = 0
        if self or held:
            self._size += sum(value.size for value in values)
            if self._size + held > _MAX_BYTES:
                self._lost.update(v.key for v in values if v.kind is not Kind.NUMBER)
                values = [value for value in values if value.kind is Kind.NUMBER]
        self.append((step, time.time() if when is None else when, values))

    def write_first(
        self, run: Run, write: Callable[[Run, int, float, Sequence[Rendered]], None]
    ) -> None:
        first = self.popleft()  # Before the write, so that Ctrl-C cannot make it happen twice.
        try:
            write(run, *first)
        except OSError:
            self.appendleft(first)
            raise

    def lose(self, run: Run) -> None:
        """Notes the values that a run, which is about to be closed, did not write."""
        self._lost.update(filter(None, [*run.lost, *run.appender.backlog.owners()]))

    def give_up(self, run: Run | None, folder: Path) -> None:
        """Says what was never written."""
        if run is not None:
            self.lose(run)
            self._lost.update(_NUMBERS for key in run.appender.backlog.owners() if key is None)
        for _, _, values in self:
            self._lost.update({_NUMBERS if v.kind is Kind.NUMBER else v.key for v in values})
        if self._lost:
            most = self._lost.most_common(10)
            parts = [f"{count} of {key if key is _NUMBERS else repr(key)}" for key, count in most]
            more = f" and {len(self._lost) - 10} more keys" if len(self._lost) > 10 else ""
            say(f"these values were never written to {folder}: {', '.join(parts)}{more}")
        self._lost.clear()
        self.clear()
