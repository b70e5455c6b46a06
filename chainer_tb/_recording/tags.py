"""The one record of who owns each key, and of its last step."""

from __future__ import annotations

from typing import Mapping, Sequence

from .._dashboards.charts import Layout
from .._tfevents.points import Kind


class Tags:
    """A key belongs to the log, or to the values that are reported under it.

    Attributes:
        layout: Learns each key that holds numbers.
        reported: The kind and the last step of each reported key.
        highest_logged: The highest step of the log's curves, or -1.
    """

    def __init__(
        self, layout: Layout, logged: Mapping[str, int], reported: Mapping[str, tuple[Kind, int]]
    ) -> None:
        self.layout = layout
        self.reported: dict[str, tuple[Kind, int]] = {}
        self.highest_logged = max(logged.values(), default=-1)
        self._logged = dict(logged)
        # Most entries have the keys of the one before, so these are entered only on demand.
        self._latest: tuple[Sequence[str], int] = ((), -1)
        layout.add(logged)
        for key, (kind, step) in reported.items():
            self.report(key, kind, step)

    @property
    def logged(self) -> dict[str, int]:
        """The last step of each of the log's keys."""
        self._logged.update(dict.fromkeys(*self._latest))
        return self._logged

    def log(self, keys: Sequence[str], step: int) -> None:
        if keys is not self._latest[0]:
            self._logged.update(dict.fromkeys(*self._latest))
            self.layout.add(keys)
        self._latest = keys, step
        if step > self.highest_logged:
            self.highest_logged = step

    def report(self, key: str, kind: Kind, step: int) -> None:
        if kind is Kind.NUMBER and key not in self.reported:
            self.layout.add([key])
        self.reported[key] = kind, step
