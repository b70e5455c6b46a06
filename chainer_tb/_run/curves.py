"""Turns log entries into events. The extension and the converter share this."""

from __future__ import annotations

import math
import zlib
from itertools import compress
from typing import Any, Iterable, Mapping, NamedTuple, Sequence

from .._events import encoding
from .._numbers import MAX_STEP, as_number, is_number, whole_step
from .._selection import Selection
from .._warnings import WarnOnce
from .charts import NO_CHARTS, ChartsArgument, Layout

Entry = Mapping[str, Any]

_MOST_PLANS = 1024


class _Plan(NamedTuple):
    """How to write every entry that has certain keys with values of certain types."""

    tags: list[str]
    chosen: list[bool]
    body: encoding.ScalarBody | None


class Curves:
    """Remembers just enough of what it has encoded to keep steps rising and the layout fresh.

    Attributes:
        steps: The last step of each tag that came from the log.
        layouts: How many layouts were written. Each takes the next step of its own tag.
        layout_digest: Tells whether the last of them is still right.
    """

    def __init__(
        self, selection: Selection, step: str, charts: ChartsArgument, warn: WarnOnce
    ) -> None:
        self.selection = selection
        self.step = step
        self.steps: dict[str, int] = {}
        self.layouts = 0
        self.layout_digest: int | None = 0
        self._layout = Layout(charts)
        self._warn = warn
        self._plans: dict[tuple[object, ...], _Plan] = {}

    def writes(self, key: str) -> bool:
        return self.selection.names(key) if key == self.step else key in self.selection

    def encode(self, entries: Iterable[Entry], started: float, now: float) -> list[bytes]:
        """The events for `entries`, from a run whose `elapsed_time` was 0 at `started`."""
        events: list[bytes] = []
        steps, plans, step_key, event = self.steps, self._plans, self.step, encoding.event
        highest = max(steps.values(), default=-1)
        for entry in entries:
            step = entry.get(step_key)
            if type(step) is not int or not highest < step <= MAX_STEP:
                step = whole_step(step)
                if step is None:
                    self._warn_about_step(entry)
                    continue
                entry = self._without_repeats(entry, step) if step <= highest else entry
            elapsed = entry.get("elapsed_time")
            if type(elapsed) is not float:
                elapsed = as_number(elapsed)
            when = started + elapsed if elapsed is not None and math.isfinite(elapsed) else now

            values = entry.values()
            plan = plans.get((*entry, *map(type, values)))
            if plan is None:
                entry = _plain(entry)
                values = entry.values()
                plan = self._plan(entry)
                events += self.note_tags(plan.tags, when)
            if plan.body is not None:
                events.append(event(when, step, plan.body(list(compress(values, plan.chosen)))))
                steps.update(dict.fromkeys(plan.tags, step))
                if step > highest:
                    highest = step
        return events

    def count_written(self, log: Sequence[Entry]) -> int:
        """How many entries at the start of `log` have nothing to add to `steps`."""
        for count, entry in enumerate(log):
            step = whole_step(entry.get(self.step))
            for key, value in entry.items():
                is_ahead = step is not None and self.steps.get(_tag(key), -1) < step
                if is_ahead and self.writes(str(key)) and as_number(value) is not None:
                    return count
        return len(log)

    def note_tags(self, tags: Iterable[str], when: float) -> list[bytes]:
        """Tells the layout of scalar tags. Returns its event, if it changed."""
        changed = [self._layout.add(tag) for tag in tags]
        return self.refresh_layout(when) if any(changed) else []

    def refresh_layout(self, when: float, tags: Iterable[str] = ()) -> list[bytes]:
        """Like `note_tags`, but also notices that the user's `charts` changed."""
        for tag in tags:
            self._layout.add(tag)
        body = self._layout.body()
        digest = zlib.crc32(body)
        if digest == self.layout_digest or not (body or self.layouts):
            return []
        self.layout_digest = digest
        self.layouts += 1
        return [encoding.event(when, self.layouts - 1, body or NO_CHARTS)]

    def _plan(self, entry: Entry) -> _Plan:
        signature = (*entry, *map(type, entry.values()))
        if signature not in self._plans:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            chosen = [self.writes(str(k)) and self._is_number(k, v) for k, v in entry.items()]
            tags = [_tag(key) for key in compress(entry, chosen)]
            self._plans[signature] = _Plan(
                tags, chosen, encoding.ScalarBody(tags) if tags else None
            )
        return self._plans[signature]

    def _is_number(self, key: str, value: object) -> bool:
        if is_number(value):
            return True
        self._warn(
            ("not a number", key),
            f"The log key {key!r} holds a {type(value).__name__}, not a number, so that value is "
            "skipped. Log a number, or leave the key out of entries.",
        )
        return False

    def _without_repeats(self, entry: Entry, step: int) -> Entry:
        kept = {key: value for key, value in entry.items() if self.steps.get(_tag(key), -1) < step}
        if len(kept) < len(entry):
            self._warn(
                "repeated step",
                f"A log entry repeats or goes back to {self.step} {step}. Steps must rise within a "
                "tag, so such values are skipped. Step by iteration, or log less often.",
            )
        return kept

    def _warn_about_step(self, entry: Entry) -> None:
        self._warn(
            "bad step",
            f"A log entry has {entry.get(self.step)!r:.40} as its {self.step!r}. A step is a whole "
            "number from 0 up, so such entries are skipped.",
        )


def _tag(key: object) -> str:
    return encoding.valid_text(str(key))


def _plain(entry: Entry) -> Entry:
    """Makes numbers of 0-d arrays and Variables, whose type does not say that they are one."""
    found = {key: as_number(value) for key, value in entry.items() if not is_number(value)}
    return {**entry, **{key: number for key, number in found.items() if number is not None}}
