"""The groups of numbers that `SummaryWriter.add_scalars` gets."""

from __future__ import annotations

import collections
import json
import os
from pathlib import Path
from typing import Any, Iterable

import numpy as np
from tensorboardX.proto.event_pb2 import Event

from ..dashboards import charts
from ..store.folder import RunFolder
from ..store.history import as_found, events_of


class ScalarGroups:
    """Keeps each group's chart, and counts its points so that `export` can read them back."""

    def __init__(self, logdir: str) -> None:
        self._logdir = logdir
        self._charts: dict[str, tuple[set[str], Any]] = {}
        self._counts: collections.Counter[str] = collections.Counter()

    def add(self, group: str, tags: list[str]) -> charts.Drawn:
        """Notes that each tag has got a point. Returns the group's chart if that has changed."""
        if group not in self._charts:
            self._charts[group] = set(), charts.lines(group, [])
        known, chart = self._charts[group]
        self._counts.update(tags)
        new = [tag for tag in tags if tag not in known]
        if not new:
            return {}
        known.update(new)
        chart.MergeFrom(charts.lines(group, new))
        return {(charts.OWN, group): chart}

    def export(self, path: Path, folders: Iterable[Path]) -> None:
        """The points since the last export are the last ones of their tags in `folders`."""
        points: dict[str, collections.deque[object]] = {
            tag: collections.deque(maxlen=count) for tag, count in self._counts.items()
        }
        for folder in map(RunFolder, folders):
            for event in map(Event.FromString, events_of(folder, as_found(folder))):
                for value in event.summary.value:
                    if value.tag in points and value.HasField("simple_value"):
                        number = float(str(np.float32(value.simple_value)))  # 0.1 stays 0.1.
                        points[value.tag].append((event.wall_time, event.step, number))
        by_key = {os.path.join(self._logdir, tag): list(each) for tag, each in points.items()}
        path.write_text(json.dumps(by_key))
        self._counts.clear()
