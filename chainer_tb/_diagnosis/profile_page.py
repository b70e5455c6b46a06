"""The page that names a run's bottleneck."""

from __future__ import annotations

import dataclasses
from typing import Mapping

from .._values.text import Text, escape
from .stopwatch import DATA, UPDATE

#: The page is written again when something takes this many times as long as what it named.
_LEAD = 1.5


@dataclasses.dataclass
class ProfilePage:
    """What the traced updates showed, in a form that a snapshot can hold."""

    slowest: str
    tables: str
    #: The owner of time that the last page named.
    named: str | None = None

    def refresh(self, seconds: Mapping[str, float]) -> Text | None:
        """The page, unless the last one still holds. An Evaluator may come late."""
        owner = max(seconds, key=lambda name: seconds[name])
        if self.named is not None and seconds[owner] < _LEAD * seconds.get(self.named, 0):
            return None
        self.named, share = owner, f"{seconds[owner] / sum(seconds.values()):.0%} of the time"
        if owner == DATA:
            sentence = f"waiting for data from the iterators: {share}"
        elif owner == UPDATE:
            sentence = f"the update: {share}, {self.slowest}"
        else:
            sentence = f"the extension {owner.partition('/')[2]}: {share}"
        first = f"<p><strong>The bottleneck is {escape(sentence)}.</strong></p>\n\n"
        return Text(first + self.tables, markdown=True)
