"""The groups of numbers that `SummaryWriter.add_scalars` gets."""

from __future__ import annotations

import json
import os
import time
from pathlib import Path
from typing import Any, Mapping

from ..dashboards import charts
from . import foreign


class ScalarGroups:
    """Remembers each group's tags for its chart, and its points for `export`."""

    def __init__(self, logdir: str) -> None:
        self._logdir = logdir
        self._tags: dict[str, set[str]] = {}
        #: The wall time, step and value of each point, by tensorboardX's key.
        self._points: dict[str, list[tuple[Any, ...]]] = {}

    def add(
        self, group: str, numbers: Mapping[str, Any], step: Any, walltime: float | None
    ) -> tuple[dict[str, Any], charts.Drawn]:
        """Returns the values by tag, and the group's chart if that has changed."""
        values, tags = {}, self._tags.setdefault(group, set())
        point = time.time() if walltime is None else float(walltime), foreign.step(step)
        for key, value in numbers.items():
            tag, number = f"{group}/{key}", foreign.number(value)
            values[tag] = foreign.scalar(value) if number is None else number
            self._points.setdefault(os.path.join(self._logdir, tag), []).append((*point, number))
        if tags.issuperset(values):
            return values, {}
        tags.update(values)
        return values, {(charts.OWN, group): charts.lines(group, tags)}

    def export(self, path: Path) -> None:
        path.write_text(json.dumps(self._points))
        self._points = {}
