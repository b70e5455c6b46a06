"""The table of settings, best mean first, and whether its winner is clear."""

from __future__ import annotations

import collections
import math
import statistics
from typing import Any, Hashable, NamedTuple, Sequence

from .grouping import Group, grouped, seed_of
from .rows import Row
from .sweep import Table, best_first, joined_columns
from .welch import p_value

SETTING_COLUMNS = ("setting", "runs", "mean", "std", "min", "max", "best_run")
REPEATED = "Some runs seem to be seeds of one setting."
#: The winner is clear if every p-value is below this.
_SIGNIFICANCE = 0.05
_NOT_OVER = ("running", "stalled", "unfinished")


class Setting(NamedTuple):
    group: Group
    #: The runs whose best values are in the mean, best first.
    counted: list[Row]

    @classmethod
    def of(cls, group: Group) -> Setting:
        """A run that was cut short says little of its setting, unless no other got further."""
        scored = [row for row in group.rows if row.best_step is not None]
        whole = [_reach(row) for row in scored if not row.is_cut_short and row.status != "diverged"]
        least = min(whole, default=-math.inf)
        return cls(group, [row for row in scored if not row.is_cut_short or _reach(row) >= least])

    @property
    def values(self) -> list[float]:
        return [row.best for row in self.counted if row.best is not None]

    @property
    def mean(self) -> float | None:
        return statistics.mean(self.values) if self.counted else None

    @property
    def by_seed(self) -> list[float]:
        """Runs with the same seed are one piece of evidence, so they give their mean."""
        found: dict[Hashable, list[float]] = collections.defaultdict(list)
        for row, value in zip(self.counted, self.values):
            found[seed_of(row)].append(value)
        return [statistics.mean(values) for values in found.values()]

    @property
    def detail(self) -> str:
        """Accounts for each run that has not simply finished."""
        counted = {row.path for row in self.counted}
        counts: dict[str, int] = collections.defaultdict(int)
        for row in self.group.rows:
            is_sound = not row.is_cut_short and row.status != "diverged"
            if row.path not in counted:
                counts[f"{'without a value' if is_sound else row.status} (not in the mean)"] += 1
            elif not is_sound:
                counts[row.status] += 1
        return ", ".join(f"{count} {what}" for what, count in counts.items())

    def cells(self) -> tuple[Any, ...]:
        values, best_run = self.values, self.counted[0].run if self.counted else ""
        std = _spread(values) if len(values) > 1 else None
        extremes = min(values, default=None), max(values, default=None)
        return (self.group.name, len(self.group.rows), self.mean, std, *extremes, best_run)


class SettingTable:
    """Raises ValueError if no run has one of the hyperparameters `names`.

    Attributes:
        guess: What was guessed about the settings. It is empty if nothing was.
        is_clear: Whether the first setting beats every other in Welch's test.
        verdict: The same, as a sentence.
    """

    def __init__(self, runs: Table, names: Sequence[str] = ()) -> None:
        groups, self._hparams, self.guess = grouped(runs.rows, names)
        self.runs = runs
        self.settings = [Setting.of(group) for group in groups]
        self.settings.sort(key=lambda each: best_first(each.mean, runs.direction))
        self.is_clear, self.verdict = _judged(self.settings, runs.direction)

    @property
    def title(self) -> str:
        return (
            f"{self.runs.title}, as the mean of each run's best"
            if self.runs.by
            else self.runs.title
        )

    def columns(self) -> dict[str, list[Any]]:
        """`detail` is there only if it has something to say."""
        first = dict(
            zip(SETTING_COLUMNS, map(list, zip(*(each.cells() for each in self.settings))))
        )
        groups = [each.group for each in self.settings]
        hparams = {name: [each.hparams.get(name) for each in groups] for name in self._hparams}
        last: dict[str, list[Any]] = {
            "code": [each.code for each in groups],
            "detail": [s.detail for s in self.settings],
        }
        return joined_columns(first, hparams, {k: v for k, v in last.items() if any(v)})


def has_repeated_settings(runs: Table) -> bool:
    """It is only for a hint, so in a large sweep it looks at the best runs alone."""
    groups = grouped(runs.rows[:200]).groups
    return any(len(set(map(seed_of, group.rows))) > 1 for group in groups if len(group.rows) > 1)


def _judged(settings: list[Setting], direction: str | None) -> tuple[bool, str]:
    winner, *rivals = settings
    name, samples = winner.group.name, [each.by_seed for each in settings]
    if not winner.counted:
        return False, "There is no winner: no run has a finite value."
    if not rivals:
        return False, "There is no winner to name: all runs have the same setting."
    lacking = next((each for each, seeds in zip(settings, samples) if len(seeds) < 2), None)
    is_clear = False
    if lacking is not None:
        who = "it" if lacking is winner else lacking.group.name
        reason = f"{who} has {'only one seed' if lacking.counted else 'no seed'} with a result"
    else:
        p, closest = max((p_value(samples[0], each), n) for n, each in enumerate(samples) if n)
        means = [best_first(statistics.mean(each), direction) for each in samples]
        is_clear = p < _SIGNIFICANCE and means[0] == min(means)
        shown = "p < 0.001" if p < 0.001 else f"p = {_beside_threshold(p)}"
        reason = (
            f"its lead over {settings[closest].group.name} may be chance (Welch's test, {shown})"
        )
        if is_clear:
            reason = f"it beats every other setting in Welch's test (at worst {shown})"
    start = f"{name} is the clear winner" if is_clear else f"{name} leads, but is no clear winner"
    return is_clear, f"{start}: {reason}{_reservations(settings)}."


def _reservations(settings: list[Setting]) -> str:
    rows = settings[0].group.rows
    troubled = collections.Counter(
        row.status for row in rows if row.status in ("failed", "diverged")
    )
    parts = [f"{count} of its {len(rows)} runs {status}" for status, count in troubled.items()]
    going = sum(row.status in _NOT_OVER for each in settings for row in each.group.rows)
    parts += [f"{going} of the runs may still change this"] if going else []
    return "".join(f"; {part}" for part in parts)


def _beside_threshold(p: float) -> str:
    """Rounding must not turn 0.0496 into 0.05."""
    return f"{p:.2g}" if float(f"{p:.2g}") != _SIGNIFICANCE else f"{p:.6g}"


def _reach(row: Row) -> float:
    return -math.inf if row.metric is None else row.metric[0].tags[row.metric[1]].last_step


def _spread(values: list[float]) -> float:
    scale = max(map(abs, values)) or 1.0
    return scale * statistics.stdev(value / scale for value in values)
