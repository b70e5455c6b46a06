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
        self.reported = dict(reported)
        self.highest_logged = max(logged.values(), default=-1)
        self._logged = dict(logged)
        # Most entries have the keys of the one before, so these are entered only on demand.
        self._latest: tuple[Sequence[str], int] = ((), -1)
        self.set_layout(layout)

    def set_layout(self, layout: Layout) -> None:
        layout.add(self.logged)
        layout.add(key for key, (kind, _) in self.reported.items() if kind is Kind.NUMBER)
        self.layout = layout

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
