"""Divides all of a trainer's wall time among the data, the update and the extensions."""

from __future__ import annotations

import collections
import time
from typing import Any

import psutil

from .._compat import arrays

DATA, UPDATE = "data", "update"


class Stopwatch:
    """Time runs for one owner at a time, so the parts add up to the whole.

    Attributes:
        owner: Whose time it is, or None while the watch stands.
        window: The seconds of each owner since the last `close_window`.
        counts: The iterations, examples and CPU seconds of that window.
        total: The seconds of each owner since `total` was last cleared.
    """

    def __init__(self, saved: dict[str, Any]) -> None:
        self.owner: str | None = None
        self.window: dict[str, float] = collections.defaultdict(float, saved.get("window", {}))
        self.counts: dict[str, float] = collections.defaultdict(float, saved.get("counts", {}))
        self.total: dict[str, float] = collections.defaultdict(float, saved.get("total", {}))
        self._since = self._cpu_since = 0.0

    def switch(self, owner: str | None) -> None:
        now = time.perf_counter()
        if self.owner is None:
            self._cpu_since = time.process_time()
        else:
            self.window[self.owner] += now - self._since
            self.total[self.owner] += now - self._since
        self.owner, self._since = owner, now

    def close_window(self) -> dict[str, float]:
        """The window's numbers, by tag."""
        self.switch(self.owner)
        seconds, counts = sum(self.window.values()), self._counts_now()
        values = {}
        if seconds and counts.get("iterations"):
            iterations = counts["iterations"]
            for owner in {DATA, *self.window}:
                values[f"profile/ms/{owner}"] = 1000 * self.window[owner] / iterations
            values["profile/iterations_per_second"] = iterations / seconds
            if counts.get("examples"):
                values["profile/examples_per_second"] = counts["examples"] / seconds
            values["profile/cpu"] = 100 * counts["cpu"] / seconds
            sizes = {"resident": psutil.Process().memory_info().rss, **arrays.gpu_pool_bytes()}
            values.update((f"profile/memory/{name}_mb", size / 1e6) for name, size in sizes.items())
        self.window.clear()
        self.counts.clear()
        self._cpu_since = time.process_time()
        return values

    def to_json(self) -> dict[str, Any]:
        return {"window": self.window, "counts": self._counts_now(), "total": self.total}

    def _counts_now(self) -> dict[str, float]:
        running = 0.0 if self.owner is None else time.process_time() - self._cpu_since
        return {**self.counts, "cpu": self.counts.get("cpu", 0.0) + running}
