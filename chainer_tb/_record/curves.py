"""Turns log entries into events. Training and `convert` share this."""

from __future__ import annotations

import math
from operator import itemgetter
from typing import Any, Callable, Iterable, Mapping, NamedTuple

from .._base.numbers import MAX_STEP, as_number, is_number, whole_step
from .._base.selection import Selection
from .._base.warnings import WarnOnce
from .tags import Tags
from .tfevents import encoding

Entry = Mapping[str, Any]

_MAX_PLANS = 1024


class _Plan(NamedTuple):
    """How to write every entry that has certain keys with values of certain types."""

    keys: list[str]
    types: list[type]
    tags: list[str]
    #: Gives the values that are written.
    pick: Callable[[Entry], Iterable[float]]
    body: encoding.ScalarBody | None


#: Until the first entry.
_NO_PLAN = _Plan([], [], [], itemgetter(0), None)


class Curves:
    """Encodes the keys in `selection`, with the key `step` on the x axis and `clock` as time."""

    def __init__(
        self, selection: Selection, step: str, warn: WarnOnce, clock: str = "elapsed_time"
    ) -> None:
        self._clock = clock
        self.settings = [step, selection.patterns]
        self._selection = selection
        self._step = step
        self._warn = warn
        self._plan = _NO_PLAN
        self._plans: dict[tuple[object, ...], _Plan] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A trainer may be pickled, and the plans cannot be."""
        return {**vars(self), "_plan": _NO_PLAN, "_plans": {}}

    def writes(self, key: str) -> bool:
        return self._selection.names(key) if key == self._step else key in self._selection

    def points(self, entry: Entry) -> dict[str, int]:
        """The step of each tag that `entry` has a number for."""
        step = whole_step(entry.get(self._step))
        if step is None:
            return {}
        keys = (key for key, value in entry.items() if as_number(value) is not None)
        return {_tag(key): step for key in keys if self.writes(str(key))}

    def encode(
        self, entries: Iterable[Entry], tags: Tags, started: float, now: float
    ) -> list[bytes]:
        """The events for `entries`, from a run whose clock was 0 at `started`.

        They are entered in `tags`, which keeps the steps of each tag rising.
        """
        events = []
        for entry in entries:
            step = entry.get(self._step)
            if type(step) is not int or not tags.highest_logged < step <= MAX_STEP:
                step = whole_step(step)
                if step is None:
                    self._warn_about_step(entry)
                    continue
                if step <= tags.highest_logged:
                    entry = self._without_repeats(entry, step, tags.logged)
            elapsed = entry.get(self._clock)
            if type(elapsed) is not float:
                elapsed = as_number(elapsed)
            when = started + elapsed if elapsed is not None and math.isfinite(elapsed) else now

            keys, types, logged, pick, body = self._plan
            if [*entry] != keys or [*map(type, entry.values())] != types:
                if _signature(entry) not in self._plans:
                    entry = _plain(entry)
                keys, types, logged, pick, body = self._plan = self._plan_for(entry)
            if body is not None:
                events.append(body.event(when, step, pick(entry)))
                tags.log(logged, step)
        return events

    def _plan_for(self, entry: Entry) -> _Plan:
        signature = _signature(entry)
        if signature not in self._plans:
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            keys = [k for k, v in entry.items() if self.writes(str(k)) and self._is_number(k, v)]
            tags = [_tag(key) for key in keys]
            pick = itemgetter(*keys) if len(keys) > 1 else lambda entry: [entry[k] for k in keys]
            body = encoding.ScalarBody(tags) if tags else None
            types = [*map(type, entry.values())]
            self._plans[signature] = _Plan([*entry], types, tags, pick, body)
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

    def _without_repeats(self, entry: Entry, step: int, last: Mapping[str, int]) -> Entry:
        kept = {key: value for key, value in entry.items() if last.get(_tag(key), -1) < step}
        if len(kept) < len(entry):
            self._warn(
                "repeated step",
                f"A log entry repeats or goes back to {self._step} {step}. Steps must rise within "
                "a tag, so such values are skipped. Step by iteration, or log less often.",
            )
        return kept

    def _warn_about_step(self, entry: Entry) -> None:
        self._warn(
            "bad step",
            f"A log entry has {entry.get(self._step)!r:.40} as its {self._step!r}. A step is a "
            "whole number from 0 up, so such entries are skipped.",
        )


def _signature(entry: Entry) -> tuple[object, ...]:
    return (*entry, *map(type, entry.values()))


def _tag(key: object) -> str:
    return encoding.valid_text(str(key))


def _plain(entry: Entry) -> Entry:
    """Makes numbers of 0-d arrays and Variables, whose type does not say that they are one."""
    found = {key: as_number(value) for key, value in entry.items() if not is_number(value)}
    return {**entry, **{key: number for key, number in found.items() if number is not None}}
