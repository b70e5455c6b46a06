"""The one record of who owns each key, and of its last step."""

from __future__ import annotations

from typing import Mapping, Sequence

from .dashboards.charts import ChartLayout
from .tfevents.contents import Kind


class Tag:
    """The points of one reported key. `lowest`, `count` and `rises` need a recount."""

    __slots__ = ("count", "highest", "kind", "lowest", "rises")

    def __init__(self, kind: Kind, step: int) -> None:
        self.kind, self.lowest, self.highest, self.count = kind, step, step, 1
        self.rises = True

    def add(self, step: int) -> None:
        self.count += 1
        if step > self.highest:
            self.highest = step
        else:
            self.lowest, self.rises = min(step, self.lowest), False


class Tags:
    """A key belongs to the log, or to the values that are reported under it.

    Attributes:
        layout: Learns each key that holds numbers.
        reported: The keys that are not the log's.
        highest_logged: The highest step of the log's curves, or -1.
    """

    def __init__(
        self, layout: ChartLayout, logged: Mapping[str, int], reported: Mapping[str, Tag]
    ) -> None:
        self.reported = dict(reported)
        self.highest_logged = max(logged.values(), default=-1)
        self._logged = dict(logged)
        # Most entries have the keys of the one before, so these are entered only on demand.
        self._latest: tuple[Sequence[str], int] = ((), -1)
        self.set_layout(layout)

    def set_layout(self, layout: ChartLayout) -> None:
        layout.add(self.logged)
        layout.add(key for key, tag in self.reported.items() if tag.kind is Kind.NUMBER)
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
