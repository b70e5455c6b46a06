"""Divides all of a trainer's wall time among the data, the update's parts and the extensions."""

from __future__ import annotations

import collections
import time
from typing import Any

DATA, UPDATE = "data", "update"
PARTS = CONVERTER, FORWARD, BACKWARD, OPTIMIZER, HOOKS, REST = tuple(
    f"{UPDATE}/{part}"
    for part in ("converter", "forward", "backward", "optimizer", "hooks", "rest")
)
#: Time in the update whose owner depends on what comes next. `settle` gives it to one.
OPEN = "open"


class Stopwatch:
    """Time runs for one owner at a time, so the parts add up to the whole.

    Attributes:
        owner: Whose time it is, or None while the watch stands.
        window: The seconds of each owner since the last `close_window`.
        counts: The iterations, examples and CPU seconds of that window.
        total: The seconds of each owner over the run.
        iterations: The number of iterations in `total`.
        triggers: The part of each owner's total that went to its trigger.
        calls: How often each extension has run in this start.
        is_resumed: `total` has the time of earlier starts too.
    """

    def __init__(self, saved: dict[str, Any]) -> None:
        self.owner: str | None = None
        self.window: dict[str, float] = collections.defaultdict(float, saved.get("window", {}))
        self.counts: dict[str, float] = collections.defaultdict(float, saved.get("counts", {}))
        self.calls: collections.Counter[str] = collections.Counter()
        self.reset_total(saved)
        self._since = self._cpu_since = self._open = 0.0

    def reset_total(self, saved: dict[str, Any]) -> None:
        self.iterations: int = saved.get("iterations", 0)
        self.triggers: dict[str, float] = collections.defaultdict(float, saved.get("triggers", {}))
        self.is_resumed = bool(self.iterations)
        self.total: dict[str, float] = collections.defaultdict(float, saved.get("total", {}))

    def switch(self, owner: str | None) -> None:
        now, last = time.perf_counter(), self.owner
        spent = now - self._since
        if last is OPEN:
            self._open += spent
        elif last is None:
            self._cpu_since = time.process_time()
        else:
            self.window[last] += spent
            self.total[last] += spent
        self.owner, self._since = owner, now

    def settle(self, owner: str) -> None:
        """Gives `owner` the open time up to the last `switch`."""
        self.window[owner] += self._open
        self.total[owner] += self._open
        self._open = 0.0

    def close_window(self) -> dict[str, float]:
        """The window's numbers, by tag."""
        self.switch(self.owner)
        seconds, counts = sum(self.window.values()), self._counts_now()
        values = {}
        if seconds and counts.get("iterations"):
            iterations, has_parts = counts["iterations"], UPDATE not in self.window
            ms = {owner: 1000 * each / iterations for owner, each in self.window.items()}
            parts = {part: ms.pop(part, 0.0) for part in PARTS}
            ms = {DATA: 0.0, **ms, UPDATE: ms.get(UPDATE, 0.0) + sum(parts.values())}
            values = {f"profile/ms/{owner}": each for owner, each in ms.items()}
            parts[OPTIMIZER] += parts.pop(HOOKS)
            for part in parts if has_parts else ():
                values[part.replace(UPDATE, "profile/update_ms")] = parts[part]
            values["profile/iterations_per_second"] = iterations / seconds
            if counts.get("examples"):
                values["profile/examples_per_second"] = counts["examples"] / seconds
            values["profile/cpu"] = 100 * counts["cpu"] / seconds
        self.window.clear()
        self.counts.clear()
        self._cpu_since = time.process_time()
        return values

    def to_json(self) -> dict[str, Any]:
        totals = {
            "total": dict(self.total),
            "iterations": self.iterations,
            "triggers": dict(self.triggers),
        }
        return {"window": self.window, "counts": self._counts_now(), **totals}

    def _counts_now(self) -> dict[str, float]:
        running = 0.0 if self.owner is None else time.process_time() - self._cpu_since
        return {**self.counts, "cpu": self.counts.get("cpu", 0.0) + running}
